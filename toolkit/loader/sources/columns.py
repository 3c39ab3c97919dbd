"""One row of a table, read by the roles of its columns."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from toolkit.errors import DataError
from toolkit.loader.sources.names import canonical, split_named, words
from toolkit.loader.sources.roles import EDGE, FLAGS, Roles
from toolkit.loader.sources.times import time_range

_UNITS = "frames?|f|idx|index|ms|msec|millis|milliseconds|min|minutes"
_UNREAD_EDGE = re.compile(rf"{EDGE}(?:{_UNITS})+|(?:{_UNITS})+{EDGE}")
_OF_NO_MATTER = {"", "unnamed", "id", "index", "note", "notes", "comment", "comments", "width", "height", "is cc"}


class Entry(NamedTuple):
    line: int
    path: str
    label: str
    range: tuple[float, float] | None = None
    group: str | None = None
    split: str | None = None
    name: str | None = None
    """The class's name, where `label` is its id."""
    excerpt: bool = False
    """Nobody has looked outside the range."""


class Columns(Roles):
    @classmethod
    def of(cls, titles: list[str], rows: Sequence[Sequence[str]]) -> "Columns | None":
        """None if these are not the titles of a table with paths and labels. `rows` are the first few below them."""
        columns = cls(titles, rows)
        return columns if "path" in columns.places and ("label" in columns.places or columns.classes) else None

    @property
    def has_tags(self) -> bool:
        """Whether spaces separate several labels, as on Kaggle."""
        return "label" in self.places and self.titles[self.places["label"]].lower() == "tags"

    @property
    def may_be_empty(self) -> bool:
        """Whether a row may have no label, which is so where it may have several."""
        return bool(self.classes) or self.has_tags or words(self.titles[self.places["label"]]) == ["labels"]

    @property
    def unused(self) -> list[str]:
        """The titles of the columns that are not read, and may matter."""
        used = {*self.places.values(), *self.classes}
        rest = (title for place, title in enumerate(self.titles) if place not in used)
        return [title for title in rest if " ".join(words(title)) not in _OF_NO_MATTER or title.isdigit()]

    def require_clear(self) -> None:
        for role, rival in self.rivals.items():
            one, other = self.titles[self.places[role]], self.titles[rival]
            raise DataError(f"the {role} could be in the column '{one}' or '{other}'. Name just one of them `{role}`.")
        edges = self.places.keys() & {"start", "end"}
        for title in () if edges else self.unused:
            if _UNREAD_EDGE.fullmatch("".join(words(title))):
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
        if "segment" in row:
            edges = re.split("[;,]", row["segment"].strip("[]()") or ",")
            if len(edges) != 2:
                raise DataError(f"'{row['segment']:.80}' is not one start and one end. Give each range a row.")
            row["start"], row["end"] = map(str.strip, edges)
        if self.classes:
            row["label"] = self._flagged(cells)
        elif self.has_tags:
            row["label"] = ";".join(row["label"].split())
        uneventful = row.get("start") == row.get("end") == ""
        for role in ("path", "split") if uneventful or self.may_be_empty else ("path", "label", "split"):
            if row.get(role) == "":
                other = " If it truly has none, title the column `labels`." * (role == "label")
                raise DataError(f"it has no {role}. Fill that in, or remove the row.{other}")
        if "\n" in row["path"] + row["label"]:
            raise DataError("its path or its label has a line break. Look for a quote that is not closed.")
        split = split_named(row["split"])[0] if "split" in row else None
        if "split" in row and not split:
            raise DataError(f"its split is '{row['split']:.80}'. Write train, val or test.")
        start, end = (row.get(edge, "").replace(",", "." if decimal_comma else ",") for edge in ("start", "end"))
        span = time_range(start, end) if start or end else None
        group = canonical(row["group"]) if "group" in row else None
        label, name = (row.get(role, "").replace("\xa0", " ") for role in ("label", "name"))
        excerpt = self.titles[self.places["path"]] == "youtube_id"  # Kinetics labels ten seconds of each video.
        return Entry(line, row["path"], label, span, group, split, name or label if "name" in row else None, excerpt)

    def _flagged(self, cells: list[str]) -> str:
        for place in self.classes:
            if cells[place] and cells[place].lower() not in FLAGS:
                raise DataError(f"'{cells[place]:.80}' under '{self.titles[place]}' is neither 0 nor 1.")
        return ";".join(self.titles[place] for place in self.classes if FLAGS.get(cells[place].lower()))
