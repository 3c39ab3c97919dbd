"""List files: a path and a label on each line, or a table under a header."""

import os
import re
import sys
from array import array
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from itertools import chain, islice, takewhile
from pathlib import Path
from typing import NamedTuple

from toolkit.errors import DataError
from toolkit.loader.sources.columns import Entry
from toolkit.loader.sources.labels import as_number
from toolkit.loader.sources.left_out import LeftOut, say_once
from toolkit.loader.sources.names import canonical
from toolkit.loader.sources.rows import SEPARATORS, Row, names_media, split_row, unquoted
from toolkit.loader.sources.samples import Unlabelled
from toolkit.loader.sources.tables import COMMENT, Header, csv_entries, json_entries
from toolkit.loader.sources.text import is_comment, numbered_lines

_Line = tuple[int, str]
_Splitter = Callable[[str], Row | None]
_Exists = Callable[[str], bool]

_MOST_TITLE_LINES = 10
_LINES_SURVEYED = 100
_FILLING = SEPARATORS + '"'
# The form that programs write, which needs none of the care that other lines get.
_PLAIN = re.compile(r"([\w./-]+)[ \t,](\d+)").fullmatch
_PLAIN_COUNTED = re.compile(r"([\w./-]+)[ \t,]\d+[ \t,](\d+)").fullmatch
# How the files of annotation tools start.
_EXPORTS = {
    "JSON and XML documents": r'\[\s*(\{\s*"|\{?$)|\{$|<\?xml|<annotations>',
    "the exports of BORIS": r'"?Observation id\b',
    "AVA's boxes": r"[\w-]+,\d+(,[01]\.\d+){4},",
}


@dataclass
class Listing:
    """`ranges`, `groups` and `splits` are empty where the list has no such column."""

    paths: list[str] = field(default_factory=list)
    labels: list[str] = field(default_factory=list)
    lines: "array[int]" = field(default_factory=lambda: array("L"))
    ranges: list[tuple[float, float] | None] = field(default_factory=list)
    groups: list[str] = field(default_factory=list)
    splits: list[str] = field(default_factory=list)
    left_out: list[LeftOut] = field(default_factory=list)

    def of_split(self, split: str) -> "Listing":
        rows = [row for row, own in enumerate(self.splits) if own == split]
        return Listing(
            [self.paths[row] for row in rows],
            [self.labels[row] for row in rows],
            array("L", (self.lines[row] for row in rows)),
            self.ranges and [self.ranges[row] for row in rows],
            self.groups and [self.groups[row] for row in rows],
            left_out=self.left_out if split == self.splits[0] else [],
        )


def read_list(
    file: Path, *, counted: bool = False, exists: _Exists = os.path.exists, encoding: str | None = None
) -> Listing:
    """With `counted`, the list may give a frame count before the label. A path that `exists` is never a title."""
    listing, ranges = Listing(), {}
    for entry in list_entries(file, counted, exists, encoding, listing.left_out):
        if ";" in entry.label:
            raise DataError(
                f"{file}, line {entry.line}: '{entry.label[:200]}' is several labels, which cannot be trained yet. "
                "Give each sample one."
            )
        if entry.range:
            ranges[len(listing.paths)] = entry.range
        if entry.group:
            listing.groups.append(entry.group)
        if entry.split:
            listing.splits.append(entry.split)
        listing.paths.append(entry.path.replace("\\", "/"))
        listing.labels.append(sys.intern(canonical(entry.label)))
        listing.lines.append(entry.line)
    if not listing.paths:
        raise DataError(f"{file}: it lists no samples. Each line should hold a path and a label.")
    listing.ranges = [ranges.get(row) for row in range(len(listing.paths))] if ranges else []
    return listing


def list_entries(
    file: Path, counted: bool, exists: _Exists, encoding: str | None, left_out: list[LeftOut]
) -> Iterator[Entry]:
    lines = _without_comments(file, counted, exists, encoding, left_out)
    head = list(islice(lines, _LINES_SURVEYED))
    for name, form in _EXPORTS.items() if head else ():
        if re.match(form, head[0][1]):
            raise DataError(f"{file}: {name} cannot be read yet. Give a table with the columns path and label.")
    if any(re.match(r'\{\s*"', line) for _, line in head[:2]):
        yield from json_entries(file, chain(head, lines))
        return
    # Decided for the whole list, so that the count of a line that lacks its label is never read as the label.
    counted = counted and 2 * sum(_split_free(line, True) is not None for _, line in head) >= len(head)
    split: _Splitter = partial(_split_free, counted=counted)
    # UCF-101's test list has only `class/file`.
    by_folder = all("/" in line.replace("\\", "/") and names_media(line[-6:]) and not split(line) for _, line in head)
    if by_folder:
        split = _split_at_folder
    rows = map(split, (line for _, line in head[:_MOST_TITLE_LINES]))
    doubtful = sum(1 for _ in takewhile(lambda row: not (row and exists(row[0])), rows))
    start, header = _find_header(head, doubtful, counted)
    header = header and header.with_outer_tabs(file, encoding)
    if header and not header.is_plain(counted):
        left_out.clear()
        yield from csv_entries(file, encoding, header, exists, left_out)
        return
    start += _count_titles(file, head[start:], split, most=doubtful - start)
    for number, line in chain(head[start:], lines):
        if header and line == header.text:
            continue
        row = split(line)
        if row is None or names_media(row[1]):
            form = "a folder, its frame count and a label" if counted else "a path and then a label"
            raise (DataError if any(split(other) for _, other in head[start:]) else Unlabelled)(
                f"{file}, line {number}: expected {form}, but found '{line[:200]}'. "
                "Other columns, or another order, need a header that names `path` and `label`."
            )
        yield Entry(number, *row)


def _without_comments(
    file: Path, counted: bool, exists: _Exists, encoding: str | None, left_out: list[LeftOut]
) -> Iterator[_Line]:
    """A file's name may start with `#` too."""
    for number, line in numbered_lines(file, encoding):
        if is_comment(line) and not any(
            (row := _split_free(line, count)) and exists(row[0]) for count in {counted, False}
        ):
            left_out += [LeftOut(f"{file}, line {number}", COMMENT)] if names_media(line) else []
        elif line.lstrip(_FILLING):
            yield number, line


def _split_free(line: str, counted: bool) -> Row | None:
    if plain := (_PLAIN_COUNTED if counted else _PLAIN)(line):
        return plain[1], plain[2]
    return split_row(line.strip(SEPARATORS), counted)


def _split_at_folder(line: str) -> Row | None:
    parts = re.split(r"[/\\]", path := unquoted(line))
    return (path, parts[-2]) if len(parts) > 1 and parts[-2] and not _split_free(line, False) else None


def _find_header(head: list[_Line], doubtful: int, counted: bool) -> tuple[int, Header | None]:
    """The place after the header, and the header. A title above it may look like one."""
    found: tuple[int, Header | None] = (0, None)
    for place, (number, line) in enumerate(head[:doubtful]):
        header = Header.of(number, line, [below for _, below in head[place + 1 :]])
        if header is None and (_Traits.of(_split_free(line, counted)).folder or names_media(line)):
            break
        if header is not None:
            found = (place + 1, header)
            if header.columns.certain:
                break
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
        say_once(f"{file}, line {number}: '{line[:200]}' is taken for a title, and skipped.")
    return most
