"""The samples of a split, and what a dataset must offer to give them."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, Protocol, runtime_checkable

import numpy as np

from toolkit.errors import DataError
from toolkit.loader.media.source import FrameSource
from toolkit.loader.sources.labels import are_names, in_class_order
from toolkit.loader.sources.left_out import LeftOut

Part = Literal["all", "held_out", "rest"]
Content = str | os.PathLike[str] | bytes | np.ndarray | FrameSource


class Unlabelled(DataError):
    """A folder or a table gives no classes."""


class NotFound(DataError):
    """None of a list's files is there."""


@runtime_checkable
class UsersDataset(Protocol):
    """The least that a class under `DATASETS` offers. It may add `path`, `origin` and `class_names`, as in `Reader`."""

    labels: Any
    """A class id or a class name for each sample."""

    def load(self, index: int) -> Content:
        """A path, the bytes of an image file, or uint8 RGB frames. Called from several threads at once."""


class Reader:
    """The base of the built-in datasets."""

    labels: Any
    class_names: list[str] | None = None
    label_offset = 0
    groups: Sequence[str] | None = None
    ranges: Sequence[tuple[float, float] | None] | None = None
    left_out: Sequence[LeftOut] = ()
    part: Part = "all"

    def load(self, index: int) -> Content:
        raise NotImplementedError

    def path(self, index: int) -> str:
        """The sample's name in results and errors."""
        return f"{type(self).__name__}[{index}]"

    def key(self, index: int) -> str:
        """Its path within the data, which stays the same when the data moves. Ranges of one recording share it."""
        return self.path(index)

    def origin(self, index: int) -> str:
        """Where its label is written."""
        return self.path(index)

    def require_files(self) -> None:
        """Raise a DataError if none of the samples is where the dataset says."""


class UsersReader(Reader):
    """Fills in what a user's dataset leaves out."""

    def __init__(self, dataset: UsersDataset, where: str) -> None:
        self.dataset, self.labels = dataset, as_list(dataset.labels)
        used = in_class_order([str(label) for label in self.labels]) if are_names(self.labels) else None
        names = getattr(dataset, "class_names", used)
        self.class_names = None if names is None else [str(name) for name in names]
        self.label_offset = getattr(dataset, "label_offset", 0)
        self._path = getattr(dataset, "path", lambda index: f"{type(dataset).__name__}[{index}]")
        self._origin = getattr(dataset, "origin", lambda index: f"{where}, sample {index}")

    def load(self, index: int) -> Content:
        return self.dataset.load(index)

    def path(self, index: int) -> str:
        return str(self._path(index))

    def origin(self, index: int) -> str:
        return str(self._origin(index))


@dataclass(frozen=True, eq=False)
class Samples:
    """For each sample: its source, its class id, and optionally its time range and its group.

    They are kept as columns, since a list may have millions. `rows` says which of the reader's samples these are.
    """

    reader: Reader
    rows: np.ndarray
    labels: np.ndarray
    class_names: list[str] | None
    left_out: Sequence[LeftOut] = ()

    def __len__(self) -> int:
        return len(self.rows)

    def path(self, index: int) -> str:
        return self.reader.path(int(self.rows[index]))

    def load(self, index: int) -> Content:
        return self.reader.load(int(self.rows[index]))

    def time_range(self, index: int) -> tuple[float, float] | None:
        """The start and end in seconds, if the sample is only a part of its source."""
        return None if self.reader.ranges is None else self.reader.ranges[self.rows[index]]

    @property
    def groups(self) -> np.ndarray | None:
        """The person, camera or recording that each sample comes from, where that is known."""
        return None if self.reader.groups is None else np.asarray(self.reader.groups)[self.rows]

    def take(self, indices: np.ndarray) -> "Samples":
        return replace(self, rows=self.rows[indices], labels=self.labels[indices], left_out=())


def as_list(labels: Any) -> list[Any]:
    return labels.ravel().tolist() if isinstance(labels, np.ndarray) else list(labels)
