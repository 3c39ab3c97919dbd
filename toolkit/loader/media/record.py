"""A sample that is numbers over time, and not pictures."""

from abc import abstractmethod
from collections.abc import Iterable, Sequence
from numbers import Real
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from toolkit.errors import DataError
from toolkit.loader.media.checks import check_indices
from toolkit.loader.media.excerpt import Excerpt
from toolkit.loader.media.source import ASSUMED_FPS, FrameSource

if TYPE_CHECKING:
    from typing_extensions import Self

_MOST_BYTES_LISTED = 2**27


class Record(FrameSource):
    """Ops take its numbers. Its frames are drawings, for reports and previews, and never reach a model."""

    kind: ClassVar[str]
    """What messages call it."""
    size, fps = (192, 192), ASSUMED_FPS

    @classmethod
    @abstractmethod
    def of(cls, value: Any, path: str) -> "Self":
        """From what a file holds, or a caller gives."""

    @abstractmethod
    def arrays(self) -> list[np.ndarray]:
        """All of its numbers."""

    @abstractmethod
    def cut(self, frames: range) -> "Self": ...

    @abstractmethod
    def draw(self, frame: int) -> np.ndarray:
        """A uint8 RGB picture of `size`."""

    def read(self, indices: Iterable[int], shrink: float = 1.0) -> Sequence[np.ndarray]:
        return [self.draw(frame) for frame in check_indices(self.path, indices, len(self))]


def uncut(source: FrameSource) -> FrameSource:
    """A stretch of a record is a record, since ops want its numbers."""
    if isinstance(source, Excerpt) and isinstance(whole := uncut(source.whole), Record):
        return whole.cut(source.frames)
    return source


def as_kind(source: FrameSource, reads: type[Record] | None) -> FrameSource:
    """The source, if it is what a model `reads`. None stands for pictures."""
    source = uncut(source)
    given = source.kind if isinstance(source, Record) else "pictures"
    if given != (wanted := reads.kind if reads else "pictures"):
        raise DataError(f"{source.path}: it holds {given}, and the model takes {wanted}.")
    return source


def numbers(value: Any, path: str, what: str) -> np.ndarray:
    """Also from a flat list. Its size is checked first, since a small pickle can repeat one array endlessly."""
    flat = isinstance(value, list | tuple) and all(isinstance(item, Real | np.ndarray) for item in value)
    if flat and sum(np.asarray(item).nbytes for item in value) > _MOST_BYTES_LISTED:
        raise DataError(f"{path}: {what} is a list of over {_MOST_BYTES_LISTED >> 20} MiB. Give one array.")
    if isinstance(value, Real) or (flat and len({np.shape(item) for item in value}) <= 1):
        value = np.array(value)
    if not isinstance(value, np.ndarray) or value.dtype.kind not in "fiu":
        found = f"of type {value.dtype}" if isinstance(value, np.ndarray) else f"a {type(value).__name__}"
        raise DataError(f"{path}: {what} must be an array of numbers, and is {'missing' if value is None else found}.")
    return value
