"""The one place where views become scores: for validation, testing, predicting, serving and the export check."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Protocol, cast

import numpy as np

from toolkit.config.alarm_keys import alarm_keys
from toolkit.config.node import Config
from toolkit.errors import ConfigError, WeightsError
from toolkit.inference.preprocessing import Preprocessing
from toolkit.inference.runners import Outputs, Runner, open_runner
from toolkit.loader.media.stream import Frame
from toolkit.loader.pipeline.by_moment import MomentOp, See
from toolkit.loader.pipeline.inputs import Arrays, Inputs
from toolkit.loader.pipeline.pipeline import Pipeline
from toolkit.modeling.contract import Classifier, SeesMoments, TakesArrays
from toolkit.runs.calibration import Calibration
from toolkit.runs.description import Description, Location
from toolkit.runs.exports import MOMENTS_FOLDER, check_files, description_name, is_export, open_export
from toolkit.runtime.device import choose_device
from toolkit.target import Target

FEWEST_VIEWS_AT_ONCE = 4


class Network(Protocol):
    """Both methods take raw views, and give a row for each."""

    gives_probabilities: bool

    def scores(self, views: np.ndarray, inputs: Inputs) -> np.ndarray: ...

    def features(self, views: np.ndarray, inputs: Inputs) -> np.ndarray: ...


@dataclass
class MomentNetwork:
    """A model in two parts: frozen networks that `see` single moments, and the `rest`, which takes pooled rows."""

    op: MomentOp
    see: See
    rest: Network
    gives_probabilities = False

    def scores(self, views: np.ndarray, inputs: Inputs) -> np.ndarray:
        return self.rest.scores(self.op.rows(views, self.see), self.op.row)

    def features(self, views: np.ndarray, inputs: Inputs) -> np.ndarray:
        return self.rest.features(self.op.rows(views, self.see), self.op.row)


@dataclass
class Engine:
    """Its methods take `[samples, views, ...]`, and give a row for each sample."""

    network: Network
    target: Target
    views_at_once: int = FEWEST_VIEWS_AT_ONCE
    calibration: Calibration = field(default_factory=Calibration)
    moments_at_once: int = 1
    """More are scored faster, and later."""

    def probabilities(self, samples: np.ndarray, inputs: Inputs) -> np.ndarray:
        return self._from_scores(self._mean_over_views(self.network.scores, samples, inputs))

    def features(self, samples: np.ndarray, inputs: Inputs) -> np.ndarray:
        return self._mean_over_views(self.network.features, samples, inputs).astype(np.float32)

    def outputs(self, samples: np.ndarray, inputs: Inputs) -> Outputs:
        """What an exported graph must give."""
        scores = self._mean_over_views(self.network.scores, samples, inputs)
        return Outputs(self._from_scores(scores), scores, self.features(samples, inputs))

    def follow(self, frames: Iterable[Frame], lock: AbstractContextManager) -> Iterator[tuple[float, np.ndarray]]:
        """The start and the probabilities of each moment, if the pipeline works `by_moment`.

        The model runs under `lock`, which is free while a frame is awaited.
        """
        network = self.network
        assert isinstance(network, MomentNetwork)

        def see(pictures: np.ndarray) -> np.ndarray:
            with lock:
                return network.see(pictures)

        moments = network.op.follow(frames, see)
        while some := dict(islice(moments, self.moments_at_once)):
            with lock:
                scores = network.rest.scores(np.stack(list(some.values())), network.op.row)
            yield from zip(some, self._from_scores(scores.astype(np.float64)), strict=True)

    def _from_scores(self, scores: np.ndarray) -> np.ndarray:
        return scores if self.network.gives_probabilities else self.target.probabilities(scores)

    def _mean_over_views(
        self, run: Callable[[np.ndarray, Inputs], np.ndarray], samples: np.ndarray, inputs: Inputs
    ) -> np.ndarray:
        """A few views run at a time, so that memory does not grow with their number."""
        views, size = samples.reshape(-1, *samples.shape[2:]), self.views_at_once
        rows = np.concatenate([run(views[start : start + size], inputs) for start in range(0, len(views), size)])
        with np.errstate(invalid="ignore"):  # Callers report scores that are not finite, with the sample's path.
            return np.asarray(rows.reshape(len(samples), -1, rows.shape[-1]).mean(axis=1, dtype=np.float64))


class EagerNetwork:
    def __init__(self, model: Classifier) -> None:
        self.model, self.gives_probabilities = model, model.returns_probabilities

    def scores(self, views: np.ndarray, inputs: Inputs) -> np.ndarray:
        return self._run(lambda tensors: self.model(tensors, mode="test"), views, inputs)

    def features(self, views: np.ndarray, inputs: Inputs) -> np.ndarray:
        return self._run(self.model.embed, views, inputs)

    def see(self, pictures: np.ndarray, inputs: Inputs) -> np.ndarray:
        return self._run(cast(SeesMoments, self.model).see, pictures, inputs)

    def _run(self, function: Callable, views: np.ndarray, inputs: Inputs) -> np.ndarray:
        import paddle

        with paddle.no_grad():
            return np.asarray(function(inputs.tensors(paddle.to_tensor(views))).astype("float32").numpy())


@dataclass
class GraphNetwork:
    """A static graph, which has its `Inputs` built in."""

    run: Callable[[np.ndarray], Outputs]
    gives_probabilities: bool

    def scores(self, views: np.ndarray, inputs: Inputs) -> np.ndarray:
        return self.run(views[:, None]).scores

    def features(self, views: np.ndarray, inputs: Inputs) -> np.ndarray:
        return self.run(views[:, None]).features


def eager_engine(model: Classifier, target: Target, pipeline: Pipeline) -> Engine:
    model.check_clip_frames(pipeline.frames)
    inputs = op.row if (op := pipeline.by_moment) else pipeline.inputs
    made = list(inputs.shapes) if isinstance(inputs, Arrays) else "pixels"
    if isinstance(model, TakesArrays) and made != model.array_names:
        raise ConfigError(f"MODEL takes {model.array_names}, but PIPELINE gives {made}. Make them agree.")
    model.eval()
    model.multi_label = target.multi_label
    eager = EagerNetwork(model)
    network = MomentNetwork(op, partial(eager.see, inputs=op.pictures), eager) if op else eager
    return Engine(network, replace(target, count=model.num_classes))


def open_engine(weights: Location, cfg: Config, target: Target | None = None) -> Engine:
    """Over a weight file or an export. Without a `target`, the training data need not be there any more."""
    pipeline = Preprocessing(cfg).pipeline
    if is_export(weights):
        return _under_alarms(_export_engine(Path(weights), pipeline), cfg)
    description = Description.of_weights(weights)
    target = target or description.target_under(cfg, weights, from_data=False)
    engine = eager_engine(trained_model(description.network_under(cfg), weights), target, pipeline)
    return _under_alarms(replace(engine, calibration=description.calibration), cfg)


def _under_alarms(engine: Engine, cfg: Config) -> Engine:
    keys = alarm_keys(cfg)
    return replace(engine, target=engine.target.adjusted(keys.threshold, keys.classes))


def trained_model(network: Config, weights: Location) -> Classifier:
    choose_device()
    from toolkit.modeling.backbones.transformer_layers import undrawn
    from toolkit.modeling.build import build_model
    from toolkit.modeling.weights.load import load_weights

    with undrawn():
        model = build_model(network, pretrained=False)
    load_weights(model, weights)
    return model


def _export_engine(path: Path, pipeline: Pipeline) -> Engine:
    folder, graph = open_export(path)
    check_files(folder, graph)
    pairs = {
        "frame count": (graph.input.frames, pipeline.frames),
        "clip size": (graph.input.size or pipeline.size, pipeline.size),
        "normalisation": (graph.layout, pipeline.inputs.to_dict()),
    }
    for what, (fixed, given) in pairs.items():
        if fixed != given:
            raise WeightsError(
                f"The {what} is fixed in {path} as {fixed}, but PIPELINE.test gives {given}. Export again to change it."
            )

    def opened(place: Path) -> Runner:
        return open_runner(place, graph.format, graph.onednn, graph.needs_wide_sums)

    runner, names = opened(folder), graph.class_names

    def run(clips: np.ndarray) -> Outputs:
        outputs = runner(clips)
        if (count := outputs.scores.shape[-1]) != len(names):  # The checksums do not cover the description.
            file = folder / description_name(graph.format)
            raise WeightsError(f"{file} has {len(names)} class_names for a graph of {count} classes. Export again.")
        return outputs

    network: Network = GraphNetwork(run, graph.scores_are_probabilities)
    if op := pipeline.by_moment:
        if bool(op.pictures.shapes) != graph.moments_graph:
            raise WeightsError(f"{folder} has no graph for the networks that its pipeline names. Export again.")
        seeing = opened(folder / MOMENTS_FOLDER) if graph.moments_graph else runner
        network = MomentNetwork(op, partial(GraphNetwork(seeing, False).scores, inputs=op.pictures), network)
    description = graph.description(with_data=False)
    return Engine(network, description.target, calibration=description.calibration)
