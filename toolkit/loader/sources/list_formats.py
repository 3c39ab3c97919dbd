"""The datasets that read a list or a table, with PaddleVideo's arguments."""

from functools import cached_property
from pathlib import Path
from typing import Any

from pydantic import PositiveInt

from toolkit.errors import DataError
from toolkit.loader.media.source import FrameFolderSource
from toolkit.loader.sources.labels import are_names, as_number, in_class_order, parts
from toolkit.loader.sources.listed import ListedFiles
from toolkit.loader.sources.samples import Content, Part
from toolkit.registry import DATASETS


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
class ImageDataset(VideoDataset):
    images = True


@DATASETS.register()
class TableDataset(SFVideoDataset):
    """What `--data` makes of a table. As with class folders, a number is a class's name, unless it has `ids`."""

    def __init__(
        self, file_path: Path, images: bool = False, part: Part = "all", ids: bool = False, **kwargs: Any
    ) -> None:
        super().__init__(file_path, **kwargs)
        self.images, self.part, self.ids = images, part, ids
        self.data_prefix = self.data_prefix or str(self.file.absolute().parent)

    @cached_property
    def labels(self) -> list[str]:
        written = self._listing.names or self._listing.labels
        if are_names([label for own in written for label in parts(own)]):
            return written
        plain = {label: list(map(as_number, parts(label))) for label in dict.fromkeys(written)}
        for label, numbers in plain.items():
            if None in numbers:
                place = self.origin(written.index(label))
                raise DataError(f"{place}: the label '{label}' is not one whole number. Put ; between several.")
        return [";".join(map(str, plain[label])) for label in written]

    @cached_property
    def class_names(self) -> list[str] | None:  # type: ignore[override]
        return None if self.ids else in_class_order(self.single_labels())

    def _lacks_a_group(self, row: int) -> None:
        raise DataError(f"{self.origin(row)}: it has no group. Fill that in, or remove the row.")


@DATASETS.register()
class FrameDataset(ListedFiles):
    """`suffix` is the pattern of the frames' names. The folder decides how many there are, not the list."""

    counted = True

    def __init__(self, file_path: Path, suffix: str | None = None, **kwargs: Any) -> None:
        super().__init__(file_path, **kwargs)
        self.pattern = suffix or None

    def load(self, index: int) -> Content:
        return FrameFolderSource(self.path(index), self.pattern)
