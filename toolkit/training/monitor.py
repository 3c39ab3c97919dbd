"""What all ranks must agree on while they train: the sums, the unreadable samples, and whether to go on."""

import logging
import math
import time
from contextlib import AbstractContextManager, nullcontext

from toolkit.config.node import Config
from toolkit.errors import DataError, JobError
from toolkit.loader.batch import Failure
from toolkit.loader.splits import check_unreadable
from toolkit.modeling.heads.base import counting_alone
from toolkit.runtime import ranks
from toolkit.runtime.log import printable
from toolkit.runtime.signals import StopRequest
from toolkit.training.tally import StepResult, Tally

log = logging.getLogger(__name__)

_STALEST_SECONDS = 1.0  # Of the loss that the progress bar shows on CPUs.


def divergence(symptom: str) -> JobError:
    return JobError(
        f"Training has diverged: {symptom}. The checkpoints written before are kept. Lower the learning rate or set "
        "OPTIMIZER.grad_clip; -o DEBUG.check_nan=true names the first layer with a NaN."
    )


class Monitor:
    """Results wait here until `synchronise`, which makes the host wait for the device and for the other ranks."""

    def __init__(self, cfg: Config, total_samples: int, device: str) -> None:
        self.stop = StopRequest()
        self.tally = Tally()
        self.nonfinite_streak = 0
        self._cfg = cfg
        self._total_samples = total_samples
        self._on_cpu = device == "cpu"
        self._pending: list[StepResult] = []
        self.unreadable: dict[int, Failure] = {}
        self._clock = time.perf_counter()

    def start_epoch(self, tally: Tally) -> None:
        self.tally, self._clock = tally, time.perf_counter()

    def counting(self) -> AbstractContextManager[None]:
        """Around a forward pass. The tally adds up the ranks anyway, and the head's own sum would hold up CPUs."""
        return counting_alone() if self._on_cpu else nullcontext()

    def record(self, result: StepResult) -> None:
        self._pending.append(result.fetched() if self._on_cpu else result)

    def is_due(self) -> bool:
        """After an update. Reading a result costs nothing on a lone CPU, so it does not wait for several."""
        return len(self._pending) >= self._cfg.log_interval or (self._on_cpu and not ranks.in_group())

    def meet(self) -> bool:
        """Before a step, waits until every CPU rank has its data. All then learn whether one wants to synchronise."""
        return ranks.meet(self._on_cpu and bool(self._pending) and self._has_news())

    def _has_news(self) -> bool:
        troubled = any(result.failures or not math.isfinite(result.loss) for result in self._pending)
        return troubled or bool(self.stop.signal) or time.perf_counter() - self._clock > _STALEST_SECONDS

    def synchronise(self) -> int | None:
        """Count the waiting steps, raise if the run cannot go on, and return the signal that any rank has received."""
        results, signals = zip(*ranks.gather(([r.fetched() for r in self._pending], self.stop.signal)), strict=True)
        if self._pending:
            now = time.perf_counter()
            self.tally.seconds += now - self._clock
            self._clock, self._pending = now, []
        for parts in zip(*results, strict=True):
            self.nonfinite_streak = 0 if self.tally.add(parts) else self.nonfinite_streak + 1
            self._note_unreadable([failure for part in parts for failure in part.failures])
        if self.nonfinite_streak >= self._cfg.max_nonfinite_steps:
            raise divergence(f"the loss or its gradient has not been finite for {self.nonfinite_streak} steps in a row")
        return next(filter(None, signals), None)

    def end_epoch(self, epoch: int) -> None:
        if not self.tally.samples:
            raise DataError(f"No sample of epoch {epoch + 1} could be read. --check says what is wrong with each.")
        if not self.tally.scored:
            raise divergence(f"the loss or its gradient was not finite throughout epoch {epoch + 1}")

    def _note_unreadable(self, failures: list[Failure]) -> None:
        new = [failure for failure in failures if failure.index not in self.unreadable]
        for failure in new:
            self.unreadable[failure.index] = failure
            if ranks.rank() == 0:
                log.warning("Skipping %s: %s", printable(failure.path), printable(failure.reason))
        if new:
            check_unreadable(self._cfg, list(self.unreadable.values()), self._total_samples, "train")
