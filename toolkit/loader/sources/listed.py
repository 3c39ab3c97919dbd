"""The samples that a list file or a table describes."""

import os
import re
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any, Literal

from pydantic import NonNegativeInt

from toolkit.config.data_keys import AnnotationKeys
from toolkit.errors import DataError
from toolkit.loader.sources.annotations.annotation import Annotation
from toolkit.loader.sources.annotations.formats import first_annotation
from toolkit.loader.sources.annotations.read import read_annotations
from toolkit.loader.sources.annotations.videos import Videos
from toolkit.loader.sources.labels import are_names, in_class_order, parts
from toolkit.loader.sources.left_out import LeftOut, say_once
from toolkit.loader.sources.listing import Listing, read_list
from toolkit.loader.sources.lists import list_entries
from toolkit.loader.sources.names import canonical, on_disk, split_named
from toolkit.loader.sources.places import find_base, is_there, possible_bases, search
from toolkit.loader.sources.samples import NotFound, Reader

_ROWS_THAT_TELL = 1000
_PATH_AND_NUMBERS = re.compile(r"(.+?)(?:[ \t,]\d+){1,64}").fullmatch


class ListedFiles(Reader):
    """`num_retries` is accepted and unused: PaddleVideo retries with another sample, which we never do."""

    counted = False
    images = False
    joins_labels = True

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
        several_labels: bool | None = None,
        gap_meaning: Literal["none", "unknown"] | None = None,
        annotation_options: Mapping[str, Any] | None = None,
    ) -> None:
        self.options = AnnotationKeys.model_validate(annotation_options or {})
        self.several, self.gaps = bool(several_labels), gap_meaning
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
        labels = self.labels if self.first_annotation else [entry.label for entry in first]
        named = are_names([label for own in labels for label in parts(own)])
        return in_class_order(self.single_labels()) if named else None

    @cached_property
    def first_annotation(self) -> Annotation | None:
        """None unless it is the file of an annotation tool, or a folder of them."""
        return first_annotation(self.file, self._videos, self.encoding)

    @property
    def is_complete(self) -> bool:
        """Whether nothing happens outside its ranges."""
        return self.gaps == "none" if self.gaps else not self._whole.excerpts

    @cached_property
    def groups(self) -> list[str] | None:  # type: ignore[override]
        groups = self._listing.groups
        if "" in groups:
            self._lacks_a_group(groups.index(""))
        return groups if groups and "" not in groups else None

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
        listing = self._listing
        return listing.places[index] if listing.places else f"{self.file}, line {listing.lines[index]}"

    def path(self, index: int) -> str:
        listing, base, _ = self._located
        return on_disk(os.path.join(base, listing.paths[index]))

    def key(self, index: int) -> str:
        return canonical(os.path.normpath(self._located[0].paths[index]))

    def require_files(self) -> None:
        paths = self._listing.paths
        if self.images and self.ranges:
            raise DataError(f"{self.file}: its start and end columns need videos, and the config is for images.")
        for row, cut in enumerate(map(_PATH_AND_NUMBERS, paths)):
            if cut and not os.path.exists(self.path(row)) and self._exists(cut[1]):
                raise DataError(
                    f"{self.origin(row)}: it has more columns than a path, a frame count and a label. A frame offset "
                    "or several labels cannot be read. Give each clip a folder, or use a table with start and end."
                )
        if not self._located[2]:
            places = f"data_prefix ({self.data_prefix}), " if self.data_prefix else ""
            raise NotFound(
                f"{self.origin(0)}: {paths[0]} was not found, nor any other path that was tried, under "
                f"{places}the working folder or the list's folder. Set data_prefix to the folder that holds them."
            )
        for row in (0, len(paths) - 1) if self.class_names else ():
            if self.labels[row] and self.labels.count(self.labels[row]) == 1 and not os.path.exists(self.path(row)):
                say_once(
                    f"{self.origin(row)}: {paths[row]} is not there, and is the only sample of the class "
                    f"'{self.labels[row]}'. If this row is a header or a total, remove it."
                )

    def _lacks_a_group(self, row: int) -> None:
        say_once(f"{self.origin(row)}: it has no group, so the group column is not used.")

    def _exists(self, path: str) -> bool:
        path = _with_suffix(path, self.suffix)
        return any(is_there(base, path) for base in possible_bases(self.file, self.data_prefix))

    @cached_property
    def _videos(self) -> Videos:
        home = self.file if self.file.is_dir() else self.file.parent
        prefixed = filter(os.path.isdir, possible_bases(self.file, self.data_prefix)[:2] if self.data_prefix else ())
        given = self.options.videos or next(
            (base for base in prefixed if Path(base).resolve() != self.file.parent.resolve()), None
        )
        return Videos(home, Path(given).expanduser() if given else None)

    @cached_property
    def _whole(self) -> Listing:
        if self.first_annotation:
            return read_annotations(self.file, self._videos, self.options, self.encoding, self.gaps)
        return read_list(
            self.file, counted=self.counted, exists=self._exists, encoding=self.encoding, several=self.several
        )

    @cached_property
    def _listing(self) -> Listing:
        """The rows of this split."""
        there, split = self.splits, self.split
        if not split and len(there) > 1:
            split, *others = there - {"train"} if self.test_mode else {"train"}
            if others:
                raise DataError(f"{self.file} has val and test rows. Choose with `split: val` or `split: test`.")
            if self.test_mode is not None:  # Else it is only being looked at.
                use = "evaluated" if self.test_mode else "trained on"
                say_once(f"{self.file} has a split column, so only its {split} rows are {use}.")
        if split and split not in there:
            raise DataError(f"{self.file}: no row has '{split}' in a split column.")
        if not split and there - {"train"} and self.test_mode is False:
            say_once(f"{self.file} is trained on, though its split column says '{min(there)}'.")
        return self._whole.of_split(split) if split else self._whole

    @cached_property
    def _located(self) -> tuple[Listing, str, bool]:
        """The rows with their files' real names, the folder that those start from, and whether any is there."""
        listing = self._listing
        if self.first_annotation:
            return listing, str(self._videos.home), True
        if self.suffix:
            listing = replace(listing, paths=[_with_suffix(path, self.suffix) for path in listing.paths])
        base, found = find_base(self.file, self.data_prefix, listing.paths)
        split = self.split or min(listing.splits, default=None) or split_named(self.file.stem)[0]
        if not found and (place := search(self.file, self.data_prefix, split, listing)):
            return *place, True
        return listing, base, found


def _with_suffix(path: str, suffix: str) -> str:
    return path if path.lower().endswith(suffix.lower()) else path + suffix
