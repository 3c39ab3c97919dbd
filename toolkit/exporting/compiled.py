"""Scores a large test set on a CPU through a oneDNN graph, with the eager model to fall back on."""

import logging
import math
import time
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from toolkit.config.node import Config
from toolkit.exporting.compile_views import compile_views
from toolkit.inference.evaluate import Scorer, batch_size_of, eager_scorer, mean_probabilities
from toolkit.loader.batch import Batch
from toolkit.runtime import ranks
from toolkit.runtime.device import choose_device

log = logging.getLogger(__name__)

_SECONDS_WORTH_COMPILING = 60.0
_SECONDS_WORTH_REPEATING = 1.0
_PIXELS_AT_ONCE = 8 * 224 * 224  # Larger calls run no faster.
# Two classes this close, relative to their probability, could swap places through the graph's different rounding.
_NEAR_TIE = 1e-3


def fastest_scorer(model: Any, cfg: Config, samples: int) -> Scorer:
    eager = eager_scorer(model, batch_size_of(cfg, "test"))
    wanted = not _is_fast_eagerly(model) if cfg.compile_test == "auto" else cfg.compile_test
    if not wanted or choose_device() != "cpu":
        return eager
    return _CompiledScorer(model, eager, samples / ranks.world_size(), always=cfg.compile_test is True)


class _CompiledScorer:
    """Compiles when it sees the first batch, which gives it the shape to trace and real pixels to check with."""

    def __init__(self, model: Any, eager: Scorer, samples: float, always: bool) -> None:
        self._model, self._eager, self._samples, self._always = model, eager, samples, always
        self._view_shape: tuple[int, ...] | None = None
        self._graph: Callable[[np.ndarray], np.ndarray] | None = None

    def __call__(self, batch: Batch) -> np.ndarray:
        views = batch.pixels.reshape(-1, *batch.pixels.shape[2:])
        if self._view_shape is None:
            self._view_shape = views.shape[1:]
            self._compile(batch, views)
        scores = self._graph_scores(views)
        if scores is None:
            return self._eager(batch)
        probabilities = mean_probabilities(scores, len(batch), self._model.returns_probabilities)
        if (doubtful := _doubtful(probabilities)).any():
            probabilities[doubtful] = self._eager(_part(batch, doubtful))
        return probabilities

    def _compile(self, batch: Batch, views: np.ndarray) -> None:
        probe = views[: _views_at_once(views)]
        same_work = replace(batch, pixels=probe[None], labels=batch.labels[:1], indices=batch.indices[:1])
        eager_seconds = math.inf if self._always else _seconds(lambda: self._eager(same_work))
        if eager_seconds / len(probe) * batch.pixels.shape[1] * self._samples < _SECONDS_WORTH_COMPILING:
            return
        log.info("Compiling the model for this CPU.")
        self._graph = compile_views(self._model, batch.layout, views)
        if self._graph and not self._always and _seconds(lambda: self._graph_scores(probe)) >= eager_seconds:
            log.info("The compiled model is no faster, so the test runs eagerly.")
            self._graph = None

    def _graph_scores(self, views: np.ndarray) -> np.ndarray | None:
        if self._graph is None or views.shape[1:] != self._view_shape:
            return None
        size = _views_at_once(views)
        try:
            return np.concatenate([self._graph(views[start : start + size]) for start in range(0, len(views), size)])
        except Exception as error:  # Paddle maps its C++ errors to most of Python's built-in types.
            log.warning("The compiled model failed, so the test goes on eagerly: %s", str(error).strip()[-300:])
            self._graph = None
            return None


def _is_fast_eagerly(model: Any) -> bool:
    """A ResNet already runs on oneDNN from end to end, and its graph is slower."""
    from toolkit.modeling.backbones.resnet import ResNet
    from toolkit.modeling.cpu import onednn

    return isinstance(getattr(model, "backbone", None), ResNet) and onednn.library() is not None


def _views_at_once(views: np.ndarray) -> int:
    return max(1, _PIXELS_AT_ONCE // math.prod(views.shape[1:-1]))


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


def _part(batch: Batch, rows: Any) -> Batch:
    return replace(batch, pixels=batch.pixels[rows], labels=batch.labels[rows], indices=batch.indices[rows])
