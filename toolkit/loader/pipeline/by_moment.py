"""What a pipeline op offers if it describes a recording moment by moment, so that windows share the work."""

from collections.abc import Callable, Iterable, Iterator
from typing import Protocol, runtime_checkable

import numpy as np

from toolkit.loader.media.stream import Frame
from toolkit.loader.pipeline.inputs import Arrays

See = Callable[[np.ndarray], np.ndarray]
"""Runs the model's frozen networks: from rows of `MomentOp.pictures` to rows of their features."""


@runtime_checkable
class MomentOp(Protocol):
    """A moment lasts `step` seconds. Its row is pooled from the moments round it, and tells its class."""

    step: float
    rate: float
    """The frames a second that it looks at."""

    @property
    def lag(self) -> float:
        """The seconds after a moment that its row depends on."""

    @property
    def pictures(self) -> Arrays:
        """What the frozen networks are shown of one moment. Without networks it has no arrays."""

    @property
    def row(self) -> Arrays:
        """What the rest of the model takes."""

    def frame_size(self, size: tuple[int, int]) -> tuple[int, int]:
        """The width and height at which it wants the frames of a source of this size."""

    def follow(self, frames: Iterable[Frame], see: See) -> Iterator[tuple[float, np.ndarray]]:
        """The start and the row of each moment that has a frame, in order and in bounded memory.

        Over a gap in the frames, the last moment before it stands for those that are missing.
        """

    def rows(self, views: np.ndarray, see: See) -> np.ndarray:
        """The row of each view that `apply` made, which still holds pictures."""
