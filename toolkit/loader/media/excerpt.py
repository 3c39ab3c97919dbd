"""A stretch of a source, as a source of its own."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from toolkit.errors import DataError
from toolkit.loader.media.source import FrameSource

SLACK = 1e-3  # Containers round times, often to the millisecond.


@dataclass
class Excerpt(FrameSource):
    """Consecutive frames of `whole`, numbered from 0. `fetch` reads them as `whole.read` does."""

    whole: FrameSource
    frames: range
    fetch: Callable[[list[int], float], Iterable[np.ndarray]]
    closes_whole: bool = False

    def __post_init__(self) -> None:
        self.path, self.size, self.fps = self.whole.path, self.whole.size, self.whole.fps

    def __len__(self) -> int:
        return len(self.frames)

    def read(self, indices: Iterable[int], shrink: float = 1.0) -> Sequence[np.ndarray]:
        return list(self.fetch([self.frames[index] for index in indices], shrink))

    def worthwhile_shrink(self, shrink: float, exact: bool) -> float:
        return self.whole.worthwhile_shrink(shrink, exact)

    def close(self) -> None:
        if self.closes_whole:
            self.whole.close()


def frames_between(times: np.ndarray, start: float, end: float) -> range:
    """If no frame begins in that time, an earlier one is still showing."""
    first, stop = (int(number) for number in np.searchsorted(times, [start - SLACK, end - SLACK]))
    return range(min(first, max(stop, 1) - 1), max(stop, 1))


def between(whole: FrameSource, start: float, end: float) -> Excerpt:
    """Closing the excerpt closes `whole`."""
    if start > (length := whole.times[-1] + 1 / whole.fps) - SLACK:
        whole.close()
        raise DataError(f"{whole.path}: the range starts at {start:g} s, and the video ends at {length:g} s.")
    return Excerpt(whole, frames_between(whole.times, start, end), whole.read, closes_whole=True)
