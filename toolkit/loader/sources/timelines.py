"""What is known to happen when, in a recording."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple


class Span(NamedTuple):
    start: float
    end: float
    label: int


@dataclass(frozen=True)
class Timeline:
    """`spans` are the labelled ranges by their start, and may overlap.

    `complete` says that nothing happens outside them. Otherwise nobody has looked there, except in `quiet`: the ranges
    that are labelled as holding nothing.
    """

    path: str
    seconds: float
    spans: tuple[Span, ...]
    complete: bool = True
    group: str | None = None
    quiet: tuple[tuple[float, float], ...] = ()

    def gaps(self) -> list[tuple[float, float]]:
        """The stretches in which it is known that nothing happens."""
        unknown = [] if self.complete else _outside(self.quiet, self.seconds)
        return _outside([*unknown, *((span.start, span.end) for span in self.spans)], self.seconds)


def _outside(ranges: Iterable[tuple[float, float]], seconds: float) -> list[tuple[float, float]]:
    free, reached = [], 0.0
    for start, end in [*sorted(ranges), (seconds, seconds)]:
        if start > reached:
            free.append((reached, start))
        reached = max(reached, end)
    return free
