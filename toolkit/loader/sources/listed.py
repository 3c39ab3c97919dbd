"""Datasets that a list file or a table describes, with PaddleVideo's arguments."""

import os
import re
from dataclasses import replace
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any, Literal

from pydantic import NonNegativeInt, PositiveInt

from toolkit.errors import DataError
from toolkit.loader.media.source import FrameFolderSource
from toolkit.loader.sources.labels import are_names, as_number, in_class_order
from toolkit.loader.sources.left_out import LeftOut, say_once
from toolkit.loader.sources.lists import Listing, list_entries, read_list
from toolkit.loader.sources.names import canonical, on_disk, split_named
from toolkit.loader.sources.places import find_base, is_there, possible_bases, search
from toolkit.loader.sources.samples import Content, Part, Reader
from toolkit.registry import DATASETS

_ROWS_THAT_TELL = 1000


class ListedFiles(Reader):
    """`num_retries` is accepted and unused: PaddleVideo retries with another sample, which we never do."""

    counted = False
    images = False

    def __init__(
        self,
        file_path: Path,
        data_prefix: str | Path | None = None,
        suffix: str | None = "",
        label_offset: NonNegativeInt = 0,
        num_retries: int | None = None,
        split: Literal["train", "val", "valid", "test"] | None = None,
        test_mode: bool | None = None,
        list_encoding: str | None = None,
    ) -> None:
        self.file = Path(os.path.expanduser(file_path))
        self.data_prefix = os.fspath(data_prefix or "")
        self.suffix = suffix or ""
        self.label_offset = label_offset
        self.split, self.test_mode, self.encoding = split and split_named(split)[0], test_mode, list_encoding

    @property
    def labels(self) -> list[str]:
        return self._listing.labels

    @cached_property
    def class_names(self) -> list[str] | None:  # type: ignore[override]
        """The names that the list uses as labels. A list of ids is not read to its end for this."""
        first = islice(list_entries(self.file, self.counted, self._exists, self.encoding, []), _ROWS_THAT_TELL)
        return in_class_order(self.labels) if are_names([entry.label for entry in first]) else None

    @cached_property
    def groups(self) -> list[str] | None:  # type: ignore[override]
        return self._listing.groups or None

    @property
    def ranges(self) -> list[tuple[float, float] | None] | None:  # type: ignore[override]
        return self._located[0].ranges or None

    @property
    def left_out(self) -> list[LeftOut]:  # type: ignore[override]
        return self._listing.left_out

    @property
    def splits(self) -> set[str]:
        """Those that its `split` column names."""
        return set(self._whole.splits)

    def origin(self, index: int) -> str:
        return f"{self.file}, line {self._listing.lines[index]}"

    def path(self, index: int) -> str:
        listing, base, _ = self._located
        return on_disk(os.path.join(base, listing.paths[index]))

    def key(self, index: int) -> str:
        return canonical(os.path.normpath(self._located[0].paths[index]))

    def require_files(self) -> None:
        first = self._listing.paths[0]
        if self.images and self.ranges:
            raise DataError(f"{self.file}: its start and end columns need videos, and the config is for images.")
        if self._located[2]:
            return
        if (cut := re.fullmatch(r"(.+?)(?:[ \t,]\d+)+", first)) and self._exists(cut[1]):
            raise DataError(
                f"{self.origin(0)}: it has more columns than a path, a frame count and a label. A frame offset or "
                "several labels cannot be read. Give each clip a folder, or use a table with start and end in seconds."
            )
        places = f"data_prefix ({self.data_prefix}), " if self.data_prefix else ""
        raise DataError(
            f"{self.origin(0)}: {first} was not found, nor any other path that was tried, under "
            f"{places}the working folder or the list's folder. Set data_prefix to the folder that holds them."
        )

    def _exists(self, path: str) -> bool:
        path = _with_suffix(path, self.suffix)
        return any(is_there(base, path) for base in possible_bases(self.file, self.data_prefix))

    @cached_property
    def _whole(self) -> Listing:
        return read_list(self.file, counted=self.counted, exists=self._exists, encoding=self.encoding)

    @cached_property
    def _listing(self) -> Listing:
        """The rows of this split."""
        there, split = self.splits, self.split
        if not split and len(there) > 1:
            split, *others = there - {"train"} if self.test_mode else {"train"}
            if others:
                raise DataError(f"{self.file} has val and test rows. Choose with `split: val` or `split: test`.")
        if split and split not in there:
            raise DataError(f"{self.file}: no row has '{split}' in a split column.")
        if not split and there - {"train"} and self.test_mode is False:
            say_once(f"{self.file} is trained on, though its split column says '{min(there)}'.")
        return self._whole.of_split(split) if split else self._whole

    @cached_property
    def _located(self) -> tuple[Listing, str, bool]:
        """The rows with their files' real names, the folder that those start from, and whether any is there."""
        listing = self._listing
        paths = [_with_suffix(path, self.suffix) for path in listing.paths] if self.suffix else listing.paths
        base, found = find_base(self.file, self.data_prefix, paths)
        if found:
            return replace(listing, paths=paths), base, True
        forms = [[path.lstrip("/") for path in paths]]  # Places365 writes `/class/file`.
        if listing.ranges and all(listing.ranges):  # Kinetics is handed out already cut, with the range in each name.
            spans = zip(listing.paths, filter(None, listing.ranges), strict=True)
            forms.append([f"{path}_{start:06.0f}_{end:06.0f}" for path, (start, end) in spans])
        split = self.split or min(listing.splits, default=None) or split_named(self.file.stem)[0]
        if not (place := search(self.file, self.data_prefix, split, forms)):
            return replace(listing, paths=paths), base, False
        base, form, suffix = place
        paths = [_with_suffix(path, suffix) for path in forms[form]]
        return replace(listing, paths=paths, ranges=[] if form else listing.ranges), base, True


def _with_suffix(path: str, suffix: str) -> str:
    return path if path.lower().endswith(suffix.lower()) else path + suffix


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
        written = self._listing.labels
        if are_names(written):
            return written
        plain = {label: as_number(label) for label in dict.fromkeys(written)}
        for label, number in plain.items():
            if number is None:
                place = self.origin(written.index(label))
                raise DataError(f"{place}: the label '{label}' is not one whole number. Give each sample one class.")
        return [str(plain[label]) for label in written]

    @cached_property
    def class_names(self) -> list[str] | None:  # type: ignore[override]
        return None if self.ids else in_class_order(self.labels)


@DATASETS.register()
class FrameDataset(ListedFiles):
    """`suffix` is the pattern of the frames' names. The folder decides how many there are, not the list."""

    counted = True

    def __init__(self, file_path: Path, suffix: str | None = None, **kwargs: Any) -> None:
        super().__init__(file_path, **kwargs)
        self.pattern = suffix or None

    def load(self, index: int) -> Content:
        return FrameFolderSource(self.path(index), self.pattern)
