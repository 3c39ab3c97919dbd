"""The one evaluation loop, for validation and for --test."""

from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from tqdm import tqdm

from toolkit.config.node import Config
from toolkit.errors import JobError, WeightsError
from toolkit.loader.batch import Batch, Failure
from toolkit.loader.build import build_dataloader
from toolkit.loader.splits import check_unreadable
from toolkit.metrics.accuracy import CenterCropMetric
from toolkit.metrics.build import build_metric
from toolkit.metrics.predictions import UNREADABLE, Predictions, distinct_names
from toolkit.runtime import ranks, watchdog

# The probabilities `[N, classes]` of a batch's samples.
Scorer = Callable[[Batch], np.ndarray]

_FEWEST_VIEWS_AT_ONCE = 4
_SMALLEST_PROBABILITY = 1e-30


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

    def headline_metrics(self) -> dict[str, float]:
        """The single numbers other than top-1: top-5, and those of the config's METRIC."""
        numbers = {name: value for name, value in self.metrics.items() if isinstance(value, int | float)}
        return {name: value for name, value in numbers.items() if name not in ("samples", "top1")}


class _Rows(NamedTuple):
    """Consecutive samples of the list. The unreadable ones have probabilities of 0."""

    indices: np.ndarray
    probabilities: np.ndarray
    failures: list[Failure]


def evaluate(
    model: Any,
    cfg: Config,
    dataset: Any,
    *,
    split: str,
    limit: int | None = None,
    scorer: Scorer | None = None,
    on_batch: Callable[[], None] = lambda: None,
) -> Evaluation:
    """Score each sample once, or those of the first `limit` batches. Every rank calls it and gets the same result."""
    names = distinct_names(dataset.class_names or cfg.DATASET.get("class_names"), model.num_classes)
    model.check_clip_frames(dataset.pipeline.frames)
    tally = _Tally(cfg, names)
    scorer = scorer or eager_scorer(model, batch_size_of(cfg, split))
    was_training = model.training
    model.eval()
    try:
        with closing(_loader(cfg, dataset, split)) as loader:
            for batch in _with_progress(loader, limit, split):
                watchdog.beat()
                on_batch()
                rows = _gathered(batch, scorer, len(names))
                _require_finite(rows, dataset, split)
                tally.add(rows, np.asarray(dataset.labels)[rows.indices])
                if rows.failures:
                    check_unreadable(cfg, tally.failures, len(dataset), split)
    finally:
        if was_training:
            model.train()
    return tally.evaluation()


def batch_size_of(cfg: Config, split: str) -> int:
    return int(cfg.DATASET.get(f"{split}_batch_size") or cfg.DATASET.batch_size)


def views_at_once(batch_size: int) -> int:
    return max(batch_size, _FEWEST_VIEWS_AT_ONCE)


def eager_scorer(model: Any, batch_size: int) -> Scorer:
    """The mean of a sample's views, which run a few at a time so that memory does not grow with their number."""
    import paddle

    def score(batch: Batch) -> np.ndarray:
        with paddle.no_grad():
            chunks = batch.view_chunks(views_at_once(batch_size))
            views = np.concatenate([model(inputs, mode="test").astype("float32").numpy() for inputs, _ in chunks])
        return mean_probabilities(views, len(batch), model.returns_probabilities)

    return score


def mean_probabilities(views: np.ndarray, samples: int, are_probabilities: bool) -> np.ndarray:
    """`[samples * views, classes]` outputs, a sample's views being adjacent, as `[samples, classes]` probabilities."""
    with np.errstate(invalid="ignore"):  # The loop reports non-finite scores, with the sample's path.
        mean = views.reshape(samples, -1, views.shape[-1]).mean(axis=1, dtype=np.float64)
        if are_probabilities:
            return np.asarray(mean)
        weights = np.exp(mean - mean.max(axis=1, keepdims=True))
        return np.where(np.isfinite(mean), weights / weights.sum(axis=1, keepdims=True), np.nan)


