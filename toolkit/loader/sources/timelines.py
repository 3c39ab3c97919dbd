"""What is known to happen when, in a recording."""

from dataclasses import dataclass
from typing import NamedTuple


class Span(NamedTuple):
    start: float
    end: float
    label: int


@dataclass(frozen=True)
class Timeline:
    """`spans` are the labelled ranges by their start, and may overlap.

    `complete` says that nothing happens outside them. Otherwise nobody has looked there.
    """

    path: str
    seconds: float
    spans: tuple[Span, ...]
    complete: bool = True
    group: str | None = None
