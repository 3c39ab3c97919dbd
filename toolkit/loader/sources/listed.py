"""Datasets that a list file describes, with PaddleVideo's arguments."""

import os
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any

from pydantic import NonNegativeInt, PositiveInt

from toolkit.errors import DataError
from toolkit.loader.media.source import FrameFolderSource, ImageSource
from toolkit.loader.sources.labels import are_names, in_class_order
from toolkit.loader.sources.lists import Listing, find_base, list_rows, possible_bases, read_list
from toolkit.loader.sources.samples import Content, Reader
from toolkit.registry import DATASETS

_ROWS_THAT_TELL = 1000


class ListedFiles(Reader):
    """`num_retries` is accepted and unused: PaddleVideo retries with another sample, which we never do."""

    counted = False

    def __init__(
        self,
        file_path: Path,
        data_prefix: str | Path | None = None,
        suffix: str | None = "",
        label_offset: NonNegativeInt = 0,
        num_retries: int | None = None,
    ) -> None:
        self.file = Path(os.path.expanduser(file_path))
        self.data_prefix = os.fspath(data_prefix or "")
        self.suffix = suffix or ""
        self.label_offset = label_offset

    @property
    def labels(self) -> list[str]:
        return self._listing.labels

    @cached_property
    def class_names(self) -> list[str] | None:  # type: ignore[override]
        """The names that the list uses as labels. A list of ids is not read to its end for this."""
        first = [label for _, _, label in islice(list_rows(self.file, self.counted, self._exists), _ROWS_THAT_TELL)]
        return in_class_order(self.labels) if are_names(first) else None

    def origin(self, index: int) -> str:
        return f"{self.file}, line {self._listing.lines[index]}"

    def path(self, index: int) -> str:
        return os.path.join(self._base[0], self._listing.paths[index])

    def require_files(self) -> None:
        if not self._base[1]:
            places = f"data_prefix ({self.data_prefix}), " if self.data_prefix else ""
            raise DataError(
                f"{self.origin(0)}: {self._listing.paths[0]} was not found, nor any other path that was tried, under "
                f"{places}the working folder or the list's folder. Set data_prefix to the folder that holds them."
            )

    def _with_suffix(self, path: str) -> str:
        return path if path.lower().endswith(self.suffix.lower()) else path + self.suffix

    def _exists(self, path: str) -> bool:
        bases = possible_bases(self.file, self.data_prefix)
        return any(os.path.exists(os.path.join(base, self._with_suffix(path))) for base in bases)

    @cached_property
    def _listing(self) -> Listing:
        listing = read_list(self.file, counted=self.counted, exists=self._exists)
        if self.suffix:
            for index, path in enumerate(listing.paths):
                listing.paths[index] = self._with_suffix(path)
        return listing

    @cached_property
    def _base(self) -> tuple[str, bool]:
        return find_base(self.file, self.data_prefix, self._listing.paths)


@DATASETS.register()
class VideoDataset(ListedFiles):
    def load(self, index: int) -> Content:
        return self.path(index)


@DATASETS.register()
class SFVideoDataset(VideoDataset):
    """SlowFast's dataset. Its test views are an axis of one item, not separate items."""

    def __init__(
        self,
        file_path: Path,
        num_ensemble_views: PositiveInt = 1,
        num_spatial_crops: PositiveInt = 1,
        **kwargs: Any,
    ) -> None:
        super().__init__(file_path, **kwargs)


@DATASETS.register()
class ImageDataset(ListedFiles):
    def load(self, index: int) -> Content:
        return ImageSource(self.path(index))


@DATASETS.register()
class FrameDataset(ListedFiles):
    """`suffix` is the pattern of the frames' names. The folder decides how many there are, not the list."""

    counted = True

    def __init__(self, file_path: Path, suffix: str | None = None, **kwargs: Any) -> None:
        super().__init__(file_path, **kwargs)
        self.pattern = suffix or None

    def load(self, index: int) -> Content:
        return FrameFolderSource(self.path(index), self.pattern)
