"""Tables: CSV or TSV under a header, and JSON lines."""

import csv
import json
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from toolkit.errors import DataError
from toolkit.loader.sources.columns import Columns, Entry
from toolkit.loader.sources.left_out import LeftOut, say_once
from toolkit.loader.sources.rows import DELIMITERS, names_media, unquoted
from toolkit.loader.sources.samples import Unlabelled
from toolkit.loader.sources.text import is_comment, raw_lines

COMMENT = "rows that start with #"
_ROWS_THAT_TELL = 100


class Header(NamedTuple):
    line: int
    text: str
    delimiter: str
    columns: Columns

    @classmethod
    def of(cls, number: int, line: str, below: list[str]) -> "Header | None":
        delimiter = next((mark for mark in DELIMITERS if mark in line), " ")
        titles, *rows = (_cells(text, delimiter) for text in (line, *below))
        columns = Columns.of(titles, rows)
        return cls(number, line, delimiter, columns) if columns else None

    def with_outer_tabs(self, file: Path, encoding: str | None) -> "Header":
        """It was found among stripped lines, but an index column has no title."""
        line, *below = islice(raw_lines(file, encoding), self.line - 1, self.line + _ROWS_THAT_TELL)
        whole = Header.of(self.line, line, below) if self.delimiter == "\t" == line[0] else None
        return whole or self

    def is_plain(self, counted: bool, below: list[str]) -> bool:
        """Whether the lines below are those of any list, in which nothing needs quotes."""
        titles, places = self.columns.titles, self.columns.places
        if places.keys() != {"path", "label"} or self.columns.has_tags:
            return False
        joined = self.delimiter != ";" and any(";" in line.partition(self.delimiter)[2].strip(";") for line in below)
        if self.delimiter != " " and (self.columns.may_be_empty or joined):
            return False
        usual = places["path"] == 0 and places["label"] == len(titles) - 1 <= 1 + counted
        return usual or (self.delimiter == " " and not (self.columns.certain and len(titles) == 2))


def csv_entries(
    file: Path, encoding: str | None, header: Header, exists: Callable[[str], bool], left_out: list[LeftOut]
) -> Iterator[Entry]:
    lines, columns = islice(raw_lines(file, encoding), header.line, None), header.columns
    _announce(file, header.line, columns)
    for number, cells in _records(file, lines, header):
        if not any(cells) or cells == columns.titles:
            continue
        if is_comment(cells[0]) and not (columns.places["path"] == 0 and exists(cells[0])):
            left_out += [LeftOut(f"{file}, line {number}", COMMENT)] if any(cells[1:]) or names_media(cells[0]) else []
            continue
        with _at(file, number):
            entry = columns.entry(number, cells, decimal_comma=header.delimiter == ";")
        yield entry


def json_entries(file: Path, lines: Iterable[tuple[int, str]]) -> Iterator[Entry]:
    records: dict[int, dict[str, Any]] = {}
    for number, line in lines:
        with _at(file, number):
            records[number] = json.loads(line)
            if not isinstance(records[number], dict):
                raise DataError('expected a JSON object, as in {"path": "a.mp4", "label": "walk"}.')
    titles = list(dict.fromkeys(title for record in records.values() for title in record))
    rows = {number: [_text(record.get(title)) for title in titles] for number, record in records.items()}
    columns = Columns.of(titles, list(islice(rows.values(), _ROWS_THAT_TELL)))
    if columns is None:
        raise Unlabelled(f"{file}: its JSON lines need the keys `path` and `label`, and have {titles!r:.200}.")
    _announce(file, min(rows), columns)
    for number, cells in rows.items():
        with _at(file, number):
            entry = columns.entry(number, cells)
        yield entry


def _records(file: Path, lines: Iterator[str], header: Header) -> Iterator[tuple[int, list[str]]]:
    """The cells of each row, and the line that it starts on."""
    taken: list[str] = []

    def noting() -> Iterator[str]:
        for line in lines:
            taken.append(line)
            yield "\n" if len(taken) == 1 and line.startswith("# ") and not names_media(line) else line

    reader = csv.reader(noting(), delimiter=header.delimiter, skipinitialspace=True)
    while True:
        number = header.line + reader.line_num + 1
        taken.clear()
        try:
            if (cells := next(reader, None)) is None:
                return
            if len(taken) > 1:  # A quote that is left open would swallow rows.
                next(csv.reader(taken, delimiter=header.delimiter, skipinitialspace=True, strict=True))
        except csv.Error as error:
            raise DataError(f"{file}, line {number}: a quote in this row is not closed ({error}).") from error
        yield number, [_trimmed(cell) for cell in cells]


def _announce(file: Path, line: int, columns: Columns) -> None:
    with _at(file, line):
        columns.require_clear()
    if unused := columns.unused:
        say_once(f"{file}: these columns are not used: {', '.join(unused):.400}.")


@contextmanager
def _at(file: Path, line: int) -> Iterator[None]:
    try:
        yield
    except DataError as error:
        raise DataError(f"{file}, line {line}: {error}") from error
    except (ValueError, RecursionError) as error:
        raise DataError(f"{file}, line {line}: it is not one JSON object ({error}).") from error


def _cells(line: str, delimiter: str) -> list[str]:
    return [_trimmed(cell) for cell in next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])]


def _trimmed(cell: str) -> str:
    cell = cell.strip().strip("\x1a\u200b")
    return cell if cell.startswith('"') else unquoted(cell)


def _text(value: Any) -> str:
    return "" if value is None else ";".join(map(str, value)) if isinstance(value, list) else str(value).strip()
