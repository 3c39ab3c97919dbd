"""The base of the built-in ops, and what is known of a clip before any sample is read."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field, fields
from typing import Annotated, ClassVar, Literal

import numpy as np
from pydantic import Field

from toolkit.loader.media.record import Record
from toolkit.loader.pipeline.draft import Draft
from toolkit.loader.pipeline.inputs import Arrays, Pixels, WholeArray

Probability = Annotated[float, Field(ge=0, le=1)]
Share = Annotated[float, Field(gt=0, le=1)]
MOST_FRAMES = 4096
Side = Annotated[int, Field(gt=0, le=8192)]
Size = Side | tuple[Side, Side]
FrameCount = Annotated[int, Field(gt=0, le=MOST_FRAMES)]

Container = Literal["images", "arrays", "array", "tensor"]


def width_and_height(size: int | tuple[int, int]) -> tuple[int, int]:
    return (size, size) if isinstance(size, int) else (size[0], size[1])


def require_ascending(name: str, bounds: tuple[float, float]) -> None:
    if bounds[0] > bounds[1]:
        raise ValueError(f"{name} runs from {bounds[0]} down to {bounds[1]}; put the smaller first.")


@dataclass
class Outline:
    """What holds for every sample at one point of a pipeline."""

    frames: int = 1
    sampled: bool = False
    size: tuple[int, int] | None = None
    """Width and height, if they do not depend on the sample."""
    short_side: int | None = None
    """The least that the short side can be, if an op has set it."""
    layout: Pixels = field(default_factory=lambda: Pixels(axes="thwc"))
    """The normalising and the order of axes that PaddleVideo would have applied by now."""
    arrays: Arrays | WholeArray | None = None
    """Set by an op that gives the model plain arrays in place of pixels."""
    example: Callable[[int], Record] | None = None
    """Set by an op that reads a `Record` in place of pictures. From a seed, it makes up one that the op can read."""
    gflops: float = 0.0
    """What the networks that take those arrays compute for one sample, if the op knows it."""
    arranged: bool = False
    """Whether an op has chosen the order of axes."""
    container: Container = "images"
    """What PaddleVideo would hold in `results["imgs"]`."""
    floats: bool = False
    backend: str | None = None
    useful_side: int | None = None
    """The longest short side of a source that adds detail."""
    source_share: float | None = 1.0
    """The least share of the source's short side that a view spans; None once `useful_side` is settled."""

    def scale_to(self, shortest: int, longest: int, size: tuple[int, int] | None = None) -> None:
        """Record a resize to a short side within these bounds."""
        if self.source_share is not None:
            self.useful_side = math.ceil(longest / self.source_share)
        self.source_share = None
        self.short_side, self.size = shortest, size

    def cut_share(self, share: float) -> None:
        """Record a crop to at least this share of the short side."""
        if self.source_share is not None:
            self.source_share *= share
        self.short_side = self.size = None

    def cut_to(self, width: int, height: int) -> None:
        """Record a crop to a size, and refuse one that cannot fit."""
        if self.size is not None and (width > self.size[0] or height > self.size[1]):
            raise ValueError(_too_large(width, height, f"{self.size[0]} x {self.size[1]}"))
        if self.short_side is not None and min(width, height) > self.short_side:
            raise ValueError(_too_large(width, height, f"{self.short_side} on their short side"))
        self.source_share = None
        self.size = width, height
        self.short_side = min(width, height)


def _too_large(width: int, height: int, room: str) -> str:
    return (
        f"cannot cut {width} x {height} pixels from frames that the ops before it leave at {room}. "
        "Scale to a larger size, or crop less."
    )


@dataclass
class Op(ABC):
    """A built-in step. Its fields are its arguments in a config."""

    stands_alone: ClassVar[bool] = False
    """Whether it reads the source by itself, so that any other op would have no effect."""
    works_on: ClassVar[str] = "pictures"
    """The built-in ops of a pipeline must agree on it."""

    def outline(self, outline: Outline) -> None:  # noqa: B027  (many ops change nothing that is known in advance)
        """Record what the op makes true of every sample, or raise a ValueError if it cannot stand here."""

    @abstractmethod
    def apply(self, draft: Draft) -> None:
        """Edit one sample."""

    @property
    def name(self) -> str:
        return type(self).__name__

    def describe(self) -> str:
        given = [each.name for each in fields(self) if getattr(self, each.name) != each.default]
        return f"{self.name}({', '.join(f'{name}={getattr(self, name)}' for name in given)})"


class GeometryOp(Op):
    """An op that changes the size of views."""


class PixelOp(Op):
    """An op that edits real pixels with probability `p`. One draw serves all frames, so a clip does not flicker."""

    p: float

    def apply(self, draft: Draft) -> None:
        if draft.rng.random() < self.p:
            pixels = draft.pixels()
            frames = self.edit(pixels.reshape(-1, *pixels.shape[2:]), draft)
            draft.adopt(frames.reshape(pixels.shape).astype(pixels.dtype, copy=False))

    @abstractmethod
    def edit(self, frames: np.ndarray, draft: Draft) -> np.ndarray:
        """The frames `[T, H, W, 3]` after the op, which may write in place."""
