"""List files: a path and a label on each line."""

import logging
import os
import re
import sys
from array import array
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import lru_cache, partial
from itertools import chain, islice, takewhile
from pathlib import Path
from typing import NamedTuple

from toolkit.errors import DataError
from toolkit.loader.sources.labels import as_number
from toolkit.loader.sources.rows import SEPARATORS, Columns, Row, names_media, split_row
from toolkit.loader.sources.text import numbered_lines

logger = logging.getLogger(__name__)

_Line = tuple[int, str]
_Splitter = Callable[[str], Row | None]

_MOST_TITLE_LINES = 10
_LINES_SURVEYED = 100
_PATHS_PROBED = 32
_FILLING = SEPARATORS + '"'
# The form that programs write, which needs none of the care that other lines get.
_PLAIN = re.compile(r"([\w./-]+)[ \t,](\d+)").fullmatch
_PLAIN_COUNTED = re.compile(r"([\w./-]+)[ \t,]\d+[ \t,](\d+)").fullmatch


@dataclass
class Listing:
    paths: list[str] = field(default_factory=list)
    labels: list[str] = field(default_factory=list)
    lines: "array[int]" = field(default_factory=lambda: array("L"))


def read_list(file: Path, *, counted: bool = False, exists: Callable[[str], bool] = os.path.exists) -> Listing:
    """With `counted`, the list may give a frame count before the label. A path that `exists` is never a title."""
    listing = Listing()
    for number, path, label in list_rows(file, counted, exists):
        listing.paths.append(path)
        listing.labels.append(sys.intern(label))
        listing.lines.append(number)
    if not listing.paths:
        raise DataError(f"{file}: it lists no samples. Each line should hold a path and a label.")
    return listing


def list_rows(file: Path, counted: bool, exists: Callable[[str], bool]) -> Iterator[tuple[int, str, str]]:
    lines = (line for line in numbered_lines(file) if line[1].lstrip(_FILLING))
    head = list(islice(lines, _LINES_SURVEYED))
    # Decided for the whole list, so that the count of a line that lacks its label is never read as the label.
    counted = counted and 2 * sum(_split_free(line, True) is not None for _, line in head) >= len(head)
    split: _Splitter = partial(_split_free, counted=counted)
    rows = map(split, (line for _, line in head[:_MOST_TITLE_LINES]))
    doubtful = sum(1 for _ in takewhile(lambda row: not (row and exists(row[0])), rows))
    start, header, columns = _find_header(head[:doubtful], counted)
    if columns is not None:
        split = columns.split
    else:
        start += _count_titles(file, head[start:], split, most=doubtful - start)
    for number, line in chain(head[start:], lines):
        if line == header:
            continue
        row = split(line)
        if row is None or names_media(row[1]):
            form = "a folder, its frame count and a label" if counted else "a path and then a label"
            raise DataError(
                f"{file}, line {number}: expected {form}, but found '{line[:200]}'. "
                "Other columns, or another order, need a header that names `path` and `label`."
            )
        yield number, row[0].replace("\\", "/"), row[1]


def _split_free(line: str, counted: bool) -> Row | None:
    if plain := (_PLAIN_COUNTED if counted else _PLAIN)(line):
        return plain[1], plain[2]
    return split_row(line.strip(SEPARATORS), counted)


def _find_header(head: list[_Line], counted: bool) -> tuple[int, str | None, Columns | None]:
    """The place after the header, its text, and its columns unless they are the usual ones."""
    found: tuple[int, str | None, Columns | None] = (0, None, None)
    for place, (_, line) in enumerate(head):
        traits = _Traits.of(_split_free(line, counted))
        columns = Columns.from_header(line)
        if columns is None and (traits.folder or names_media(line)):
            break
        if columns is not None:
            usual = columns.path == 0 and columns.label == columns.width - 1 <= 1 + counted
            found = (place + 1, line, None if usual or columns.delimiter == " " else columns)
    return found


class _Traits(NamedTuple):
    extension: bool
    folder: bool
    numbered: bool

    @classmethod
    def of(cls, row: Row | None) -> "_Traits":
        path, label = row or ("", "")
        return cls(names_media(path), "/" in path or "\\" in path, as_number(label) is not None)


def _count_titles(file: Path, head: list[_Line], split: _Splitter, most: int) -> int:
    """How many leading lines lack what marks the samples of this list, and so cannot be samples themselves."""
    rows = [split(line) for _, line in head]
    traits = [_Traits.of(row) for row in rows]
    later = traits[len(traits) // 2 :]
    usual = _Traits(*(sum(marks[kind] for marks in later) > len(later) / 2 for kind in range(len(_Traits._fields))))
    for place, (number, line) in enumerate(head[:most]):
        own = traits[place]
        if own.folder or names_media(line):
            return place
        if rows[place] and not usual.extension and (own.numbered or not (usual.numbered or usual.folder)):
            return place
        _report_title(file, number, line)
    return most


@lru_cache(maxsize=64)  # Once, however often the list is read.
def _report_title(file: Path, number: int, line: str) -> None:
    logger.warning("%s, line %d: '%s' is taken for a title, and skipped.", file, number, line[:200])


def possible_bases(file: Path, data_prefix: str | None) -> list[str]:
    prefix = os.path.expanduser(data_prefix or "")
    return list(dict.fromkeys([prefix, str(file.parent / prefix), "", str(file.parent)]))


def find_base(file: Path, data_prefix: str | None, paths: Sequence[str]) -> tuple[str, bool]:
    """The folder that the list's paths start from, and whether any were found there.

    One folder serves the whole list, so that a missing file is never replaced by its namesake elsewhere.
    """
    probes = paths[:: max(len(paths) // _PATHS_PROBED, 1)]
    bases = possible_bases(file, data_prefix)
    found = {base: [path for path in probes if os.path.exists(os.path.join(base, path))] for base in bases}
    best = max(bases, key=lambda base: len(found[base]))
    if not best and (shared := set(found[best]) & set(found[str(file.parent)])):
        example = min(shared)
        if not os.path.samefile(example, file.parent / example):
            logger.warning(
                "%s: %s is both in the working folder, which is used, and beside the list. Set data_prefix to choose.",
                file,
                example,
            )
    return best, bool(found[best])
