"""What turns views into scores: the eager model, or an exported graph."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from toolkit.config.imports import run_import
from toolkit.config.node import Config
from toolkit.config.overrides import apply_overrides
from toolkit.config.resolve import resolve
from toolkit.errors import ConfigError, WeightsError
from toolkit.inference.preprocessing import Preprocessing
from toolkit.inference.runners import open_runner
from toolkit.loader.splits import settle_classes
from toolkit.metrics.predictions import distinct_names
from toolkit.runs.description import adopt_classes, trained_model
from toolkit.runs.exports import Description, open_export


class Engine(Protocol):
    """Both methods take raw views `[n, T, H, W, 3]`, and give a row for each."""

    name: str
    class_names: list[str]
    scores_are_probabilities: bool
    preprocessing: Preprocessing

    def scores(self, views: np.ndarray) -> np.ndarray: ...

    def features(self, views: np.ndarray) -> np.ndarray: ...


def load_trained(cfg: Config, weights: str | os.PathLike[str], frames: int) -> tuple[Any, list[str]]:
    """The model and the names of its classes. The training data need not be there any more."""
    adopt_classes(cfg, weights)
    if cfg.DATASET.get("label_list") and not cfg.DATASET.get("class_names"):
        settle_classes(cfg)
    model = trained_model(cfg, weights)
    model.check_clip_frames(frames)
    return model, distinct_names(cfg.DATASET.get("class_names"), model.num_classes)


class EagerEngine:
    def __init__(self, cfg: Config, weights: str | os.PathLike[str]) -> None:
        self.name = resolve(cfg).model_name
        self.preprocessing = Preprocessing(cfg)
        self._model, self.class_names = load_trained(cfg, weights, self.preprocessing.pipeline.frames)
        self.scores_are_probabilities = self._model.returns_probabilities

    def scores(self, views: np.ndarray) -> np.ndarray:
        return self._run(self._model, views, mode="test")

    def features(self, views: np.ndarray) -> np.ndarray:
        return self._run(self._model.embed, views)

    def _run(self, function: Any, views: np.ndarray, **options: str) -> np.ndarray:
        import paddle

        with paddle.no_grad():
            inputs = self.preprocessing.pipeline.layout.inputs(paddle.to_tensor(views))
            return np.asarray(function(inputs, **options).astype("float32").numpy())


class ExportEngine:
    """`cfg` replaces the stored preprocessing; it must give the clips that the graph was made for."""

    def __init__(self, path: Path, cfg: Config | None, overrides: Iterable[str] | None, trust_imports: bool) -> None:
        folder, description = open_export(path)
        self.name, self.class_names = description.model_name, description.class_names
        self.scores_are_probabilities = description.scores_are_probabilities
        self.preprocessing = Preprocessing(cfg) if cfg else _stored(description, path, overrides, trust_imports)
        _check_fit(self.preprocessing, description, path)
        self._run = open_runner(folder, description.format, description.onednn)

    def scores(self, views: np.ndarray) -> np.ndarray:
        return self._run(views[:, None]).scores

    def features(self, views: np.ndarray) -> np.ndarray:
        return self._run(views[:, None]).features


def _stored(description: Description, path: Path, overrides: Iterable[str] | None, trusted: bool) -> Preprocessing:
    """The graph holds a user's layers, so the stored imports matter only if the pipeline names an op of theirs."""
    cfg = Config(description.config)
    stored_imports = cfg.pop("imports", None)
    apply_overrides(cfg, overrides)
    if unknown := sorted(cfg.keys() - description.config.keys() - {"seed", "log_level", "output_dir"}):
        raise ConfigError(f"{path} is an export, which has no {unknown[0]} to override. Change it and export again.")
    _run_imports(cfg.get("imports"), "imports")
    try:
        return Preprocessing(cfg)
    except ConfigError as error:
        if not stored_imports or "imports" in cfg:
            raise
        if not trusted:
            raise ConfigError(
                f"{error}\n{path} asks to run Python code (imports: {stored_imports}). "
                "If you trust it, pass --trust_imports; or name your own copy with -o imports=[FILE]."
            ) from error
    _run_imports(stored_imports, f"{path}, imports")
    return Preprocessing(cfg)


def _run_imports(names: Any, where: str) -> None:
    for name in [names] if isinstance(names, str) else names or []:
        run_import(str(name), where)


def _check_fit(preprocessing: Preprocessing, description: Description, path: Path) -> None:
    pipeline, graph = preprocessing.pipeline, description.input
    pairs = {
        "frame count": (graph.frames, pipeline.frames),
        "clip size": (graph.size or pipeline.size, pipeline.size),
        "normalisation": (description.layout, pipeline.layout.to_dict()),
    }
    for what, (fixed, given) in pairs.items():
        if fixed != given:
            raise WeightsError(
                f"The {what} is fixed in {path} as {fixed}, but PIPELINE.test gives {given}. Export again to change it."
            )
