"""From labels as they are written to class ids."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from toolkit.errors import DataError, suggest
from toolkit.loader.sources.rows import SEPARATORS, unquoted
from toolkit.loader.sources.text import numbered_lines

_NUMBER = re.compile(r"[-+]?\d{1,12}(?:,0+|\.\d*(?:[eE][-+]\d\d?)?|E\+\d\d?)?")
_NUMBERS = re.compile(rf"(?:[-+.\d{SEPARATORS}]|[eE][-+])+")
_LARGEST_LABEL = 10**12
_ID_AND_NAME = re.compile(rf"""["']?(\d{{1,9}})(?:\.0*)?["']?[:{SEPARATORS}]+(.+)""")


def as_number(label: Any) -> int | None:
    """The whole number that a label spells, as in `3`, `3.0` and `3.00e+00`."""
    if not _NUMBER.fullmatch(str(label)):
        return None
    number = float(str(label).replace(",", "."))
    return int(number) if number.is_integer() and abs(number) < _LARGEST_LABEL else None


def are_names(labels: Sequence[Any]) -> bool:
    """By majority, so that one mistyped number is an error and does not turn all numbers into names."""
    counts = Counter(labels)
    return sum(count for label, count in counts.items() if not _NUMBERS.fullmatch(str(label))) > len(labels) / 2


def in_class_order(names: Sequence[str] | set[str]) -> list[str]:
    """Sorted and unique. Where all are numbers, 2 comes before 10."""
    unique = sorted(set(names))
    return sorted(unique, key=int) if all(re.fullmatch(r"\d{1,15}", name) for name in unique) else unique


@dataclass(frozen=True)
class Labelling:
    """What the config says about one split's labels. The keys are for messages."""

    num_classes: int | None = None
    class_names: list[str] | None = None
    offset: int = 0
    split_key: str = "DATASET.train"
    count_key: str = "MODEL.head.num_classes"

    def ids(self, labels: Sequence[Any], origin: Callable[[int], str], *, named: bool) -> np.ndarray:
        by_name = {name: number for number, name in enumerate(self.class_names or [])}
        by_label: dict[Any, int] = {}
        for label in dict.fromkeys(labels):
            number = None if named else as_number(label)
            if number is None and str(label) not in by_name:
                raise DataError(f"{origin(labels.index(label))}: {self._unknown(str(label), named)}")
            by_label[label] = by_name[str(label)] if number is None else number - self.offset
        ids = np.fromiter(map(by_label.__getitem__, labels), np.int64, len(labels))
        self._check_range(ids, origin, named)
        return ids

    def _unknown(self, label: str, named: bool) -> str:
        if self.class_names and (named or not _NUMBERS.fullmatch(label)):
            return f"'{label}' is not one of the {len(self.class_names)} classes. {suggest(label, self.class_names)}"
        return f"the label '{label}' is not one whole number. Give each sample a single class id, or name all classes."

    def _check_range(self, ids: np.ndarray, origin: Callable[[int], str], named: bool) -> None:
        outside = ids < 0 if self.num_classes is None else (ids < 0) | (ids >= self.num_classes)
        if not outside.any():
            return
        first = int(outside.argmax())
        if named:
            names = self.class_names or []
            raise DataError(
                f"{origin(first)}: '{names[ids[first]]}' is one of {len(names)} classes, but {self.count_key} is "
                f"{self.num_classes}. Set it to {len(names)}."
            )
        fault = f"is below {self.offset}"
        if self.num_classes is not None:
            last = self.num_classes - 1 + self.offset
            fault = f"is outside {self.offset}-{last} ({self.count_key} is {self.num_classes})"
        remedy = self._remedy(int(ids.min()) + self.offset, int(ids.max()) + self.offset)
        raise DataError(f"{origin(first)}: label {ids[first] + self.offset} {fault}.\n{remedy}")

    def _remedy(self, low: int, high: int) -> str:
        span = f"The labels run from {low} to {high}"
        if low < 0:
            return f"{span}; remove the samples that have no class."
        if low < self.offset:
            return f"{span}, but {self.split_key}.label_offset is {self.offset}; set it to {low}."
        if low >= 1 and high == self.num_classes:
            return f"{span}; if they count from 1, set {self.split_key}.label_offset: 1."
        return f"{span}; correct the label, or set {self.count_key}: {high - self.offset + 1}."


def read_label_list(file: Path) -> list[str]:
    """Class names from lines of `id name`, counted from 0 or 1, or of names alone."""
    lines = [(number, text) for number, line in numbered_lines(file) if (text := line.strip(SEPARATORS))]
    matches = [_ID_AND_NAME.fullmatch(line) for _, line in lines]
    if sum(map(bool, matches)) <= len(lines) / 2:
        names = [unquoted(line) for _, line in lines]
    else:
        after_titles = next(place for place, match in enumerate(matches) if match)
        names = _in_id_order(file, lines[after_titles:])
    if not names:
        raise DataError(f"{file}: it names no classes. Each line should hold an id and a name, as in '0 abseiling'.")
    name, uses = Counter(names).most_common(1)[0]
    if uses > 1:
        raise DataError(f"{file}: {uses} classes are called '{name}'. Give each a name of its own.")
    return names


def _in_id_order(file: Path, lines: list[tuple[int, str]]) -> list[str]:
    names: dict[int, str] = {}
    for number, line in lines:
        match = _ID_AND_NAME.fullmatch(line)
        if match is None:
            raise DataError(f"{file}, line {number}: expected an id and a name, but found '{line[:200]}'.")
        if int(match[1]) in names:
            raise DataError(f"{file}, line {number}: id {match[1]} is already '{names[int(match[1])]}'.")
        names[int(match[1])] = unquoted(match[2])
    first = min(min(names), 1)
    ids = range(first, first + len(names))
    if missing := [number for number in ids if number not in names]:
        raise DataError(f"{file}: no line has id {missing[0]}. The ids must count from 0 or 1 without a gap.")
    return [names[number] for number in ids]
