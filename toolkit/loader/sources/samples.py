"""The samples of a split, and what a dataset must offer to give them."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple, Protocol, runtime_checkable

import numpy as np
from numpy.typing import ArrayLike

from toolkit.errors import DataError
from toolkit.loader.media.source import FrameSource
from toolkit.loader.sources.labels import are_names, in_class_order, parts
from toolkit.loader.sources.left_out import LeftOut
from toolkit.loader.sources.timelines import Timeline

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
    """A class id or a class name for each sample. For several labels, a list of them, or a 0/1 array's row."""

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
    joins_labels = False
    """Whether a label may be several with `;` between them, or be empty for none."""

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

    def digest(self, index: int) -> str | None:
        """That of its content, where it is known without reading it."""
        return None

    def fingerprint(self, index: int) -> str | None:
        """The same for the shorter fingerprint that models store."""
        return None

    def is_gone(self, index: int) -> bool:
        """Whether only its descriptors are left, as of the old samples in an update."""
        return False

    def labels_of(self, label: Any) -> list[Any]:
        return parts(label) if self.joins_labels else [label]

    def single_labels(self) -> list[Any]:
        """Every use of a class."""
        return [each for label in self.labels for each in self.labels_of(label)]

    def require_files(self) -> None:
        """Raise a DataError if none of the samples is where the dataset says."""


class UsersReader(Reader):
    """Fills in what a user's dataset leaves out."""

    def __init__(self, dataset: UsersDataset, where: str, several: bool = False) -> None:
        self.dataset, self.joins_labels = dataset, several
        self.labels = [_joined(own) for own in dataset.labels] if several else as_list(dataset.labels)
        used = in_class_order(list(map(str, singles))) if are_names(singles := self.single_labels()) else None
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


class Recordings(NamedTuple):
    timelines: list[Timeline]
    rows: np.ndarray
    """For each, one of the reader's rows that names it."""


@dataclass(frozen=True, eq=False)
class Samples:
    """For each sample: its source, its class id, and optionally its time range and its group.

    They are kept as columns, since a list may have millions. `rows` says which of the reader's samples these are.
    With several labels, `labels` is a 0/1 array [samples, classes]. Where there are `timelines()`, `timeline_ids` has
    each sample's place among them, and `ranges` its start and end.
    """

    reader: Reader
    rows: np.ndarray
    labels: np.ndarray
    class_names: list[str] | None
    left_out: Sequence[LeftOut] = ()
    recordings: Recordings | None = None
    timeline_ids: np.ndarray | None = None
    ranges: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.rows)

    def path(self, index: int) -> str:
        return self.reader.path(int(self.rows[index]))

    def load(self, index: int) -> Content:
        return self.reader.load(int(self.rows[index]))

    def is_gone(self, index: int) -> bool:
        return self.reader.is_gone(int(self.rows[index]))

    def present(self) -> np.ndarray:
        """The samples that are not gone."""
        return np.flatnonzero([not self.reader.is_gone(row) for row in self.rows.tolist()])

    def time_range(self, index: int) -> tuple[float, float] | None:
        """The start and end in seconds, if the sample is only a part of its source."""
        if self.ranges is not None:
            return float(self.ranges[index, 0]), float(self.ranges[index, 1])
        return None if self.reader.ranges is None else self.reader.ranges[self.rows[index]]

    @property
    def multi_label(self) -> bool:
        return self.labels.ndim == 2

    def classes_of(self, index: int) -> list[int]:
        return np.flatnonzero(self.labels[index]).tolist() if self.multi_label else [int(self.labels[index])]

    def timelines(self) -> list[Timeline] | None:
        """Every recording of the split, if its data has time ranges. `take` and `cut` leave this list as it is."""
        return self.recordings.timelines if self.recordings else None

    def cut(self, timeline_ids: ArrayLike, ranges: ArrayLike, labels: ArrayLike) -> "Samples":
        """Other stretches of the same recordings: for each, its timeline, its start and end, and its label."""
        assert self.recordings, "only samples with timelines can be cut"
        ids = np.asarray(timeline_ids, np.int64)
        return replace(
            self,
            rows=self.recordings.rows[ids],
            labels=np.asarray(labels, self.labels.dtype).reshape(len(ids), *self.labels.shape[1:]),
            left_out=(),
            timeline_ids=ids,
            ranges=np.asarray(ranges, np.float64).reshape(len(ids), 2),
        )

    @property
    def groups(self) -> np.ndarray | None:
        """The person, camera or recording that each sample comes from, where that is known."""
        return None if self.reader.groups is None else np.asarray(self.reader.groups)[self.rows]

    def take(self, indices: np.ndarray) -> "Samples":
        if self.timeline_ids is not None and self.ranges is not None:
            return self.cut(self.timeline_ids[indices], self.ranges[indices], self.labels[indices])
        return replace(self, rows=self.rows[indices], labels=self.labels[indices], left_out=())


def _joined(labels: Any) -> str:
    if isinstance(labels, np.ndarray):
        labels = np.flatnonzero(labels).tolist()
    return ";".join(map(str, labels)) if isinstance(labels, list | tuple | set) else str(labels)


def as_list(labels: Any) -> list[Any]:
    return labels.ravel().tolist() if isinstance(labels, np.ndarray) else list(labels)
