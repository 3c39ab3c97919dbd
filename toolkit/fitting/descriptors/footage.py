"""One clip, and the intermediate results that its descriptors share."""

from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import cv2
import numpy as np

if TYPE_CHECKING:
    from toolkit.fitting.descriptors.views import View

MOST_MOMENTS = 32
_GAP_SECONDS = 1 / 15
_DETAIL_SIDE, _COARSE_SIDE = 288, 160
_SMALLEST_WITH_CAMERA = 48
_STILL = np.eye(2, 3, dtype=np.float32)


class Moments(NamedTuple):
    """The numbers of the frames that are described, and of the frames `gap` seconds after them."""

    now: np.ndarray
    soon: np.ndarray
    gap: float


def frame_numbers(count: int, fps: float) -> np.ndarray:
    """Which frames to decode: all of a short clip, and close pairs from a long one, so that flow can be found."""
    if count <= 2 * MOST_MOMENTS:
        return np.arange(count)
    lag = min(max(round(_GAP_SECONDS * fps), 1), count // 4)
    starts = np.linspace(0, count - 1 - lag, MOST_MOMENTS).round().astype(int)
    return np.union1d(starts, starts + lag)


class Footage:
    """`frames` is uint8 RGB `[T, H, W, 3]`, and `times` gives their ascending times in seconds."""

    def __init__(self, frames: np.ndarray, times: np.ndarray) -> None:
        self.frames = frames
        self.times = np.asarray(times, float) if np.all(np.diff(times) > 0) else np.arange(len(frames)) / 25
        self.views: dict[str, View] = {}
        self._levels: list[np.ndarray] = []

    @cached_property
    def grey(self) -> np.ndarray:
        frames = self.frames
        count, height, width = frames.shape[:3]
        frames = cv2.cvtColor(frames.reshape(-1, width, 3), cv2.COLOR_RGB2GRAY).reshape(count, height, width)
        if (factor := _DETAIL_SIDE / min(height, width)) < 1:
            size = round(width * factor), round(height * factor)
            frames = np.stack([cv2.resize(frame, size, interpolation=cv2.INTER_AREA) for frame in frames])
        return frames

    def level(self, halvings: int) -> np.ndarray:
        """The grey frames, in which pixel `i` lies where pixel `i * 2 ** halvings` does at full size."""
        while len(self._levels) <= halvings:
            finer = self._levels[-1] if self._levels else None
            self._levels.append(self.grey if finer is None else np.stack([cv2.pyrDown(frame) for frame in finer]))
        return self._levels[halvings]

    @cached_property
    def coarse_halvings(self) -> int:
        return int(min(self.grey.shape[1:]) > _COARSE_SIDE)

    @property
    def coarse(self) -> np.ndarray:
        return self.level(self.coarse_halvings)

    @cached_property
    def moments(self) -> Moments:
        """Blank frames, from a fade or a sensor that dropped out, are passed over: they would look like motion."""
        ranges = np.ptp(self.coarse.reshape(len(self.coarse), -1), axis=1)
        shown = np.flatnonzero(ranges >= 0.1 * ranges.max())
        if len(shown) == 1:
            return Moments(shown, shown, _GAP_SECONDS)
        times = self.times[shown]
        step = float(np.percentile(np.diff(times), 20, method="lower"))
        gap = step * max(min(round(_GAP_SECONDS / step), (len(shown) - 1) // 4), 1)
        misses = np.abs(times - times[:, None] - gap)
        misses[np.tril_indices(len(times))] = np.inf
        starts = np.flatnonzero(misses.min(1) <= misses.min() + 0.3 * gap)
        starts = starts[np.linspace(0, len(starts) - 1, min(len(starts), MOST_MOMENTS)).round().astype(int)]
        return Moments(shown[starts], shown[misses[starts].argmin(1)], gap)

    @cached_property
    def cameras(self) -> np.ndarray:
        """For each moment, the affine map `[2, 3]` from a place in the background now to the same place soon."""
        now, soon, _ = self.moments
        cameras = np.stack([camera_between(self.coarse[a], self.coarse[b]) for a, b in zip(now, soon, strict=True)])
        cameras[:, :, 2] *= 2**self.coarse_halvings
        return cameras

    @cached_property
    def change(self) -> np.ndarray:
        """How much more than noise each coarse pixel changes in each moment, with the camera's motion cancelled."""
        now, soon, _ = self.moments
        scale = np.array([1, 1, 0.5**self.coarse_halvings], np.float32)
        planes = []
        for a, b, camera in zip(self.coarse[now], self.coarse[soon], self.cameras * scale, strict=True):
            planes.append(cv2.GaussianBlur(cv2.absdiff(a, aligned(b, camera, a)).astype(np.float32), (5, 5), 0))
        change = np.stack(planes)
        return np.maximum(change - np.float32(2 * np.median(change[:, ::3, ::3]) + 0.5), 0)

    @cached_property
    def clock(self) -> np.ndarray:
        """The share of the clip that each moment stands for. Time runs faster while much moves."""
        energy = self.change.sum((1, 2)) + 1e-6
        energy = np.minimum(energy, np.percentile(energy, 90))
        return (0.7 * energy / energy.sum() + 0.3 / len(energy)).astype(np.float32)

    def lively(self, count: int) -> np.ndarray:
        """`count` moments, evenly spread by the clock."""
        return np.searchsorted(np.cumsum(self.clock), (np.arange(count) + 0.5) / count).clip(0, len(self.clock) - 1)


def aligned(frame: np.ndarray, camera: np.ndarray, behind: np.ndarray) -> np.ndarray:
    """`frame` with the camera's motion undone. Where it shows nothing, `behind` shows through."""
    if np.array_equal(camera, _STILL):
        return frame
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    return cv2.warpAffine(frame, camera, frame.shape[::-1], behind.copy(), flags, cv2.BORDER_TRANSPARENT)


def camera_between(start: np.ndarray, end: np.ndarray) -> np.ndarray:
    """The pan, zoom and roll that most of the frame follows."""
    height, width = start.shape
    still = _mismatch(start, end)
    if min(height, width) < _SMALLEST_WITH_CAMERA or still < 0.4:
        return _STILL
    grid = np.meshgrid(np.linspace(0.08, 0.92, 8) * width, np.linspace(0.08, 0.92, 7) * height)
    points = np.stack(grid, -1).reshape(-1, 2).astype(np.float32)
    stop = cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 8, 0.03
    moved, found, _ = cv2.calcOpticalFlowPyrLK(start, end, points, None, winSize=(16, 16), maxLevel=2, criteria=stop)
    found = found.ravel() > 0
    if found.sum() < 8:
        return _STILL
    camera, _ = cv2.estimateAffinePartial2D(points[found], moved[found], ransacReprojThreshold=0.5, maxIters=100)
    if camera is None or not np.abs(camera - _STILL)[:, :2].max() < 0.3:
        return _STILL
    camera = camera.astype(np.float32)
    # On a plain background the points follow the subject, so a camera is believed only if most pixels agree with it.
    return camera if _mismatch(start, aligned(end, camera, end)) < 0.8 * still else _STILL


def _mismatch(first: np.ndarray, second: np.ndarray) -> float:
    """The mean difference, capped so that a small subject cannot outvote the background."""
    return cv2.mean(cv2.threshold(cv2.absdiff(first, second), 6, 6, cv2.THRESH_TRUNC)[1])[0]
