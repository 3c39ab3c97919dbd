"""A trained model and its config, from a weight file."""

import os
from collections.abc import Iterable
from typing import Any

from toolkit.config.classes import class_count, set_class_count
from toolkit.config.node import Config
from toolkit.config.resolve import resolve
from toolkit.config.stored import stored_config
from toolkit.errors import WeightsError
from toolkit.modeling.weights.files import read_metadata
from toolkit.modeling.weights.locate import locate
from toolkit.runtime.device import choose_device

Source = str | os.PathLike[str]


def weights_config(weights: Source, overrides: Iterable[str] | None = None, trust_imports: bool = False) -> Config:
    values = carried_config(weights)
    if values is not None:
        # Results go beside the weights if those are in a run folder, never to a place that a file dictates.
        folder = locate(weights).parent
        values = {**values, "output_dir": str(folder) if (folder / "config.yaml").is_file() else None}
    cfg = stored_config(values, weights, overrides, trust_imports)
    adopt_classes(cfg, weights)
    return cfg


def carried_config(weights: Source) -> dict[str, Any] | None:
    """The config in a weight file as it was stored, neither checked nor acted on."""
    values = _metadata(weights).get("config")
    return values if isinstance(values, dict) else None


def adopt_classes(cfg: Config, weights: Source) -> None:
    """Take the class names that the weights carry, so that an id means what it meant in training."""
    stored, own = _metadata(weights).get("class_names"), cfg.DATASET.get("class_names")
    if not stored:
        return
    if own and list(own) != list(stored):
        raise WeightsError(
            f"{weights} was trained on the classes {stored!r:.200}, but the config lists {list(own)!r:.200}. "
            "Remove DATASET.class_names or DATASET.label_list to use the stored ones."
        )
    cfg.DATASET.class_names = stored
    if class_count(cfg.MODEL) not in (None, len(stored)):
        set_class_count(cfg.MODEL, len(stored))
    resolve(cfg)


def adopt_held_out(cfg: Config, weights: Source) -> None:
    """Take the weights' own split of a folder: another run's config holds out samples that they were trained on."""
    stored = (carried_config(weights) or {}).get("DATASET") or {}
    roots = {(data.get("train") or {}).get("root") for data in (stored, cfg.DATASET)}
    if stored.get("held_out") and cfg.DATASET.get("held_out") and len(roots) == 1:
        cfg.DATASET.held_out = stored["held_out"]
        resolve(cfg)


def trained_model(cfg: Config, weights: Source) -> Any:
    adopt_classes(cfg, weights)
    choose_device()

    from toolkit.modeling.build import build_model
    from toolkit.modeling.weights.load import load_weights

    model = build_model(cfg.MODEL, pretrained=False)
    load_weights(model, weights)
    model.eval()
    return model


def _metadata(weights: Source) -> dict[str, Any]:
    return read_metadata(locate(weights)) or {}
