"""The one evaluation loop, for validation and for --test."""

import logging
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Protocol, runtime_checkable

import numpy as np
from tqdm import tqdm

from toolkit.config.node import Config
from toolkit.errors import DataError, JobError, WeightsError
from toolkit.inference.engine import FEWEST_VIEWS_AT_ONCE, Engine
from toolkit.inference.event_metrics import EVENT_FIGURES
from toolkit.loader.batch import Batch, Failure
from toolkit.loader.build import build_dataloader
from toolkit.loader.dataset import Dataset
from toolkit.loader.loader import Loader
from toolkit.loader.splits import check_unreadable
from toolkit.metrics.accuracy import CenterCropMetric, confidence_interval
from toolkit.metrics.build import build_metric
from toolkit.metrics.detections import Detections
from toolkit.metrics.predictions import UNREADABLE, Outcomes, Predictions
from toolkit.runtime import ranks, watchdog
from toolkit.runtime.log import printable
from toolkit.target import MultiLabel, Target, membership

log = logging.getLogger(__name__)


_MOST_PROBABILITIES = 10**8


@dataclass(frozen=True)
class Evaluation:
    """`loss` is the mean cross-entropy of the readable samples; `metrics` is the content of test/metrics.json."""

    metrics: dict[str, Any]
    loss: float
    predictions: Outcomes
    failures: list[Failure]

    @property
    def score(self) -> str:
        """The key of the figure that stands for the model."""
        return MultiLabel.score if isinstance(self.predictions, Detections) else Target.score

    def under(self, target: Target) -> "Evaluation":
        """With thresholds that were chosen after it, for the report."""
        return replace(self, predictions=self.predictions.under(target))

    def row(self) -> dict[str, float]:
        """For metrics.jsonl."""
        return {f"val_{self.score}": self.metrics[self.score], "val_loss": self.loss}

    def interval(self) -> tuple[float, float]:
        if isinstance(self.predictions, Detections):
            return self.predictions.map_interval()
        return confidence_interval(self.predictions.correct, len(self.predictions))

    def summary(self) -> dict[str, Any]:
        low, high = self.interval()
        figures = {"samples": len(self.predictions), self.score: self.metrics[self.score], "low": low, "high": high}
        return dict(_plain(headline_metrics(self.metrics) | figures | {"loss": self.loss}))

    @property
    def top1(self) -> float:
        return float(self.metrics["top1"])


def headline_metrics(metrics: dict[str, Any]) -> dict[str, float]:
    """The single numbers other than top-1 and mAP, such as the ROC area and those of the config's METRIC."""
    numbers = {name: value for name, value in metrics.items() if isinstance(value, int | float)}
    return {
        name: value
        for name, value in numbers.items()
        if name not in (*EVENT_FIGURES, "samples", "top1" if "top1" in numbers else "map")
    }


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
    tally = _Tally(cfg, engine.target, len(dataset))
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
    def __init__(self, cfg: Config, target: Target, samples: int) -> None:
        self.failures: list[Failure] = []
        self._target = target
        self._metrics = [build_metric({"name": target.metric}), build_metric(cfg.get("METRIC"), target.class_names)]
        if target.multi_label:  # Every config has top-k accuracy by default, which needs one true class.
            self._metrics = [metric for metric in self._metrics if not isinstance(metric, CenterCropMetric)]
        self._keeps_all = target.cutoffs is not None or samples * len(target.class_names) <= _MOST_PROBABILITIES
        self._columns: list[tuple[np.ndarray, ...]] = []

    def add(self, rows: _Rows, labels: np.ndarray) -> None:
        if self._target.multi_label:
            labels = membership(labels, len(self._target.class_names)).astype(np.int8)
        elif labels.ndim == 2:
            raise DataError("The samples have several labels, and the model was trained on one for each sample.")
        read = ~np.isin(rows.indices, [failure.index for failure in rows.failures])
        predicted = self._target.decide(rows.probabilities)
        predicted[~read] = UNREADABLE
        losses = self._target.losses(rows.probabilities, labels)[read]
        kept = rows.probabilities if self._keeps_all else rows.probabilities.max(axis=1, keepdims=True)
        self._columns.append((labels, predicted, kept, read, losses))
        self.failures += rows.failures
        for metric in self._metrics:
            metric.update(labels.copy(), predicted.copy(), rows.probabilities.copy())

    def evaluation(self) -> Evaluation:
        labels, predicted, kept, read, losses = (np.concatenate(column) for column in zip(*self._columns, strict=True))
        names, results = self._target.class_names, [metric.result() for metric in self._metrics]
        by_class = Detections(self._target, membership(labels, len(names)), kept, read) if self._keeps_all else None
        outcomes: Outcomes
        if by_class and self._target.multi_label:
            outcomes, standard = by_class, {}
        else:
            outcomes, standard = Predictions(names, labels, predicted, kept.max(axis=1), by_class), dict(results[0])
        metrics = {"samples": len(outcomes), **standard, "unreadable": [str(failure.path) for failure in self.failures]}
        # A user's metric may have had the name of a later standard figure, such as roc_auc, and keeps it.
        chosen = {name: value for result in results for name, value in result.items() if name not in metrics}
        figures = outcomes.figures()
        metrics |= figures | {name: chosen[name] for name in chosen if name not in ("per_class", self._target.score)}
        return Evaluation(
            _plain(metrics), float(losses.mean()) if len(losses) else float("nan"), outcomes, self.failures
        )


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
