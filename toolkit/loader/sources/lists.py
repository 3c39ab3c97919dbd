"""List files: a path and a label on each line, or a table under a header."""

import re
from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain, islice, takewhile
from pathlib import Path
from typing import NamedTuple

from toolkit.errors import DataError
from toolkit.loader.sources.annotations.file import JSON_SUFFIXES, MOST_BYTES, XML_SUFFIXES
from toolkit.loader.sources.columns import Entry
from toolkit.loader.sources.labels import as_number
from toolkit.loader.sources.left_out import LeftOut, say_once
from toolkit.loader.sources.rows import SEPARATORS, Row, names_media, split_row, unquoted
from toolkit.loader.sources.samples import Unlabelled
from toolkit.loader.sources.tables import COMMENT, Header, csv_entries, json_entries
from toolkit.loader.sources.text import LONGEST_LINE, is_comment, numbered_lines, raw_lines

_Line = tuple[int, str]
_Splitter = Callable[[str], Row | None]
_Exists = Callable[[str], bool]

_MOST_TITLE_LINES = 10
_LINES_SURVEYED = 100
_FILLING = SEPARATORS + '"'
# The form that programs write, which needs none of the care that other lines get.
_PLAIN = re.compile(r"([\w./-]+)[ \t,](\d+)").fullmatch
_PLAIN_COUNTED = re.compile(r"([\w./-]+)[ \t,]\d+[ \t,](\d+)").fullmatch
_DOCUMENT = re.compile(r'\[\s*(\{\s*"|\{?$)|\{$|\{.{8192}|<\?xml|<\w+>').match


def list_entries(
    file: Path, counted: bool, exists: _Exists, encoding: str | None, left_out: list[LeftOut]
) -> Iterator[Entry]:
    longest = MOST_BYTES if file.suffix.lower() in JSON_SUFFIXES | XML_SUFFIXES else LONGEST_LINE
    if _DOCUMENT(next(raw_lines(file, encoding, longest), "").strip()):
        raise _unknown_document(file)
    lines = _without_comments(file, counted, exists, encoding, left_out)
    head = list(islice(lines, _LINES_SURVEYED))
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
    if header and not header.is_plain(counted, [line for _, line in head[start:]]):
        left_out.clear()
        yield from csv_entries(file, encoding, header, exists, left_out)
        return
    if has_labels := any(split(line) for _, line in head[start:]):
        start += _count_titles(file, head[start:], split, most=doubtful - start)
    for number, line in chain(head[start:], lines):
        if header and line == header.text:
            continue
        row = split(line)
        if row is None or names_media(row[1]):
            form = "a folder, its frame count and a label" if counted else "a path and then a label"
            raise (DataError if has_labels else Unlabelled)(
                f"{file}, line {number}: expected {form}, but found '{line[:200]}'. "
                "Other columns, or another order, need a header that names `path` and `label`. A time range needs a "
                "row of its own, with `start` and `end` in seconds."
            )
        yield Entry(number, *row)


def _unknown_document(file: Path) -> Unlabelled:
    return Unlabelled(
        f"{file}: this is no annotation file that is known. Give a .boris or .eaf file, the .json of VIA, Label Studio "
        "(not JSON-MIN) or ActivityNet, the .xml of CVAT, or a table with the columns path, start, end and label."
    )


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
