"""A whole list or table, kept as columns."""

import os
import re
from array import array
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, partial
from pathlib import Path

from toolkit.errors import DataError
from toolkit.loader.sources.labels import parts
from toolkit.loader.sources.left_out import LeftOut, say_once
from toolkit.loader.sources.lists import list_entries
from toolkit.loader.sources.names import canonical, is_split
from toolkit.loader.sources.samples import Unlabelled

_ITEM = r"""'[^']*'|"[^"]*"|\d+"""
_PYTHON_LIST = re.compile(rf"""\[(?:(?:{_ITEM})(?:, ?(?:{_ITEM}))*)?\]""")
_HOLDS_RANGES = re.compile(r"\[ ?\d[\d.:]* ?(?:to|-|,) ?\d[\d.:]* ?\]")
_NAME_AND_TIMES = re.compile(r"\D+( \d[\d.:]*){2}")


@dataclass
class Listing:
    """`ranges`, `groups`, `names` and `splits` are empty where the list has no such column.

    A label may be several with `;` between them, or be empty. `excerpts` says that nobody looked outside the ranges.
    """

    paths: list[str] = field(default_factory=list)
    labels: list[str] = field(default_factory=list)
    lines: "array[int]" = field(default_factory=lambda: array("L"))
    ranges: list[tuple[float, float] | None] = field(default_factory=list)
    groups: list[str] = field(default_factory=list)
    names: list[str] = field(default_factory=list)
    splits: list[str] = field(default_factory=list)
    left_out: list[LeftOut] = field(default_factory=list)
    excerpts: bool = False
    places: list[str] = field(default_factory=list)
    """Where each row is written, in place of `lines`, if it comes from an annotation file."""

    def of_split(self, split: str) -> "Listing":
        part = self.take([row for row, own in enumerate(self.splits) if own == split])
        return replace(part, left_out=self.left_out if split == self.splits[0] else [])

    def take(self, rows: Sequence[int]) -> "Listing":
        return Listing(
            [self.paths[row] for row in rows],
            [self.labels[row] for row in rows],
            self.lines and array("L", (self.lines[row] for row in rows)),
            self.ranges and [self.ranges[row] for row in rows],
            self.groups and [self.groups[row] for row in rows],
            self.names and [self.names[row] for row in rows],
            places=self.places and [self.places[row] for row in rows],
        )


def read_list(
    file: Path,
    *,
    counted: bool = False,
    exists: Callable[[str], bool] = os.path.exists,
    encoding: str | None = None,
    several: bool = False,
) -> Listing:
    """With `counted`, the list may give a frame count before the label. A path that `exists` is never a title.

    With `several`, spaces may separate a sample's class ids.
    """
    listing, ranges, shared = Listing(), {}, cache(partial(_tidy, several=several))  # Rows of a class share one string.
    for entry in list_entries(file, counted, exists, encoding, listing.left_out):
        if entry.range:
            ranges[len(listing.paths)] = entry.range
        listing.excerpts |= entry.excerpt
        if entry.group is not None:
            listing.groups.append(entry.group)
        if entry.split:
            listing.splits.append(entry.split)
        if entry.name is not None:
            listing.names.append(shared(entry.name))
        listing.paths.append(entry.path.replace("\\", "/"))
        listing.labels.append(shared(entry.label))
        listing.lines.append(entry.line)
    if not listing.paths:
        raise Unlabelled(f"{file}: it lists no samples. Each line should hold a path and a label.")
    _require_clear_labels(file, listing)
    listing.ranges = [ranges.get(row) for row in range(len(listing.paths))] if ranges else []
    return listing


def _tidy(label: str, several: bool) -> str:
    if _PYTHON_LIST.fullmatch(label):
        label = ";".join(name[1:-1] if name[0] in "'\"" else name for name in re.findall(_ITEM, label))
    elif several and re.fullmatch(r"\d+( \d+)+", label) and len(set(ids := label.split())) == len(ids):
        label = ";".join(ids)
    return ";".join(parts(canonical(label)))


def _require_clear_labels(file: Path, listing: Listing) -> None:
    """Several labels with no `;` between them, or more columns, would else become a class of their own."""
    labels = dict.fromkeys(listing.labels)
    endings = {label.rpartition(" ")[2] if " " in label else "" for label in labels}
    if (len(endings) > 1 and all(map(is_split, endings))) or all(map(_NAME_AND_TIMES.fullmatch, labels)):
        raise DataError(
            f"{file}, line {listing.lines[0]}: '{listing.labels[0][:200]}' is a label and more columns. "
            "Separate them with commas, under a header such as path,label,start,end,split."
        )
    timed = list(filter(_HOLDS_RANGES.search, labels))
    if 2 * len(timed) > len(labels) and any(";" in label for label in timed):
        raise DataError(
            f"{file}, line {listing.lines[listing.labels.index(timed[0])]}: '{timed[0][:200]}' has times within the "
            "label. Give each range a row of its own, under the header path,start,end,label."
        )
    joined = [label for label in labels if len(words := set(re.split(r"[ ,|]+", label))) > 1 and words <= labels.keys()]
    for label in joined:
        place = f"{file}, line {listing.lines[listing.labels.index(label)]}: '{label[:200]}'"
        if joined != [label] or re.search(r"[,|]|^[\d ]+$", label):
            raise DataError(f"{place} is several labels. Put ; between them.")
        say_once(f"{place} is taken for one class, though each of its words is a class too.")
