"""Descriptors in memory that stand in for their samples, once the files are gone."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from toolkit.fitting.descriptors.base import Descriptor
from toolkit.fitting.descriptors.over_time import Series

MOST_BYTES = 2**29


class Column(NamedTuple):
    """A descriptor by its name. `copy` numbers a jittered copy of the samples, or is 0 for themselves."""

    descriptor: str
    copy: int = 0


@dataclass
class Shelf:
    """In each column, a series for each content key. That of a clip has one row."""

    columns: dict[Column, dict[str, Series]] = field(default_factory=dict)
    size: int = 0

    def get(self, descriptor: Descriptor, key: str | None, copy: int = 0) -> Series | None:
        return self.columns.get(Column(str(descriptor), copy), {}).get(key or "")

    def put(self, descriptor: Descriptor, key: str, series: Series, copy: int = 0) -> None:
        self.columns.setdefault(Column(str(descriptor), copy), {})[key] = series
        self.size += series.values.nbytes

    def only(self, descriptors: Iterable[Descriptor]) -> dict[Column, dict[str, Series]]:
        names = set(map(str, descriptors))
        return {column: entries for column, entries in self.columns.items() if column.descriptor in names}
