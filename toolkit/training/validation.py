"""The end of an epoch: precise BatchNorm, validation, and the choice of the best weights."""

import math
import time
from collections.abc import Callable, Generator
from contextlib import closing
from functools import cached_property
from typing import NamedTuple

import paddle

from toolkit.config.node import Config
from toolkit.config.training_keys import PreciseBatchNormKeys
from toolkit.errors import DataError
from toolkit.inference.engine import Engine, eager_engine
from toolkit.inference.evaluate import Evaluation, evaluate
from toolkit.loader.dataset import Dataset
from toolkit.loader.pipeline.pipeline import Pipeline
from toolkit.modeling.build import build_model
from toolkit.modeling.contract import Classifier
from toolkit.modeling.layers import freeze_statistics
from toolkit.modeling.weights.load import state_arrays
from toolkit.runtime import watchdog
from toolkit.target import Target
from toolkit.training.batch_norm import Arrays, measure_statistics
from toolkit.training.epochs import Epoch
from toolkit.training.learner import set_weights

_SAMPLES_FOR_STATISTICS = 128


class EpochResult(NamedTuple):
    weights: Arrays
    is_best: bool
    metrics: dict[str, float]


class Validator:
    """Works on a plain second model that holds the very arrays to be saved.

    So validation equals --test of those weights, however the first is wrapped, cast, compiled or averaged, and
    nothing done here can change the course of training.
    """

    def __init__(self, cfg: Config, target: Target, dataset: Dataset | None, limit: int | None) -> None:
        self.dataset = dataset
        self.best: float | None = None
        self.best_evaluation: Evaluation | None = None
        self._cfg, self._target = cfg, target
        self._limit = limit
        self._precise = PreciseBatchNormKeys(**cfg.get("PRECISEBN", {}))

    def validate(self, weights: Arrays, epoch: Epoch, on_batch: Callable[[], None]) -> EpochResult:
        """Every rank calls it, and calls `on_batch` equally often."""
        started = time.perf_counter()
        validates = self.dataset is not None and epoch.run.plan.validates(epoch.number)
        if self._wants_precise_statistics(epoch, validates):
            set_weights(self._model, weights)
            with closing(self._training_inputs(epoch, on_batch)) as batches:
                measure_statistics(self._model, batches)
            weights = state_arrays(self._model)
        if not validates:
            return EpochResult(weights, epoch.is_last and self.best is None, {})
        evaluation = self.evaluate(weights, on_batch)
        # A tie goes to the later epoch: small validation sets tie often, and it has trained longer.
        if (score := evaluation.metrics[self._target.score]) is None:
            raise DataError("No class has validation samples both with and without it, so there is no mAP. Add some.")
        is_best = self.best is None or score >= self.best
        if is_best:
            self.best, self.best_evaluation = score, evaluation
        metrics = evaluation.row() | {"val_samples": len(evaluation.predictions)}
        return EpochResult(weights, is_best, metrics | {"val_seconds": time.perf_counter() - started})

    def evaluate(self, weights: Arrays, on_batch: Callable[[], None] = lambda: None) -> Evaluation:
        assert self.dataset is not None
        engine = self.engine(weights, self.dataset.pipeline)
        return evaluate(engine, self._cfg, self.dataset, split="valid", limit=self._limit, on_batch=on_batch)

    def engine(self, weights: Arrays, pipeline: Pipeline) -> Engine:
        set_weights(self._model, weights)
        return eager_engine(self._model, self._target, pipeline)

    @cached_property
    def _model(self) -> Classifier:
        model = build_model(self._cfg.MODEL, pretrained=False)
        if self._cfg.get("frozen_statistics"):  # Or precise BatchNorm would replace them.
            freeze_statistics(model)
        return model

    def _wants_precise_statistics(self, epoch: Epoch, validates: bool) -> bool:
        if self._has_statistics_of_other_shapes(epoch) and (validates or epoch.is_last):
            return True
        return "PRECISEBN" in self._cfg and (
            epoch.is_last or (epoch.number + 1) % self._precise.preciseBN_interval == 0
        )

    def _has_statistics_of_other_shapes(self, epoch: Epoch) -> bool:
        plan = epoch.run.plan
        if plan.kind == "growing":
            return epoch.phase is not plan.phases[-1] or "EMA" in self._cfg
        return plan.kind == "cycles"

    def _training_inputs(
        self, epoch: Epoch, on_batch: Callable[[], None]
    ) -> Generator[list[paddle.Tensor], None, None]:
        """Unmixed training batches of the config's own shape."""
        wanted = self._precise.num_iters_preciseBN
        if epoch.run.plan.kind == "growing" and "PRECISEBN" not in self._cfg:
            wanted = math.ceil(_SAMPLES_FOR_STATISTICS / epoch.phase.batch_size)
        limit = min(wanted, self._limit or wanted)
        for batch in epoch.run.loader.epoch(epoch.number, limit=limit):
            on_batch()
            watchdog.beat()
            for inputs, _ in batch.view_chunks(len(batch)):
                yield inputs
