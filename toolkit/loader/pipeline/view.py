"""The geometry of one view: which part of a frame it shows, at what size. No pixel is touched here."""

from __future__ import annotations

from typing import NamedTuple


class Box(NamedTuple):
    """A rectangle whose edges may fall inside pixels."""

    left: float
    top: float
    width: float
    height: float

    def scaled(self, across: float, down: float) -> Box:
        return Box(self.left * across, self.top * down, self.width * across, self.height * down)


class Window(NamedTuple):
    """A rectangle of whole pixels."""

    left: int
    top: int
    width: int
    height: int

    @property
    def slices(self) -> tuple[slice, slice]:
        return slice(self.top, self.top + self.height), slice(self.left, self.left + self.width)


class Filter(NamedTuple):
    """Pillow's filters widen when they shrink a picture; OpenCV's and Paddle's do not."""

    antialiased: bool = False
    cubic: bool = False
    as_torchvision: bool = False
    """Pillow's filter with the rounding of torchvision, which transformers resizes with."""

    def merged(self, other: Filter) -> Filter:
        """The filter that stands in for two resamplings in a row."""
        return Filter(*(own or others for own, others in zip(self, other, strict=True)))


class Resampling(NamedTuple):
    """A box of the source frame, scaled to a size."""

    box: Box
    width: int
    height: int
    filter: Filter

    def source_of(self, window: Window) -> Box:
        """The part of the source frame that a window of the scaled picture shows."""
        part = Box(*window).scaled(self.box.width / self.width, self.box.height / self.height)
        return Box(self.box.left + part.left, self.box.top + part.top, part.width, part.height)


class View(NamedTuple):
    """Frames that are resampled, cut to a window and perhaps mirrored. Any chain of geometry ops folds into this."""

    frames: tuple[int, ...]
    resampling: Resampling
    window: Window
    mirrored: bool = False

    @classmethod
    def whole(cls, frames: tuple[int, ...], width: int, height: int) -> View:
        return cls(frames, Resampling(Box(0, 0, width, height), width, height, Filter()), Window(0, 0, width, height))

    @property
    def box(self) -> Box:
        """The part of the source frame that the view shows."""
        return self.resampling.source_of(self.window)

    def resized(self, width: int, height: int, filter: Filter) -> View:
        if (width, height) == (self.window.width, self.window.height):
            return self
        resampling = Resampling(self.box, width, height, self.resampling.filter.merged(filter))
        return View(self.frames, resampling, Window(0, 0, width, height), self.mirrored)

    def cropped(self, crop: Window) -> View:
        left = self.window.width - crop.left - crop.width if self.mirrored else crop.left
        window = Window(self.window.left + left, self.window.top + crop.top, crop.width, crop.height)
        return View(self.frames, self.resampling, window, self.mirrored)

    def flipped(self) -> View:
        return View(self.frames, self.resampling, self.window, not self.mirrored)
