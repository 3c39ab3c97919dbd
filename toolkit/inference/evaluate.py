"""The one evaluation loop, for validation and for --test."""

import logging
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol, runtime_checkable

import numpy as np
from tqdm import tqdm

from toolkit.config.node import Config
from toolkit.errors import JobError, WeightsError
from toolkit.inference.engine import FEWEST_VIEWS_AT_ONCE, Engine
from toolkit.loader.batch import Batch, Failure
from toolkit.loader.build import build_dataloader
from toolkit.loader.dataset import Dataset
from toolkit.loader.loader import Loader
from toolkit.loader.splits import check_unreadable
from toolkit.metrics.accuracy import confidence_interval
from toolkit.metrics.build import build_metric
from toolkit.metrics.predictions import UNREADABLE, Predictions
from toolkit.runtime import ranks, watchdog
from toolkit.runtime.log import printable
from toolkit.target import Target

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Evaluation:
    """`loss` is the mean cross-entropy of the readable samples; `metrics` is the content of test/metrics.json."""

    metrics: dict[str, Any]
    loss: float
    predictions: Predictions
    failures: list[Failure]

    @property
    def top1(self) -> float:
        return float(self.metrics["top1"])

    def summary(self) -> dict[str, Any]:
        low, high = confidence_interval(self.predictions.correct, len(self.predictions))
        figures = {"samples": len(self.predictions), "top1": self.top1, "low": low, "high": high, "loss": self.loss}
        return dict(_plain(headline_metrics(self.metrics) | figures))


def headline_metrics(metrics: dict[str, Any]) -> dict[str, float]:
    """The single numbers other than top-1: top-5, and those of the config's METRIC."""
    numbers = {name: value for name, value in metrics.items() if isinstance(value, int | float)}
    return {name: value for name, value in numbers.items() if name not in ("samples", "top1")}


class _Rows(NamedTuple):
    """Consecutive samples of the list. The unreadable ones have probabilities of 0."""

    indices: np.ndarray
    probabilities: np.ndarray
    failures: list[Failure]


def evaluate(
    engine: Engine,
    cfg: Config,
    dataset: Dataset,
    *,
    split: str,
    limit: int | None = None,
    on_batch: Callable[[], None] = lambda: None,
) -> Evaluation:
    """Score each sample once, or those of the first `limit` batches. Every rank calls it and gets the same result."""
    engine.views_at_once = max(batch_size_of(cfg, split), FEWEST_VIEWS_AT_ONCE)
    with closing(_loader(cfg, dataset, split)) as loader:
        return evaluate_batches(engine, cfg, dataset, _with_progress(loader, limit, split), split, on_batch)


def evaluate_batches(
    engine: Engine,
    cfg: Config,
    dataset: Dataset,
    batches: Iterable[Batch],
    split: str,
    on_batch: Callable[[], None] = lambda: None,
) -> Evaluation:
    tally = _Tally(cfg, engine.target)
    for batch in batches:
        watchdog.beat()
        on_batch()
        rows = _gathered(batch, engine)
        _require_finite(rows, dataset, split)
        tally.add(rows, dataset.labels[rows.indices])
        if rows.failures:
            check_unreadable(cfg, tally.failures, len(dataset), split)
        for failure in rows.failures if ranks.rank() == 0 else ():
            log.warning("%s counts as wrong: %s", printable(failure.path), printable(failure.reason))
    return tally.evaluation()


def batch_size_of(cfg: Config, split: str) -> int:
    return int(cfg.DATASET.get(f"{split}_batch_size") or cfg.DATASET.batch_size)


class _Tally:
    def __init__(self, cfg: Config, target: Target) -> None:
        self.failures: list[Failure] = []
        self._target = target
        self._standard = build_metric({"name": target.metric})
        self._chosen = build_metric(cfg.get("METRIC"), target.class_names)
        self._columns: list[tuple[np.ndarray, ...]] = []

    def add(self, rows: _Rows, labels: np.ndarray) -> None:
        readable = ~np.isin(rows.indices, [failure.index for failure in rows.failures])
        predicted = np.where(readable, self._target.decide(rows.probabilities), UNREADABLE)
        losses = self._target.losses(rows.probabilities, labels)[readable]
        self._columns.append((labels, predicted, rows.probabilities.max(axis=1), losses))
        self.failures += rows.failures
        self._standard.update(labels, predicted, rows.probabilities)
        self._chosen.update(labels.copy(), predicted.copy(), rows.probabilities)

    def evaluation(self) -> Evaluation:
        labels, predicted, scores, losses = (np.concatenate(column) for column in zip(*self._columns, strict=True))
        predictions = Predictions(self._target.class_names, labels, predicted, scores)
        metrics = {
            "samples": len(predictions),
            **self._standard.result(),
            "per_class": predictions.per_class(),
            "unreadable": [str(failure.path) for failure in self.failures],
        }
        metrics |= {name: _plain(value) for name, value in self._chosen.result().items() if name not in metrics}
        return Evaluation(metrics, float(losses.mean()) if len(losses) else float("nan"), predictions, self.failures)


@runtime_checkable
class _Array(Protocol):
    def tolist(self) -> object: ...


def _plain(value: Any) -> Any:
    """A metric's value in the types of JSON, which has no NaN."""
    if isinstance(value, _Array):
        value = value.tolist()
    if isinstance(value, dict):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return None if isinstance(value, float) and not np.isfinite(value) else value


def _loader(cfg: Config, dataset: Dataset, split: str) -> Loader:
    workers = cfg.DATASET.get(f"{split}_num_workers", cfg.DATASET.num_workers)
    rank, world_size = (ranks.rank(), ranks.world_size()) if ranks.in_group() else (0, 1)
    return build_dataloader(dataset, batch_size_of(cfg, split), workers, rank=rank, world_size=world_size)


def _with_progress(loader: Loader, limit: int | None, split: str) -> Iterator[Batch]:
    steps = min(loader.steps(), limit or loader.steps())
    quiet = True if ranks.rank() else None  # None shows the bar on a terminal only.
    yield from tqdm(loader.epoch(0, limit=limit), desc=split, total=steps, unit="batch", leave=False, disable=quiet)


def _gathered(batch: Batch, engine: Engine) -> _Rows:
    """This step's samples from all ranks. Nothing was padded, so nothing can be counted twice."""
    classes = len(engine.target.class_names)
    own = engine.probabilities(batch.pixels, batch.inputs) if len(batch) else np.zeros((0, classes))
    parts = ranks.gather(_Rows(batch.indices, own, batch.failures))
    failures = sorted((failure for part in parts for failure in part.failures), key=lambda failure: failure.index)
    indices = np.concatenate([*(part.indices for part in parts), [failure.index for failure in failures]]).astype(int)
    probabilities = np.concatenate([*(part.probabilities for part in parts), np.zeros((len(failures), classes))])
    order = np.argsort(indices)
    return _Rows(indices[order], probabilities[order], failures)


def _require_finite(rows: _Rows, dataset: Dataset, split: str) -> None:
    broken = rows.indices[~np.isfinite(rows.probabilities).all(axis=1)]
    if not len(broken):
        return
    problem = f"The model's scores for {dataset.path(int(broken[0]))} are NaN or infinite, so there is no accuracy."
    if split == "test":
        raise WeightsError(f"{problem} Check that the weights' run did not diverge, and PIPELINE.test's Normalization.")
    raise JobError(f"{problem} Training has diverged: lower the learning rate, or set OPTIMIZER.grad_clip.")
