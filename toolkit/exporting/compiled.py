"""Scores a large test set on a CPU through a oneDNN graph, with the eager model to fall back on."""

import logging
import math
import tempfile
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np

from toolkit.errors import JobError, WeightsError
from toolkit.exporting.trial import Trial
from toolkit.inference.engine import EagerNetwork, Engine, GraphNetwork
from toolkit.inference.runners import has_onednn, open_runner
from toolkit.loader.pipeline.inputs import Inputs
from toolkit.modeling.contract import Classifier, TakesArrays
from toolkit.runtime import ranks
from toolkit.runtime.device import choose_device

log = logging.getLogger(__name__)

_SECONDS_WORTH_COMPILING = 60.0
_SECONDS_WORTH_REPEATING = 1.0
_PIXELS_AT_ONCE = 8 * 224 * 224  # Larger calls run no faster.
# Two classes this close, relative to their probability, could swap places through the graph's different rounding.
_NEAR_TIE = 1e-3


def fastest_engine(engine: Engine, compile_test: bool | str, samples: int) -> Engine:
    if not isinstance(engine.network, EagerNetwork) or choose_device() != "cpu" or not has_onednn():
        return engine
    if not compile_test or (compile_test == "auto" and _is_fast_eagerly(engine.network.model)):
        return engine
    return _CompiledEngine(engine.network, engine, samples / ranks.world_size(), always=compile_test is True)


def compile_graph(model: Classifier, eager: Engine, inputs: Inputs, views: np.ndarray) -> GraphNetwork | None:
    """oneDNN crashes on some graphs and is wrong on others, so a fresh process tries `views` first."""
    from toolkit.exporting.graph import Deployed, trace

    try:
        with tempfile.TemporaryDirectory(prefix="reelkit-") as scratch:
            trace(Deployed(model, inputs), Path(scratch), views.shape[1:], views.dtype.name)
            Trial(eager, inputs, [views[:2, None]]).check(Path(scratch), "paddle", onednn=True)
            return GraphNetwork(open_runner(Path(scratch), "paddle", onednn=True), model.returns_probabilities)
    except (JobError, WeightsError, OSError) as error:
        log.info("This model does not compile for oneDNN, and runs eagerly.")
        log.debug("%s", error)
        return None


class _CompiledEngine(Engine):
    """Compiles when it sees the first batch, which gives it the shape to trace and real pixels to check with."""

    def __init__(self, network: EagerNetwork, eager: Engine, samples: float, always: bool) -> None:
        super().__init__(network, eager.target)
        self._model, self._eager, self._samples, self._always = network.model, eager, samples, always
        self._view_shape: tuple[int, ...] | None = None
        self._graph: Engine | None = None

    def probabilities(self, samples: np.ndarray, inputs: Inputs) -> np.ndarray:
        if self._view_shape is None:
            self._view_shape = samples.shape[2:]
            self._graph = self._compile(samples, inputs)
        if self._graph is None or samples.shape[2:] != self._view_shape:
            return super().probabilities(samples, inputs)
        try:
            probabilities = self._graph.probabilities(samples, inputs)
        except Exception as error:  # Paddle maps its C++ errors to most of Python's built-in types.
            log.warning("The compiled model failed, so the test goes on eagerly: %s", str(error).strip()[-300:])
            self._graph = None
            return super().probabilities(samples, inputs)
        if (doubtful := _doubtful(probabilities)).any():
            probabilities[doubtful] = super().probabilities(samples[doubtful], inputs)
        return probabilities

    def _compile(self, samples: np.ndarray, inputs: Inputs) -> Engine | None:
        views = samples.reshape(-1, *samples.shape[2:])
        at_once = max(1, 3 * _PIXELS_AT_ONCE // views[0].size)
        probe = views[None, :at_once]
        eager_seconds = math.inf if self._always else _seconds(lambda: self._eager.probabilities(probe, inputs))
        if eager_seconds / probe.shape[1] * samples.shape[1] * self._samples < _SECONDS_WORTH_COMPILING:
            return None
        log.info("Compiling the model for this CPU.")
        if (network := compile_graph(self._model, self._eager, inputs, views)) is None:
            return None
        graph = replace(self._eager, network=network, views_at_once=at_once)
        if not self._always and _seconds(lambda: graph.probabilities(probe, inputs)) >= eager_seconds:
            log.info("The compiled model is no faster, so the test runs eagerly.")
            return None
        return graph


def _is_fast_eagerly(model: Classifier) -> bool:
    """A ResNet and a no-config model's networks already run on oneDNN from end to end, and their graphs are slower."""
    from toolkit.modeling.backbones.resnet import ResNet
    from toolkit.modeling.cpu import onednn
    from toolkit.modeling.recognizer_base import Recognizer

    is_resnet = isinstance(model, Recognizer) and isinstance(model.backbone, ResNet)
    return (is_resnet or isinstance(model, TakesArrays)) and onednn.library() is not None


def _seconds(work: Callable[[], object]) -> float:
    """A first call also prepares kernels, so work that is quick enough to repeat is timed again."""
    for _ in range(2):
        start = time.perf_counter()
        work()
        if (seconds := time.perf_counter() - start) > _SECONDS_WORTH_REPEATING:
            break
    return seconds


def _doubtful(probabilities: np.ndarray) -> np.ndarray:
    """The samples on which the eager model has the last word, so that a test predicts what validation did."""
    second, first = np.sort(probabilities, axis=1)[:, -2:].T
    return np.asarray(~(first - second > _NEAR_TIE * first))  # Negated, so that NaN counts too.
