"""What the person at the terminal sees of a run."""

import logging
import time
from collections.abc import Mapping
from typing import Any

from tqdm import tqdm

from toolkit.runtime import ranks
from toolkit.target import SCORE_NAMES

log = logging.getLogger(__name__)

_HIGH_WAIT = 0.3
_FEWEST_SECONDS_FOR_A_HINT = 2.0


class Progress:
    """A bar over the whole run on a terminal; elsewhere, a log line every `interval` steps."""

    def __init__(self, epochs: int, total_steps: int, done_steps: int, interval: int) -> None:
        self._epochs, self._interval = epochs, interval
        self._left, self._taken, self._logged = total_steps - done_steps, 0, 0
        self._started = time.monotonic()
        self._hinted = False
        hidden = True if ranks.rank() or not log.isEnabledFor(logging.INFO) else None
        # Without smoothing, the time left includes validation and saving.
        self._bar = tqdm(total=total_steps, initial=done_steps, unit="step", smoothing=0, leave=False, disable=hidden)

    def advance(self, count: int, epoch: int, step: int, steps: int, loss: float) -> None:
        self._left, self._taken = self._left - count, self._taken + count
        self._bar.set_description(f"epoch {epoch + 1}/{self._epochs}", refresh=False)
        self._bar.set_postfix_str(f"loss {loss:.4f}", refresh=False)
        self._bar.update(count)
        if step == steps:
            self._logged = self._taken
        elif self._bar.disable and self._taken - self._logged >= self._interval:
            self._logged = self._taken
            log.info("epoch %d/%d, step %d/%d: loss %.4f, %s", epoch + 1, self._epochs, step, steps, loss, self._eta())

    def epoch_done(self, row: Mapping[str, Any]) -> None:
        parts = [f"loss {row['train_loss']:.4f}"]
        for score, words in SCORE_NAMES.items():
            if f"val_{score}" in row:
                parts.append(f"validation {words} {row[f'val_{score}']:.1%} of {row['val_samples']}")
        parts += [f"lr {row['lr']:.3g}", f"{row['samples_per_second']:.1f} samples/s"]
        parts.append(f"{row['data_wait']:.0%} waiting for data")
        if "unreadable" in row:
            parts.append(f"{row['unreadable']} unreadable skipped")
        log.info("epoch %d/%d: %s", row["epoch"], self._epochs, ", ".join([*parts, self._eta()]))
        if row["data_wait"] > _HIGH_WAIT and row["seconds"] > _FEWEST_SECONDS_FOR_A_HINT and not self._hinted:
            self._hinted = True
            log.info("The loader limits the speed. Raise DATASET.num_workers, or set DATASET.cache: true for videos.")

    def close(self) -> None:
        self._bar.close()

    def _eta(self) -> str:
        seconds = (time.monotonic() - self._started) / max(self._taken, 1) * self._left
        return f"{tqdm.format_interval(seconds)} left"
