"""PaddleVideo's two ways to keep a whole set of skeletons in one file."""

import os
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from pydantic import Field, NonNegativeInt

from toolkit.errors import DataError, suggest
from toolkit.loader.media.array_files import DATA_SET_OPCODES, annotation_name, annotations_in, read_array_file
from toolkit.loader.media.record import numbers
from toolkit.loader.media.skeleton import SkeletonSource
from toolkit.loader.sources.left_out import LeftOut
from toolkit.loader.sources.samples import Reader
from toolkit.registry import DATASETS


@DATASETS.register()
class SkeletonDataset(Reader):
    """A mapped `.npy` file of `[samples, coordinates, frames, joints, people]`.

    `label_path` is a `.npy` file of class ids, or a pickle of names and ids. A test set may lack it.
    """

    def __init__(self, file_path: Path, label_path: Path | None = None, label_offset: NonNegativeInt = 0) -> None:
        self.file, self.label_offset = os.path.expanduser(file_path), label_offset
        self._data = numbers(read_array_file(self.file), self.file, "a set of skeletons")
        if self._data.ndim != 5 or not self._data.size:
            raise DataError(
                f"{self.file}: the array has the shape {list(self._data.shape)}, and must be "
                "[samples, coordinates, frames, joints, people]."
            )
        self.label_file = os.path.expanduser(label_path) if label_path else None
        self._names: list[str] = []
        self.labels = self._read_labels(self.label_file) if self.label_file else [label_offset] * len(self._data)

    def load(self, index: int) -> SkeletonSource:
        return SkeletonSource(self._data[index], self.path(index), coordinates_first=True)

    def path(self, index: int) -> str:
        return f"{self.file}[{index}]" + (f" ({self._names[index]})" if self._names else "")

    def origin(self, index: int) -> str:
        return f"{self.label_file}, sample {index}"

    def _read_labels(self, file: str) -> list[Any]:
        labels = read_array_file(file, DATA_SET_OPCODES)
        if isinstance(labels, list) and len(labels) == 2 and isinstance(labels[0], list | np.ndarray):
            names, labels = labels
            self._names = [str(name) for name in names if isinstance(name, str)]
        labels = numbers(labels, file, "the labels")
        if labels.size != len(self._data):
            raise DataError(f"{file} has {labels.size} labels for the {len(self._data)} samples of {self.file}.")
        self._names = self._names if len(self._names) == labels.size else []
        return list(labels.ravel().tolist())


@DATASETS.register()
class UCF101SkeletonDataset(Reader):
    """A pickle of pose annotations, and of the names in each `split`. An epoch sees each `repeat_times` times."""

    def __init__(
        self,
        file_path: Path,
        split: str | None = None,
        repeat_times: Annotated[int, Field(gt=0, le=1000)] = 1,
        test_mode: bool = False,
        label_offset: NonNegativeInt = 0,
    ) -> None:
        self.file, self.label_offset = os.path.expanduser(file_path), label_offset
        content = read_array_file(self.file, DATA_SET_OPCODES)
        if not (annotations := annotations_in(content)):
            raise DataError(f"{self.file}: it holds no list of pose annotations.")
        if split:
            annotations = self._of_split(
                annotations, content.get("split") if isinstance(content, dict) else None, split
            )
        self._annotations = annotations * (1 if test_mode else repeat_times)
        self.labels = [annotation.get("label") for annotation in self._annotations]
        for index, label in enumerate(self.labels):
            if not isinstance(label, int | float):
                raise DataError(f"{self.path(index)}: its label must be one class id.")

    def load(self, index: int) -> SkeletonSource:
        return SkeletonSource.of(self._annotations[index], self.path(index))

    def path(self, index: int) -> str:
        return f"{self.file}[{annotation_name(self._annotations[index]) or index}]"

    def _of_split(self, annotations: list[dict[str, Any]], splits: Any, split: str) -> list[dict[str, Any]]:
        splits = splits if isinstance(splits, dict) else {}
        if not isinstance(listed := splits.get(split), list | np.ndarray):
            raise DataError(f"{self.file} has no split '{split}'. {suggest(split, map(str, splits))}")
        names = {str(name) for name in listed if isinstance(name, str | int)}
        found = set(map(annotation_name, annotations))
        self.left_out = [LeftOut(f"{self.file}[{name}]", "without an annotation") for name in sorted(names - found)]
        return [annotation for annotation in annotations if annotation_name(annotation) in names]