class _Tally:
    def __init__(self, cfg: Config, class_names: list[str]) -> None:
        self.failures: list[Failure] = []
        self._class_names = class_names
        self._standard = CenterCropMetric()
        self._chosen = build_metric(cfg.get("METRIC"), class_names)
        self._columns: list[tuple[np.ndarray, ...]] = []

    def add(self, rows: _Rows, labels: np.ndarray) -> None:
        readable = ~np.isin(rows.indices, [failure.index for failure in rows.failures])
        predicted = np.where(readable, rows.probabilities.argmax(axis=1), UNREADABLE)
        of_truth = rows.probabilities[np.arange(len(labels)), labels][readable]
        self._columns.append((labels, predicted, rows.probabilities.max(axis=1), of_truth))
        self.failures += rows.failures
        self._standard.update(labels, predicted, rows.probabilities)
        self._chosen.update(labels.copy(), predicted.copy(), rows.probabilities)

    def evaluation(self) -> Evaluation:
        labels, predicted, scores, of_truth = (np.concatenate(column) for column in zip(*self._columns, strict=True))
        predictions = Predictions(self._class_names, labels, predicted, scores)
        metrics = {
            "samples": len(predictions),
            **self._standard.result(),
            "per_class": predictions.per_class(),
            "unreadable": [str(failure.path) for failure in self.failures],
        }
        metrics |= {name: _plain(value) for name, value in self._chosen.result().items() if name not in metrics}
        losses = -np.log(np.maximum(of_truth, _SMALLEST_PROBABILITY))
        return Evaluation(metrics, float(losses.mean()) if len(losses) else float("nan"), predictions, self.failures)


def _plain(value: Any) -> Any:
    """A metric's value in the types of JSON, which has no NaN."""
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, dict):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return None if isinstance(value, float) and not np.isfinite(value) else value


def _loader(cfg: Config, dataset: Any, split: str) -> Any:
    workers = cfg.DATASET.get(f"{split}_num_workers", cfg.DATASET.num_workers)
    rank, world_size = (ranks.rank(), ranks.world_size()) if ranks.in_group() else (0, 1)
    return build_dataloader(dataset, batch_size_of(cfg, split), workers, rank=rank, world_size=world_size)


def _with_progress(loader: Any, limit: int | None, split: str) -> Iterator[Batch]:
    steps = min(loader.steps(), limit or loader.steps())
    quiet = True if ranks.rank() else None  # None shows the bar on a terminal only.
    yield from tqdm(loader.epoch(0, limit=limit), desc=split, total=steps, unit="batch", leave=False, disable=quiet)


def _gathered(batch: Batch, scorer: Scorer, classes: int) -> _Rows:
    """This step's samples from all ranks. Nothing was padded, so nothing can be counted twice."""
    own = _Rows(np.asarray(batch.indices), scorer(batch) if len(batch) else np.zeros((0, classes)), batch.failures)
    parts = ranks.gather(own)
    failures = sorted((failure for part in parts for failure in part.failures), key=lambda failure: failure.index)
    indices = np.concatenate([*(part.indices for part in parts), [failure.index for failure in failures]]).astype(int)
    probabilities = np.concatenate([*(part.probabilities for part in parts), np.zeros((len(failures), classes))])
    order = np.argsort(indices)
    return _Rows(indices[order], probabilities[order], failures)


def _require_finite(rows: _Rows, dataset: Any, split: str) -> None:
    broken = rows.indices[~np.isfinite(rows.probabilities).all(axis=1)]
    if not len(broken):
        return
    problem = f"The model's scores for {dataset.path(int(broken[0]))} are NaN or infinite, so there is no accuracy."
    if split == "test":
        raise WeightsError(f"{problem} Check that the weights' run did not diverge, and PIPELINE.test's Normalization.")
    raise JobError(f"{problem} Training has diverged: lower the learning rate, or set OPTIMIZER.grad_clip.")
