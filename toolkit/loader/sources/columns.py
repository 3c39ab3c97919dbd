"""What each column of a table means, and one row read by that."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from toolkit.errors import DataError
from toolkit.loader.sources.names import canonical, split_named, words
from toolkit.loader.sources.rows import names_media

# For each role, the titles that name it outright, the better first.
_TITLES = {
    "path": ("path", "file path", "filepath", "file name", "filename", "video", "image", "file", "路径"),
    "label": ("label", "labels", "class", "category", "target", "action", "标签", "类别"),
    "group": ("group", "group id", "groups"),
    "split": ("split", "subset", "set", "partition"),
}
_PATH_WORD = re.compile(r"path|file|video|clip|image|img|dir|folder|路径|文件|视频|图片")
_LABEL_WORDS = ("label(?!l?e[rd])", "class", r"category|target|\baction|标签|类别")
_IDS = ("id", "youtube id", "name")
_FORMS_OF_A_LABEL = {"id", "idx", "index", "name", "number", "num", "text", "str"}
_EDGES = {"start": "start", "begin": "start", "onset": "start", "end": "end", "stop": "end", "offset": "end"}
_SECONDS = {"time", "timestamp", "t", "s", "sec", "secs", "second", "seconds", "in"}
_OTHER_UNITS = {"frame", "frames", "f", "idx", "index", "ms", "msec", "millis", "milliseconds", "min", "minutes"}
_OF_NO_MATTER = {"", "unnamed", "id", "index", "note", "notes", "comment", "comments", "width", "height", "is cc"}
_TIME = re.compile(
    r"(?:(?:(\d{1,4}):)?(\d{1,6}):(?=[0-5]?\d(?!\d)))?(\d{1,9}(?:[.,]\d*)?(?:[eE][-+]?\d\d?)?|[.,]\d+) ?s?"
)
_FLAGS = {"0": False, "0.0": False, "false": False, "1": True, "1.0": True, "true": True}


class Entry(NamedTuple):
    line: int
    path: str
    label: str
    range: tuple[float, float] | None = None
    group: str | None = None
    split: str | None = None


@dataclass(frozen=True)
class Columns:
    """`places` has the column of each role. `classes` are columns of 0 and 1 that stand in for a label column."""

    titles: list[str]
    places: dict[str, int]
    classes: list[int]
    rivals: list[int]
    certain: bool

    @classmethod
    def of(cls, titles: list[str], rows: Sequence[Sequence[str]]) -> "Columns | None":
        """None if these are not the titles of a table with paths and labels. `rows` are the first few below them."""
        plain = [" ".join(words(title)) for title in titles]
        # `clip_1` and `class_2` are a sample.
        names = {place: name for place, name in enumerate(plain) if not re.search(r"[\d/\\]", titles[place])}
        places = {
            role: named[0]
            for role, known in _TITLES.items()
            if (named := [place for title in known for place, name in names.items() if name == title])
        }
        certain = "path" in places and "label" in places
        if not certain and any(names_media(title) or re.search(r"[/\\]|^\d+$", title) for title in titles):
            return None
        labels = [[place for place, name in names.items() if re.search(word, name)] for word in _LABEL_WORDS]
        best = next(filter(None, labels), [])
        if "label" in places:
            best = [place for place, name in names.items() if name == names[places["label"]]]
        paths = [place for place, name in names.items() if _PATH_WORD.search(name) and place not in best]
        paths.sort(
            key=lambda place: (names[place].endswith("id"), "path" not in names[place], place != places.get("path"))
        )
        paths += [place for title in _IDS for place, name in names.items() if name == title]
        if not paths:
            return None
        places["path"] = paths[0]
        for place, name in names.items():
            if len(edge := set(name.split()) - _SECONDS) == 1 and (role := _EDGES.get(edge.pop())):
                places.setdefault(role, place)
        if "split" in places and names[places["split"]] != "split" and not _all_splits(rows, places["split"]):
            del places["split"]
        if best:
            places["label"] = best[0]
            kinds = [set(names[place].split()) - _FORMS_OF_A_LABEL for place in best]
            rivals = [place for place, kind in zip(best, kinds, strict=True) if kind != kinds[0]]
            rivals += [place for place in best[1:] if names[place] == names[best[0]]]
            return cls(titles, places, [], rivals, certain)
        free = [place for place, name in enumerate(plain) if place not in places.values() and name not in _OF_NO_MATTER]
        flags = [place for place in free if _mostly_flags(rows, place)]
        return cls(titles, places, flags, [], True) if len(flags) > 1 else None

    @property
    def unused(self) -> list[str]:
        """The titles of the columns that are not read, and may matter."""
        used = {*self.places.values(), *self.classes}
        rest = (title for place, title in enumerate(self.titles) if place not in used)
        return [title for title in rest if " ".join(words(title)) not in _OF_NO_MATTER or title.isdigit()]

    def require_clear(self) -> None:
        if self.rivals:
            one, other = self.titles[self.places["label"]], self.titles[self.rivals[0]]
            raise DataError(f"the label could be in the column '{one}' or '{other}'. Name just one of them `label`.")
        edges = self.places.keys() & {"start", "end"}
        for title in () if edges else self.unused:
            rest = set(words(title)) - _SECONDS
            if rest & _EDGES.keys() and rest - _EDGES.keys() <= _OTHER_UNITS:
                raise DataError(
                    f"the column '{title}' cannot be read. Give `start` and `end` in seconds, or remove it."
                )
        if len(edges) == 1:
            title = self.titles[self.places[edges.pop()]]
            raise DataError(f"the column '{title}' is half of a time range. Give `start` and `end` in seconds.")

    def entry(self, line: int, cells: list[str], decimal_comma: bool = False) -> Entry:
        if any(cells[len(self.titles) :]):
            raise DataError(f"it has {len(cells)} cells under {len(self.titles)} titles. Put quotes round each name.")
        cells = cells + [""] * (len(self.titles) - len(cells))
        row = {role: cells[place] for role, place in self.places.items()}
        if self.classes:
            row["label"] = self._flagged(cells)
        for role in ("path", "label", "group", "split"):
            if row.get(role) == "":
                later = " A sample with no label, or several, cannot be trained yet." * (role == "label")
                raise DataError(f"it has no {role}. Fill that in, or remove the row.{later}")
        if "\n" in row["path"] + row["label"]:
            raise DataError("its path or its label has a line break. Look for a quote that is not closed.")
        split = split_named(row["split"])[0] if "split" in row else None
        if "split" in row and not split:
            raise DataError(f"its split is '{row['split']:.80}'. Write train, val or test.")
        start, end = (row.get(edge, "").replace(",", "." if decimal_comma else ",") for edge in ("start", "end"))
        span = _range(start, end) if start or end else None
        group = canonical(row["group"]) if "group" in row else None
        return Entry(line, row["path"], row["label"].replace("\xa0", " "), span, group, split)

    def _flagged(self, cells: list[str]) -> str:
        for place in self.classes:
            if cells[place] and cells[place].lower() not in _FLAGS:
                raise DataError(f"'{cells[place]:.80}' under '{self.titles[place]}' is neither 0 nor 1.")
        return ";".join(self.titles[place] for place in self.classes if _FLAGS.get(cells[place].lower()))


def _cells(rows: Sequence[Sequence[str]], place: int) -> list[str]:
    return [row[place] for row in rows if place < len(row) and row[place]]


def _all_splits(rows: Sequence[Sequence[str]], place: int) -> bool:
    return all(split_named(cell)[0] for cell in _cells(rows, place))


def _mostly_flags(rows: Sequence[Sequence[str]], place: int) -> bool:
    cells = _cells(rows, place)
    return 2 * sum(cell.lower() in _FLAGS for cell in cells) > len(cells)


def _range(start: str, end: str) -> tuple[float, float]:
    span = _seconds(start, "start"), _seconds(end, "end")
    if span[1] <= span[0]:
        raise DataError(f"its end ({end}) is not after its start ({start}).")
    return span


def _seconds(text: str, role: str) -> float:
    if re.fullmatch(r"[1-9]\d{0,2},\d{3}", text):
        raise DataError(f"its {role} is '{text}', whose comma could mark thousands or decimals. Use a decimal point.")
    if not (match := _TIME.fullmatch(text)):
        raise DataError(f"its {role} is '{text:.80}'. Write seconds, as in 75.5, or h:mm:ss.s, as in 0:01:15.5.")
    hours, minutes, seconds = (float((part or "0").replace(",", ".")) for part in match.groups())
    return 3600 * hours + 60 * minutes + seconds
