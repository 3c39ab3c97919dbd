"""From labels as they are written to class ids."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from toolkit.errors import DataError, suggest
from toolkit.loader.sources.left_out import say_once
from toolkit.loader.sources.names import canonical
from toolkit.loader.sources.rows import SEPARATORS
from toolkit.target import BACKGROUND

_NUMBER = re.compile(r"[-+]?\d{1,12}(?:,0+|\.\d*(?:[eE][-+]\d\d?)?|E\+\d\d?)?")
_NUMBERS = re.compile(rf"(?:[-+.\d{SEPARATORS}]|[eE][-+])+")
_LARGEST_LABEL = 10**12
_MOST_FLAGS = 500_000_000  # Each takes 8 bytes.
_BLANKS = {"nan", "<na>", "na", "n/a", "#n/a", "#ref!", "#value!", "null", "-1", "?"}


def as_number(label: Any) -> int | None:
    """The whole number that a label spells, as in `3`, `3.0` and `3.00e+00`."""
    if not _NUMBER.fullmatch(str(label)):
        return None
    number = float(str(label).replace(",", "."))
    return int(number) if number.is_integer() and abs(number) < _LARGEST_LABEL else None


def parts(label: str) -> list[str]:
    """The names in a cell such as `run; jump`."""
    if ";" not in label:
        return [label] if label else []
    return list(dict.fromkeys(filter(None, map(str.strip, label.split(";")))))


def are_names(labels: Sequence[Any]) -> bool:
    """By majority, so that one mistyped number is an error and does not turn all numbers into names."""
    counts = Counter(labels)
    return sum(count for label, count in counts.items() if not _NUMBERS.fullmatch(str(label))) > len(labels) / 2


def in_class_order(names: Sequence[str] | set[str]) -> list[str]:
    """Sorted and unique, with the background last. Where all are numbers, 2 comes before 10."""
    unique = sorted(set(names) - {BACKGROUND})
    if all(re.fullmatch(r"\d{1,15}", name) for name in unique):
        unique.sort(key=int)
    return unique + [BACKGROUND] * (BACKGROUND in names)


def point_out_spellings(labels: Sequence[Any]) -> None:
    """Labels that differ only in case, letter width or a final full stop stay apart, since `a` and `A` may be meant."""
    alike = defaultdict(list)
    for label, count in Counter(labels).items():
        alike[unicodedata.normalize("NFKC", str(label)).casefold().rstrip(". \u3002")].append(f"'{label}' ({count})")
    for form, spellings in alike.items():
        if form in _BLANKS:
            say_once(f"The label {spellings[0]} is a class. If it means that a sample has none, remove those samples.")
        if len(spellings) > 1:
            say_once(f"The labels {' and '.join(spellings)} are separate classes. If they are one, spell them alike.")


def require_room_for_flags(samples: int, classes: int, where: object) -> None:
    if samples * classes > _MOST_FLAGS:
        raise DataError(
            f"{where} has {samples:,} samples. With several labels among {classes:,} classes, a split may have at most "
            f"{_MOST_FLAGS // classes:,} of them. Use a part of the set."
        )


@dataclass(frozen=True)
class Labelling:
    """What the config says about one split's labels. The keys are for messages."""

    num_classes: int | None = None
    class_names: list[str] | None = None
    offset: int = 0
    split_key: str = "DATASET.train"
    count_key: str = "MODEL.head.num_classes"

    def ids(self, labels: Sequence[Any], origin: Callable[[int], str], *, named: bool) -> np.ndarray:
        by_name = {canonical(name): number for number, name in enumerate(self.class_names or [])}
        by_label: dict[Any, int] = {}
        for label in dict.fromkeys(labels):
            number = None if named else as_number(label)
            name = canonical(str(label))
            if number is None and name not in by_name:
                raise DataError(f"{origin(labels.index(label))}: {self._unknown(str(label), named)}")
            by_label[label] = by_name[name] if number is None else number - self.offset
        ids = np.fromiter(map(by_label.__getitem__, labels), np.int64, len(labels))
        self._check_range(ids, origin, named)
        return ids

    def flags(self, labels: Sequence[Sequence[Any]], origin: Callable[[int], str], *, named: bool) -> np.ndarray:
        """The 0/1 array [samples, classes] of samples that each have any number of labels."""
        owners = np.repeat(np.arange(len(labels)), [len(own) for own in labels])
        ids = self.ids([label for own in labels for label in own], lambda at: origin(int(owners[at])), named=named)
        count = self.num_classes or len(self.class_names or ()) or int(ids.max(initial=0)) + 1
        require_room_for_flags(len(labels), count, self.split_key)
        flags = np.zeros((len(labels), count), np.int64)
        flags[owners, ids] = 1
        return flags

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
