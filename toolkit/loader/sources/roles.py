"""What each column of a table means, by its title and its first cells."""

import re
from collections.abc import Callable, Sequence

from toolkit.loader.sources.labels import are_names
from toolkit.loader.sources.names import is_split, words
from toolkit.loader.sources.rows import names_media

FLAGS = {"0": False, "0.0": False, "false": False, "1": True, "1.0": True, "true": True}
# A title without its spaces, such as `clipstart` or `endtimehhmmss`.
EDGE = (
    "(?:clip|video|segment|seg|action|event|time|timestamp|t|sec)*(?:(start|begin|onset)|end|stop|finish|offset)"
    "(?:time|timestamp|t|at|in|s|sec|second|h|m(?=m)|mss)*"
)

# For each role, the titles that name it outright, the better first.
_TITLES = {
    "path": ("path", "file path", "filepath", "file name", "filename", "video", "image", "file", "路径"),
    "label": ("label", "labels", "class", "category", "target", "action", "标签", "类别"),
    "group": ("group", "group id", "groups"),
    "split": ("split",),
}
_PATH_WORD = "path|file|video|clip|image|img|dir|folder|路径|文件|视频|图片"
_ONLY_PATH_WORDS = re.compile(rf"(?:{_PATH_WORD}|id|name|code|s| )+")
_LABEL_WORDS = ("label(?!l?e[rd])", "class", r"category|target|\baction|标签|类别")
_SEGMENTS = ("segment", "segments", "timestamp", "timestamps", "range", "time range", "interval", "span")
_PAIR = re.compile(r"[\[(]*[\d.:]+ ?[;,]").match
_IDS = ("id", "youtube id", "name", "id code")
_FORMS_OF_A_LABEL = {"id", "idx", "index", "name", "number", "num", "text", "str"}
_NEVER_A_CLASS = {"unnamed", "id", "index", "is cc"}


class Roles:
    """`places` has the column of each role, and `rivals` another that could have it.

    `classes` are columns of 0 and 1 that stand in for a label column. `certain` titles cannot be a sample or a heading.
    """

    def __init__(self, titles: list[str], rows: Sequence[Sequence[str]]) -> None:
        self.titles, self._rows = titles, rows
        self._plain = [" ".join(words(title)) for title in titles]
        # `clip_1` and `class_2` are a sample.
        self._names = {at: name for at, name in enumerate(self._plain) if not re.search(r"[\d/\\]", titles[at])}
        self.places = {role: named[0] for role, known in _TITLES.items() if (named := self._titled(known))}
        self.rivals: dict[str, int] = {}
        self.classes: list[int] = []
        self.certain = "path" in self.places and "label" in self.places
        numbered = "path" not in self.places and any(map(str.isdigit, titles))
        if not self.certain and (numbered or any(map(_is_path, titles))):
            self.places = {}
            return
        self._find_edges()
        labels = self._labels()
        self._find_path(labels)
        self._find_label(labels)
        self._find_split()

    def _find_edges(self) -> None:
        for place, name in self._names.items():
            if edge := re.fullmatch(EDGE, name.replace(" ", "")):
                self.places.setdefault("start" if edge[1] else "end", place)
        edges = self.places.keys() & {"start", "end"}
        both = [place for place in self._titled(_SEGMENTS) if self._mostly(place, lambda cell: bool(_PAIR(cell)))]
        if both and not edges:
            self.places["segment"] = both[0]
        span = [place for place in self._titled(("from", "to")) if self._mostly(place, lambda cell: cell[0].isdigit())]
        if not edges and len(span) == 2:
            self.places |= {"start": span[0], "end": span[1]}
        elif len(edges) == 1 and "label" not in self.places and self._are_flags(self.places[edge_role := edges.pop()]):
            del self.places[edge_role]  # A class named `stop`.

    def _labels(self) -> list[int]:
        if "label" not in self.places:
            free = [place for place in self._free() if place in self._names]
            matches = ([place for place in free if re.search(word, self._names[place])] for word in _LABEL_WORDS)
            return next(filter(None, matches), [])
        return [place for place in self._names if self._kind(place) == self._kind(self.places["label"])]

    def _find_path(self, labels: list[int]) -> None:
        names, outright = self._names, self.places.pop("path", None)
        free = [place for place in self._free() if place in names and place not in labels]
        paths = [place for place in free if re.search(_PATH_WORD, names[place])]
        paths.sort(key=lambda place: (names[place].endswith("id"), "path" not in names[place], place != outright))
        paths += self._titled(_IDS)
        if outright is None:  # `profile` and `image_width` hold no files.
            paths.sort(key=lambda place: "path" not in names[place] and not self._mostly(place, _is_path))
        if paths:
            self.places["path"] = paths[0]

    def _find_label(self, labels: list[int]) -> None:
        free = [place for place in self._free() if self.titles[place] and self._plain[place] not in _NEVER_A_CLASS]
        flags = list(filter(self._are_flags, free))
        # `class_cat` beside `class_dog` is a class, and so is `classroom`.
        is_word = len(labels) == 1 and self._kind(labels[0]) & {*_TITLES["label"], "classid", "classes"}
        if "label" not in self.places and len(flags) > 1 and set(labels) <= set(flags) and not is_word:
            self.classes, self.certain = flags, True
        elif labels:
            first, *others = labels
            self.places["label"] = first
            for place in others:
                if self._kind(place) != self._kind(first) or self._plain[place] == self._plain[first]:
                    self.rivals.setdefault("label", place)
                elif not are_names(self._cells(first)) and are_names(self._cells(place)):
                    self.places.setdefault("name", place)
        elif len(self.titles) == 2 and self.places == {"path": 0} and _ONLY_PATH_WORDS.fullmatch(self._plain[0]):
            self.places |= {"label": 1} if 1 in self._names else {}  # As in `id,breed`.

    def _find_split(self) -> None:
        if "split" not in self.places:
            found = [place for place in self._free() if self._mostly(place, is_split)]
            self.places |= {"split": found[0]} if found else {}
            self.rivals |= {"split": found[1]} if found[1:] else {}

    def _titled(self, known: Sequence[str]) -> list[int]:
        return [place for title in known for place, name in self._names.items() if name == title]

    def _free(self) -> list[int]:
        return [place for place in range(len(self.titles)) if place not in self.places.values()]

    def _kind(self, place: int) -> set[str]:
        return set(self._plain[place].split()) - _FORMS_OF_A_LABEL

    def _cells(self, place: int) -> list[str]:
        return [row[place] for row in self._rows if place < len(row) and row[place]]

    def _mostly(self, place: int, holds: Callable[[str], bool]) -> bool:
        cells = self._cells(place)
        return 2 * sum(map(holds, cells)) > len(cells)

    def _are_flags(self, place: int) -> bool:
        return self._mostly(place, lambda cell: cell.lower() in FLAGS)


def _is_path(cell: str) -> bool:
    return names_media(cell) or "/" in cell or "\\" in cell
