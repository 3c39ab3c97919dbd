"""What a reader of annotations yields."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple


class Annotation(NamedTuple):
    """One labelled range of a recording. With no range the label is the whole file's, and with neither it is listed.

    Args:
        video: Its name, id, path or URL as written, or several to try in turn.
        place: Where this is written, for messages: a line number, or words.
        label: The class.
        start, end: Seconds, or text such as `0:01:15.5`. Equal ones are a point event. `math.inf` is the video's end.
        frames: Whether these are frame numbers, counted from 0, with `end` the first frame after the range.
        tier: The track, subject or attribute that it belongs to. `DATASET.annotations.tiers` chooses among them.
        optional: Whether its tier is used only when it is chosen.
        watched: Whether this is, in place of a label, a stretch that was annotated where the rest was not.
        split, group: As the columns of a table.

    Example:
        >>> Annotation("cam1.mp4", place=2, label="fall", start=3.4, end=6)
    """

    video: str | tuple[str, ...]
    place: int | str
    label: str = ""
    start: float | str | None = None
    end: float | str | None = None
    frames: bool = False
    tier: str = ""
    optional: bool = False
    watched: bool = False
    split: str | None = None
    group: str | None = None


def runs(annotations: Iterable[Annotation]) -> Iterator[Annotation]:
    """Ranges that touch, and differ in nothing else, as one. Some tools write a row for each frame or second."""
    alike: dict[Annotation, list[tuple[float, float, int | str]]] = {}
    for each in annotations:
        span = float(each.start or 0), float(each.end or 0), each.place
        alike.setdefault(each._replace(place=0, start=None, end=None), []).append(span)
    for kind, spans in alike.items():
        (first, last, origin), *rest = sorted(spans, key=lambda span: span[:2])
        for start, end, place in rest:
            if start > last:
                yield kind._replace(place=origin, start=first, end=last)
                first, origin = start, place
            last = max(last, end)
        yield kind._replace(place=origin, start=first, end=last)
