"""An annotation file, with the standard parsers that its reader may ask for."""

import csv
import json
from collections.abc import Iterator
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

from toolkit.errors import DataError
from toolkit.loader.sources.annotations.videos import Videos
from toolkit.loader.sources.left_out import LeftOut, say_once
from toolkit.loader.sources.text import raw_lines

JSON_SUFFIXES, XML_SUFFIXES = {".json", ".boris"}, {".xml", ".eaf"}
MOST_BYTES = 256 * 2**20
_LONGEST_LINE = 2**20
_LINES_ABOVE_A_HEADER = 100


class AnnotationFile:
    """Each view is empty where the file is of another kind, so that a reader can ask without looking first."""

    def __init__(self, path: Path, videos: Videos, encoding: str | None = None, fps: float | None = None) -> None:
        self.path, self.videos, self.encoding, self.fps = path, videos, encoding, fps
        self.left_out: list[LeftOut] = []
        self.companions: set[Path | None] = set()
        self.line = 0
        """Of the row that was given out last."""

    def place(self, place: int | str) -> str:
        return f"{self.path}, line {place}" if isinstance(place, int) else f"{self.path}, {place}"

    def leave_out(self, place: int | str, why: str) -> None:
        self.left_out.append(LeftOut(self.place(place), why))

    def say(self, message: str) -> None:
        say_once(f"{self.path}: {message}")

    def seconds(self, video: str) -> float | None:
        """The length of a video that the file names, if it is there."""
        found = self.videos.find((video,), self.path)
        return float(self.videos.edges(found)[-1]) if found else None

    def beside(self, pattern: str) -> "AnnotationFile | None":
        """A file in the same folder, such as a list of class names."""
        found = max(self.path.parent.glob(pattern), default=None, key=lambda path: path.stat().st_size)
        self.companions.add(found)
        return AnnotationFile(found, self.videos, self.encoding) if found else None

    @cached_property
    def text(self) -> str:
        self._require_small()
        return "".join(raw_lines(self.path, self.encoding, MOST_BYTES))

    @cached_property
    def head(self) -> list[str]:
        """The first lines of a table or a list."""
        if self.path.suffix.lower() in JSON_SUFFIXES | XML_SUFFIXES:
            return []
        return list(islice(raw_lines(self.path, self.encoding, _LONGEST_LINE), _LINES_ABOVE_A_HEADER))

    @cached_property
    def json(self) -> Any:
        if self.path.suffix.lower() not in JSON_SUFFIXES:
            return {}
        try:
            return json.loads(self.text)
        except json.JSONDecodeError as error:
            if error.msg == "Extra data":  # JSON lines, which are a table.
                return {}
            raise DataError(f"{self.place(error.lineno)}: it is not valid JSON ({error.msg}).") from error
        except (RecursionError, ValueError) as error:
            raise DataError(f"{self.path}: its JSON is nested too deeply, or has too long a number.") from error

    def has(self, *keys: str) -> bool:
        """Whether it is a JSON object with these keys."""
        return isinstance(self.json, dict) and all(key in self.json for key in keys)

    @cached_property
    def xml(self) -> Element:
        """The root. Each element gains the attribute `line`."""
        if self.path.suffix.lower() not in XML_SUFFIXES:
            return Element("")
        tree, parser = TreeBuilder(), expat.ParserCreate()

        def refuse(*_: object) -> None:  # Entities can name other files, or grow without bound.
            raise DataError(f"{self.place(parser.CurrentLineNumber)}: XML with a DOCTYPE is not read. Remove it.")

        parser.StartDoctypeDeclHandler = refuse
        parser.StartElementHandler = lambda tag, own: tree.start(tag, own | {"line": str(parser.CurrentLineNumber)})
        parser.EndElementHandler, parser.CharacterDataHandler = tree.end, tree.data
        try:
            parser.Parse(self.text, True)
        except expat.ExpatError as error:
            reason = expat.ErrorString(error.code)
            raise DataError(f"{self.place(error.lineno)}: it is not valid XML ({reason}).") from error
        return tree.close()

    def rows(self, delimiter: str, after: int = 0) -> Iterator[tuple[int, list[str]]]:
        """Each row that is not blank, with its line."""
        self._require_small()
        lines = islice(raw_lines(self.path, self.encoding, _LONGEST_LINE), after, None)
        reader, self.line = csv.reader(lines, delimiter=delimiter, skipinitialspace=True), after + 1
        for row in reader:
            if any(cells := [cell.strip() for cell in row]):
                yield self.line, cells
            self.line = after + reader.line_num + 1

    def table(self, *titles: str) -> Iterator[tuple[int, dict[str, str]]]:
        """The rows under the first header that has all these titles, each with its line."""
        for number, line in enumerate(self.head, 1):
            for delimiter in "\t,;" if all(title in line for title in titles) else ():
                header = [cell.strip() for cell in next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))]
                if set(titles) <= set(header):
                    for at, cells in self.rows(delimiter, number):
                        if cells != header:
                            yield at, dict(zip(header, cells + [""] * len(header), strict=False))
                    return

    def forget(self) -> None:
        """Free what was parsed, since a folder may hold thousands of files."""
        for view in ("text", "head", "json", "xml"):
            vars(self).pop(view, None)

    def _require_small(self) -> None:
        if self.path.is_file() and self.path.stat().st_size > MOST_BYTES:
            raise DataError(f"{self.path}: it is over {MOST_BYTES >> 20} MB. Export it in parts, into one folder.")
