"""The model being trained, with all that changes its weights."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from functools import partial

import numpy as np
import paddle

from toolkit.config.node import Config
from toolkit.errors import ConfigError
from toolkit.loader.batch import Batch
from toolkit.modeling.build import build_model
from toolkit.modeling.contract import Classifier
from toolkit.modeling.layers import freeze_statistics
from toolkit.modeling.weights.load import load_weights, state_arrays
from toolkit.modeling.weights.state import assign
from toolkit.runs.checkpoints import TrainingState
from toolkit.runtime import ranks
from toolkit.solver.ema import WeightAverage
from toolkit.solver.optimizers import (
    build_optimizer,
    master_weights,
    optimizer_arrays,
    restore_optimizer,
    stepped,
    trainable,
)
from toolkit.solver.plan import Phase
from toolkit.training import batch_norm
from toolkit.training.batch_norm import Arrays
from toolkit.training.epochs import Step, Update
from toolkit.training.options import Options
from toolkit.training.parallel.strategy import OneRank
from toolkit.training.precision import FullPrecision, Outcome


@dataclass(frozen=True)
class Snapshot:
    """The weights at one moment. `result` is what to validate and save: averaged, and the same on every rank."""

    result: Arrays
    weights: Arrays
    extra_arrays: Arrays

    def is_finite(self) -> bool:
        return all(np.isfinite(array).all() for array in self.result.values())


def starting_model(cfg: Config, options: Options, frames: int, resuming: bool) -> Classifier:
    """The model with the weights that a run starts from. A checkpoint or `-w` makes `pretrained:` needless."""
    paddle.seed(cfg.seed)
    model = build_model(cfg.MODEL, pretrained=not (resuming or options.weights))
    if frames:
        model.check_clip_frames(frames)
    if options.multigrid and model.fixed_shape:
        raise ConfigError("--multigrid changes the clip's shape, and this model has weights for one shape only.")
    if options.weights and not resuming:
        load_weights(model, options.weights, replace_classifier=True)
    if cfg.get("frozen_statistics"):
        freeze_statistics(model)
    return model


def set_weights(model: paddle.nn.Layer, arrays: Mapping[str, np.ndarray]) -> None:
    title, remedy = "The checkpoint does not fit the model", "Resume with the run's config.yaml."
    assign(model, arrays, title=title, remedy=remedy, optional=lambda _: False)


class Learner:
    def __init__(self, cfg: Config, model: Classifier, precision: FullPrecision, strategy: OneRank) -> None:
        self.model = model
        self.precision = precision
        self._cfg = cfg
        self.strategy = strategy
        model.train()
        precision.prepare(model)
        strategy.prepare(model)
        self._optimizer = build_optimizer(cfg.OPTIMIZER, model, multi_precision=precision.master_weights)
        learners = trainable(model).keys()
        self.forward, self.optimizer = strategy.wrap(model, self._optimizer, precision)
        self._stepped_elsewhere = learners - stepped(self._optimizer, model).keys()
        self._average = WeightAverage(model, cfg.EMA.decay) if "EMA" in cfg else None
        self._samples_seen = 0
        self.has_updated = False

    def enter(self, phase: Phase, multigrid: bool) -> None:
        if multigrid:
            self.model.set_clip_frames(phase.frames)
            batch_norm.split_batches(self.model, phase.bn_splits)
        if self._cfg.to_static:
            self.strategy.compile(self.model)

    def seed(self, epoch: int, step: int, stream: int) -> None:
        """Make dropout a function of where the run is, so that a resumed run draws the same masks."""
        entropy = [self._cfg.seed, epoch, step, stream]
        paddle.seed(int(np.random.SeedSequence(entropy).generate_state(1)[0]))

    @contextmanager
    def accumulating(self, batch: Batch, step: Step, update: Update) -> Iterator[float]:
        """Around a forward and backward pass. It gives the loss's weight, so that an update's samples weigh alike.

        Only an update's last step syncs the gradients.
        """
        weight = self.strategy.loss_weight(batch, step.samples) / update.samples
        self._samples_seen += len(batch)
        with (
            nullcontext() if step is update.steps[-1] else self.strategy.accumulating(self.forward),
            nullcontext() if weight or self.strategy.passes else batch_norm.kept_statistics(self.model),
        ):
            yield weight

    def step(self, rate: float) -> Outcome:
        self._optimizer.set_lr(rate)
        with self.strategy.stepping():
            outcome = self.precision.step(self.optimizer)
        self._optimizer.clear_grad(set_to_zero=False)
        self.has_updated |= outcome is Outcome.UPDATED
        if self._average and outcome is Outcome.UPDATED:
            self._average.update(master_weights(self._optimizer, self.model))
        return outcome

    def snapshot(self) -> Snapshot:
        """Every rank calls it."""
        masters = master_weights(self._optimizer, self.model)
        weights = state_arrays(self.model) | {key: master.numpy() for key, master in masters.items()}
        average = _prefixed("average/", self._average.arrays()) if self._average else {}
        whole, by_rank = self.strategy.whole_weights(_prefixed("model/", weights) | average)
        weights, average = _under("model/", whole), _prefixed("average/", _under("average/", whole))
        samples = ranks.gather(self._samples_seen)
        shared = batch_norm.mean_statistics(by_rank, samples)
        result = weights | _under("model/", shared)
        result |= {key: array for key, array in _under("average/", average | shared).items() if key in weights}
        extra = average | {"samples_seen": np.array(samples)}
        for rank, arrays in enumerate(by_rank):
            extra |= _prefixed(f"rank {rank}/", arrays)
        return Snapshot(result, weights, extra)

    def optimizer_arrays(self) -> Arrays:
        """Every rank calls it, and rank 0 gets them."""
        return self.strategy.whole_optimizer(partial(optimizer_arrays, self._optimizer, self.model))

    def restore(self, state: TrainingState) -> None:
        samples = state.extra_arrays.get("samples_seen", np.zeros(1, int))
        self._samples_seen = int(samples[ranks.rank() % len(samples)])  # The run may have had fewer ranks.
        whole = _prefixed("model/", state.weights) | _prefixed("average/", _under("average/", state.extra_arrays))
        by_rank = [_under(f"rank {rank}/", state.extra_arrays) for rank in range(len(samples))]
        held = self.strategy.held_weights(whole, by_rank)
        set_weights(self.model, _under("model/", held))
        slots = {key: x for key, x in state.optimizer.items() if key.rpartition("/")[0] not in self._stepped_elsewhere}
        restore_optimizer(self._optimizer, self.model, slots)
        self.has_updated = state.extra.get("has_updated", True)
        self.precision.restore(state.extra.get("precision", {}))
        if self._average:
            self._average = WeightAverage(self.model, self._cfg.EMA.decay)
            if average := _under("average/", held):
                self._average.restore(average)


def _prefixed(prefix: str, arrays: Mapping[str, np.ndarray]) -> Arrays:
    return {prefix + key: array for key, array in arrays.items()}


def _under(prefix: str, arrays: Mapping[str, np.ndarray]) -> Arrays:
    return {key.removeprefix(prefix): array for key, array in arrays.items() if key.startswith(prefix)}
