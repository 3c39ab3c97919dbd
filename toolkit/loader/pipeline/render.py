"""Make the pixels of a list of views. Each frame is decoded once, and scaled once for all views that agree."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Protocol

import cv2
import numpy as np

from toolkit.loader.pipeline.resample import resample_exact, resample_fast
from toolkit.loader.pipeline.view import Resampling, View, Window

# Thirty views of a 4K video would otherwise hold gigabytes of decoded frames at once.
_MOST_BYTES_DECODED = 256 * 2**20

_Use = tuple[View, np.ndarray]


class Frames(Protocol):
    """The part of a FrameSource that rendering needs."""

    @property
    def size(self) -> tuple[int, int]: ...

    def read(self, indices: Sequence[int], shrink: float = 1.0) -> Sequence[np.ndarray]: ...

    def worthwhile_shrink(self, shrink: float, exact: bool) -> float: ...


def render(frames: Frames, views: Sequence[View], *, exact: bool, dtype: type = np.uint8) -> np.ndarray:
    """The pixels `[V, T, H, W, 3]` of views that share a size and a length."""
    first = views[0]
    pixels: np.ndarray = np.empty((len(views), len(first.frames), first.window.height, first.window.width, 3), dtype)
    uses: dict[int, list[_Use]] = defaultdict(list)
    for view, clip in zip(views, pixels, strict=True):
        for index, slot in zip(view.frames, clip, strict=True):
            uses[index].append((view, slot))
    size = frames.size
    fill = _fill_exact if exact else _fill_fast
    for index, frame in _decoded(frames, sorted(uses), frames.worthwhile_shrink(least_shrink(views), exact)):
        fill(frame, frame.shape[1] / size[0], frame.shape[0] / size[1], uses[index])
    return pixels


def least_shrink(views: Sequence[View]) -> float:
    scalings = {view.resampling for view in views}
    return max(min(min(each.box.width / each.width, each.box.height / each.height) for each in scalings), 1.0)


def _decoded(frames: Frames, indices: list[int], shrink: float) -> Iterator[tuple[int, np.ndarray]]:
    width, height = frames.size
    step = max(_MOST_BYTES_DECODED // (width * height * 3), 1)
    for start in range(0, len(indices), step):
        run = indices[start : start + step]
        yield from zip(run, frames.read(run, shrink), strict=True)


def _fill_fast(frame: np.ndarray, across: float, down: float, uses: list[_Use]) -> None:
    for view, slot in uses:
        resample_fast(frame, view.box.scaled(across, down), view.resampling.filter.antialiased, slot)
        if view.mirrored:
            cv2.flip(slot, 1, dst=slot)


def _fill_exact(frame: np.ndarray, across: float, down: float, uses: list[_Use]) -> None:
    sharers: dict[Resampling, list[_Use]] = defaultdict(list)
    for view, slot in uses:
        sharers[view.resampling].append((view, slot))
    for resampling, group in sharers.items():
        span = _union([view.window for view, _ in group])
        scaled = resample_exact(frame, resampling._replace(box=resampling.box.scaled(across, down)), span)
        for view, slot in group:
            window = view.window._replace(left=view.window.left - span.left, top=view.window.top - span.top)
            if view.mirrored:
                cv2.flip(scaled[window.slices], 1, dst=slot)
            else:
                slot[...] = scaled[window.slices]


def _union(windows: list[Window]) -> Window:
    left, top = min(each.left for each in windows), min(each.top for each in windows)
    right, bottom = max(each.left + each.width for each in windows), max(each.top + each.height for each in windows)
    return Window(left, top, right - left, bottom - top)
