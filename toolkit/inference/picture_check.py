"""Tells a blank or frozen picture from that of a working camera."""

import zlib
from collections import deque

import cv2
import numpy as np

from toolkit.loader.media.excerpt import SLACK
from toolkit.loader.media.stream import Frame

OK, BLANK, FROZEN = "ok", "blank", "frozen"

# A camera may be dark for a moment as it starts or switches to night vision. And the encoder of a working camera may
# repeat a still room exactly from one keyframe to the next, which are seldom over 4 seconds apart.
_SECONDS = {BLANK: 2.0, FROZEN: 5.0}
# One that has repeated a still picture for a while and then renewed it is given that long several times over.
_PAUSES, _MOST_PATIENCE = 4, 30.0
_FEWEST_REPEATS = 3
_SETTLING = 3.0  # For so long, an encoder goes on refining a picture that has stopped changing.
_SHORTEST_FROZEN_CLIP = 1.0
_REMEMBERED = 64
_DARK, _BRIGHT, _NOISE, _FLAT = 24, 235, 12, 3  # Of 255 levels.
_COMPRESSION_PEAK, _COMPRESSION_MEAN = 32, 2.5
_THAWING = 10  # Frames


class PictureCheck:
    """Blank is black, white or an even grey. Frozen is no picture that is new, not even in its noise."""

    def __init__(self) -> None:
        self.status, self.since = OK, 0.0
        self.doubt: float | None = None
        """Since when the picture may have been dead, while that is not yet certain."""
        self._first: float | None = None
        self._now = self._last_new = 0.0
        self._blank_since: float | None = None
        self._still: Frame | None = None
        self._seen: deque[int] = deque(maxlen=_REMEMBERED)
        self._were_new: deque[bool] = deque(maxlen=_THAWING)
        self._repeats, self._has_repeated, self._patience = 0, False, _SECONDS[FROZEN]

    def add(self, frame: Frame) -> None:
        now = self._now = frame.time
        self._first = now if self._first is None else self._first
        moved = self._note_change(frame)
        if not _is_blank(frame.pixels):
            self._blank_since = None
        elif self._blank_since is None or frame.after_gap:
            self._blank_since = now

        if self._blank_since is not None:
            self._suspect(BLANK, self._blank_since, now - self._blank_since >= _SECONDS[BLANK] - SLACK)
        elif self.status == FROZEN and not moved and not all(self._were_new):
            return  # A new keyframe of the same picture is no sign of life.
        else:
            if self.status != OK:
                self.status, self.since = OK, now
            self._check_for_frozen()

    def lose_signal(self) -> None:
        self._suspect(BLANK, self._now if self.doubt is None else self.doubt, certain=True)
        self._still = None

    def finish(self) -> None:
        """A clip that was in doubt from start to end showed nothing else, however short it is."""
        if self.doubt is not None and self.doubt == self._first:
            if self._blank_since is not None:
                self._suspect(BLANK, self.doubt, certain=True)
            elif self._repeats >= _FEWEST_REPEATS and self._now - self._last_new >= _SHORTEST_FROZEN_CLIP:
                self._suspect(FROZEN, self.doubt, certain=True)
        self.doubt = None

    def _note_change(self, frame: Frame) -> bool:
        """Whether the picture has changed by more than compression would change it."""
        change = None if self._still is None else cv2.absdiff(frame.pixels, self._still.pixels)
        if moved := change is None or change.max() > _COMPRESSION_PEAK or max(cv2.mean(change)) > _COMPRESSION_MEAN:
            self._still, self._has_repeated = frame, False
            self._seen.clear()
        key = zlib.crc32(np.ascontiguousarray(frame.pixels).data)
        self._were_new.append(new := key not in self._seen)
        if new:
            if self._repeats and not moved and self.status == OK:
                self._patience = min(max(self._patience, _PAUSES * (frame.time - self._last_new)), _MOST_PATIENCE)
            self._seen.append(key)
            self._last_new = frame.time
        self._repeats, self._has_repeated = 0 if new else self._repeats + 1, self._has_repeated or not new
        return bool(moved)

    def _check_for_frozen(self) -> None:
        assert self._still
        settles = self._has_repeated and self._last_new - self._still.time <= _SETTLING
        if settles or self._repeats:
            certain = self._now - self._last_new >= self._patience - SLACK and self._repeats >= _FEWEST_REPEATS
            self._suspect(FROZEN, self._still.time if settles else self._last_new, certain)
        else:
            self.doubt = None

    def _suspect(self, status: str, since: float, certain: bool) -> None:
        if certain and status != self.status:
            self.status, self.since = status, max(since, self.since)
        self.doubt = since if self.status == OK else None


def _is_blank(pixels: np.ndarray) -> bool:
    grid = pixels[:: max(len(pixels) // 8, 1), :: max(pixels.shape[1] // 8, 1)]
    if np.ptp(grid) > 4 * _NOISE:  # Nearly every picture ends here.
        return False
    smooth = cv2.blur(pixels, (3, 3))
    low, high = int(smooth.min()), int(smooth.max())
    return high - low <= _NOISE and (high <= _DARK or low >= _BRIGHT or np.ptp(pixels, axis=(0, 1)).max() <= _FLAT)
