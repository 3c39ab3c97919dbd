"""The one training loop. Flags have picked its parts before it starts."""

import logging
import math
import signal
import time
from collections.abc import Iterator
from contextlib import closing
from dataclasses import asdict, dataclass
from functools import partial
from typing import Any, NoReturn

from toolkit.config.node import Config
from toolkit.errors import ConfigError, JobError, Stopped
from toolkit.loader.batch import Batch, Failure
from toolkit.runs.checkpoints import TrainingState
from toolkit.runtime import ranks, watchdog
from toolkit.runtime.signals import handling_stop_signals
from toolkit.training.debug import Inspector
from toolkit.training.epochs import Epoch, Epochs, Step, Update
from toolkit.training.learner import Learner, Snapshot
from toolkit.training.monitor import Monitor, divergence
from toolkit.training.precision import Outcome
from toolkit.training.profiler import StepProfiler
from toolkit.training.progress import Progress
from toolkit.training.records import Records
from toolkit.training.tally import StepResult, Tally
from toolkit.training.validation import EpochResult, Validator

log = logging.getLogger(__name__)


@dataclass(kw_only=True)
class Loop:
    cfg: Config
    epochs: Epochs
    learner: Learner
    validator: Validator
    monitor: Monitor
    records: Records
    profiler: StepProfiler
    inspector: Inspector | None
    # How far the run is: whole epochs, and batches of the next.
    epoch: int = 0
    step: int = 0

    def restore(self, state: TrainingState) -> None:
        if state.extra.get("multigrid", self.epochs.multigrid) != self.epochs.multigrid:
            was = "with" if state.extra["multigrid"] else "without"
            raise ConfigError(f"The run in {self.cfg.output_dir} was started {was} --multigrid. Resume it {was} it.")
        self.learner.restore(state)
        self.validator.best = state.best
        self.monitor.nonfinite_streak = state.extra.get("nonfinite_streak", 0)
        self.epoch = state.epoch
        if state.step and (step := self.epochs[state.epoch].step_like(state.step, state.extra["updates"])):
            self.step, self.monitor.tally = step, Tally(**state.extra["tally"])
        elif state.step:
            log.warning("The batches are not those of the interrupted run, so epoch %d starts again.", self.epoch + 1)
        if self.epoch + bool(self.step) >= len(self.epochs):  # No whole epoch is left, to find them again.
            self.monitor.unreadable = {row[0]: Failure(*row) for row in state.extra.get("unreadable", ())}
        log.info("Resuming after %d epoch(s) and %d step(s).", self.epoch, self.step)

    def run(self) -> bool:
        """Train to the last epoch, unless the profiler is told to end the run sooner. Returns whether it got there."""
        total, done = self.epochs.steps_before(len(self.epochs)), self.epochs.steps_before(self.epoch) + self.step
        progress = Progress(len(self.epochs), total, done, self.cfg.log_interval)
        phase = None
        with handling_stop_signals(self.monitor.stop), closing(progress), closing(self.profiler):
            while self.epoch < len(self.epochs):
                epoch = self.epochs[self.epoch]
                if epoch.phase is not phase:
                    phase = epoch.phase
                    self.learner.enter(phase, self.epochs.multigrid)
                self._train(epoch, progress)
                if self.profiler.ends_run:
                    self._save_state(self._snapshot())
                    return False
                progress.epoch_done(self._finish(epoch))
        return True

    def _train(self, epoch: Epoch, progress: Progress) -> None:
        self.monitor.start_epoch(self.monitor.tally if self.step else Tally())
        with closing(epoch.batches(start=self.step)) as batches:
            for update in epoch.updates(start=self.step):
                self._update(update, batches)
                self.step = update.steps[-1].number + 1
                if self.monitor.is_due() or self.step == epoch.steps or self.profiler.ends_run:
                    self._synchronise()
                progress.advance(len(update.steps), self.epoch, self.step, epoch.steps, self.monitor.tally.mean_loss)
                if self.profiler.ends_run:
                    return

    def _update(self, update: Update, batches: Iterator[Batch]) -> None:
        """Forward and backward for each of the update's batches, and one step of the optimizer after the last."""
        learner, precision, strategy = self.learner, self.learner.precision, self.learner.strategy
        results = []
        for step in update.steps:
            batch, waited = self._next_batch(batches, step)
            if self.monitor.meet() and step is update.steps[0]:
                self._synchronise()
            seed = partial(learner.seed, self.epoch, step.number)
            with learner.accumulating(batch, step, update) as weight:
                if strategy.passes:
                    outputs = strategy.passes(batch, step, weight, seed)
                else:
                    seed(strategy.random_stream())
                    inputs = strategy.inputs(batch, step.batch_size)
                    with precision.casting(), self.monitor.counting():
                        outputs = learner.forward(inputs, mode="train")
                        loss = precision.scale(outputs["loss"].astype("float32") * weight)
                    ranks.meet()  # In a backward pass, gloo aborts on a lost rank before the watchdog can name it.
                    loss.backward()
            if self.inspector:
                self.inspector.after_backward(outputs["loss"])
            if step is update.steps[-1]:
                outcome = learner.step(update.rate)
            top1 = outputs.get("top1") if batch.labels.ndim == 1 else None
            results.append(StepResult(len(batch), outputs["loss"].detach(), top1, waited, batch.failures))
            self.profiler.after_step(len(batch))
            watchdog.beat()
        for result in results:
            # A ReLU can hide a NaN from the loss, though not from the gradients.
            self.monitor.record(result._replace(loss=math.nan) if outcome is Outcome.NOT_FINITE else result)

    def _next_batch(self, batches: Iterator[Batch], step: Step) -> tuple[Batch, float]:
        """The batch, and the seconds spent waiting for it."""
        self.profiler.before_step()
        asked = time.perf_counter()
        batch = next(batches)
        waited = time.perf_counter() - asked
        if self.inspector:
            self.inspector.before_step(self.epoch, step.number, self.epochs.paths(batch))
        return batch, waited

    def _finish(self, epoch: Epoch) -> dict[str, Any]:
        self.monitor.end_epoch(self.epoch)
        snapshot = self._snapshot()
        result = self._validate(snapshot, epoch)
        row = {"epoch": self.epoch + 1, **epoch.metrics(), **self.monitor.tally.metrics(), **result.metrics}
        self.epoch, self.step = self.epoch + 1, 0
        if self.records.writes:
            if result.is_best:
                self.records.folder.checkpoints.save_best(result.weights, self.epoch, self.validator.best)
            if epoch.is_last or self.epoch % self.cfg.save_interval == 0:
                self.records.folder.checkpoints.save_epoch(result.weights, self.epoch)
            self.records.log_epoch(row)
        # The state comes last: once it exists, a resumed run will not write this epoch's files again.
        self._save_state(snapshot)
        return row

    def _validate(self, snapshot: Snapshot, epoch: Epoch) -> EpochResult:
        if self.learner.has_updated:
            return self.validator.validate(snapshot.result, epoch, on_batch=self._synchronise)
        if epoch.is_last:
            raise JobError(
                "The weights were never updated: the gradients overflowed at every step. Lower AMP.init_loss_scaling, "
                "set AMP.dtype: bfloat16, or train without --amp."
            )
        return EpochResult(snapshot.result, is_best=False, metrics={})

    def _synchronise(self) -> None:
        if number := self.monitor.synchronise():
            self._stop(number)

    def _stop(self, number: int) -> NoReturn:
        self._save_state(self._snapshot())
        raise Stopped(
            f"Stopped by {signal.Signals(number).name} at epoch {self.epoch + 1}, step {self.step}, and saved in "
            f"{self.cfg.output_dir}. Run the same command with --resume to go on."
        )

    def _snapshot(self) -> Snapshot:
        snapshot = self.learner.snapshot()
        if not snapshot.is_finite():
            raise divergence(f"the weights hold NaN or infinity in epoch {self.epoch + 1}")
        return snapshot

    def _save_state(self, snapshot: Snapshot) -> None:
        optimizer = self.learner.optimizer_arrays()
        if self.records.writes:
            extra = {
                "multigrid": self.epochs.multigrid,
                "plan": self.epochs.plan.kind,
                "updates": self.epochs[self.epoch].fingerprint(),
                "tally": asdict(self.monitor.tally),
                "nonfinite_streak": self.monitor.nonfinite_streak,
                "unreadable": list(self.monitor.unreadable.values()),
                "precision": self.learner.precision.state(),
                "has_updated": self.learner.has_updated,
            }
            arrays = snapshot.weights, optimizer, snapshot.extra_arrays
            self.records.folder.checkpoints.save_state(
                TrainingState(self.epoch, self.step, self.validator.best, *arrays, extra=extra)
            )
        ranks.barrier()
        watchdog.beat()
