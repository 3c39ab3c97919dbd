"""A sample on its way through a pipeline."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from toolkit.errors import DataError
from toolkit.loader.pipeline.inputs import ClipShape, Pixels
from toolkit.loader.pipeline.render import render
from toolkit.loader.pipeline.view import Filter, View, Window

if TYPE_CHECKING:
    from toolkit.loader.media.source import FrameSource


@dataclass
class Stretch:
    """The frames that a sampler may pick from: `count` of them, from `first`.

    A decoder that cuts the stretch also gives its exact `length`, which is fractional at most frame rates.
    """

    first: int
    count: int
    length: float | None = None
    overruns: bool = False
    """Whether `length` goes on past the source's end, where the last frame stands for the missing ones."""


@dataclass
class Rendered:
    """Pixels `[V, T, H, W, 3]` that an op forced into being, as the frames that later views refer to."""

    pixels: np.ndarray

    @property
    def size(self) -> tuple[int, int]:
        return self.pixels.shape[3], self.pixels.shape[2]

    def read(self, indices: Sequence[int], shrink: float = 1.0) -> Sequence[np.ndarray]:
        return [self.pixels[divmod(index, self.pixels.shape[1])] for index in indices]

    def worthwhile_shrink(self, shrink: float, exact: bool) -> float:
        return 1.0

    def views(self) -> list[View]:
        count, length = self.pixels.shape[:2]
        return [View.whole(tuple(range(view * length, (view + 1) * length)), *self.size) for view in range(count)]


@dataclass
class Poses:
    """`points` `[people, clips, frames, joints, 2]` in a picture of `width` x `height`, each with a score."""

    points: np.ndarray
    scores: np.ndarray
    width: int
    height: int

    def crop(self, width: int, height: int, corner: tuple[int, int] | None = None) -> None:
        """The default is the middle."""
        self.points = self.points - (corner or ((self.width - width) // 2, (self.height - height) // 2))
        self.width, self.height = width, height


@dataclass
class Draft:
    """The views of one sample so far. Ops edit them, and pixels are made only when something asks for them."""

    source: FrameSource
    rng: np.random.Generator
    layout: Pixels
    shape: ClipShape | None = None
    zoom: float = 1.0
    """Multigrid's crop over the pipeline's own."""
    temporal_views: int = 1
    spatial_views: int = 1
    exact: bool = True
    label: int | None = None
    results: dict[str, Any] = field(default_factory=dict)
    """What users' ops have left for each other."""
    arrays: dict[str, np.ndarray] = field(default_factory=dict)
    """The values of `Outline.arrays`, each with a leading axis of views."""
    poses: Poses | None = None
    stretch: Stretch = field(init=False)
    views: list[View] = field(init=False, default_factory=list)
    _rendered: Rendered | None = field(init=False, default=None)

    def __post_init__(self) -> None:
        self.stretch = Stretch(0, len(self.source))

    @property
    def size(self) -> tuple[int, int]:
        """The width and height that every view has now."""
        window = self.current_views()[0].window
        return window.width, window.height

    def between(self, low: int, high: int) -> int:
        """A random integer from `low` to `high`, both included."""
        return int(self.rng.integers(low, high + 1))

    def pick(self, clips: np.ndarray) -> None:
        """Start a view for each row of `clips`, which holds frame numbers within the stretch."""
        clips = clips[:, self._kept_frames(clips.shape[1])] + self.stretch.first
        self.views = [View.whole(tuple(frames), *self.source.size) for frames in clips.tolist()]
        self._rendered = None

    def resize(self, width: int, height: int, filter: Filter) -> None:
        self.views = [view.resized(width, height, filter) for view in self.current_views()]

    def flip(self) -> None:
        self.views = [view.flipped() for view in self.current_views()]

    def room_for(self, width: int, height: int) -> tuple[int, int]:
        """How far a crop of this size can move across and down."""
        own_width, own_height = self.size
        if width > own_width or height > own_height:
            raise DataError(
                f"cannot cut {width} x {height} pixels from a frame of {own_width} x {own_height}. "
                "Put a Scale before it, or crop less."
            )
        return own_width - width, own_height - height

    def crop(self, window: Window) -> None:
        self.views = [view.cropped(window) for view in self.current_views()]

    def fan_out(self, windows: Iterable[Window], with_mirrors: bool = False) -> None:
        """Replace each view by one for every window, in the order of PaddleVideo's items."""
        by_window = []
        for window in windows:
            by_window.append([view.cropped(window) for view in self.current_views()])
            if with_mirrors:
                by_window.append([view.flipped() for view in by_window[-1]])
        groups = zip(*by_window, strict=True) if self.layout.stacks_views else by_window
        self.views = [view for group in groups for view in group]

    def pixels(self) -> np.ndarray:
        """The views' pixels `[V, T, H, W, 3]`, which the caller may edit in place."""
        views, rendered = self.current_views(), self._rendered
        if rendered is None:
            return render(self.source, views, exact=self.exact)
        if views == rendered.views():
            return rendered.pixels
        return render(rendered, views, exact=self.exact, dtype=rendered.pixels.dtype.type)

    def adopt(self, pixels: np.ndarray) -> None:
        """Go on from these pixels `[V, T, H, W, 3]`."""
        if not self.views:
            pixels = np.ascontiguousarray(pixels[:, self._kept_frames(pixels.shape[1])])
        self._rendered = Rendered(pixels)
        self.views = self._rendered.views()

    def current_views(self) -> list[View]:
        """The views so far. Without a sampler the source is an image, or its middle frame is read as one."""
        if not self.views:
            self.pick(np.array([[self.stretch.count // 2]]))
        return self.views

    def _kept_frames(self, count: int) -> np.ndarray:
        """Multigrid thins what the sampler picked, so a clip spans the same time at a longer stride."""
        if self.shape is None or self.shape.frames == count:
            return np.arange(count)
        phase = self.between(0, count - 1)
        return (np.arange(self.shape.frames) * count + phase) // self.shape.frames
