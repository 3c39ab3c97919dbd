"""The lines of --predict as what to show when, for subtitles, a page or a video."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

_SHORTEST = 2.0  # For a state that lasts to the end of a stream.

Line = Mapping[str, Any]


class Caption(NamedTuple):
    start: float
    end: float
    name: str
    score: float | None
    """None for a state of the camera, and for a label beyond `--topk`."""

    @property
    def text(self) -> str:
        return self.name if self.score is None else f"{self.name} {self.score:.0%}"


def captions_of(lines: Sequence[Line], seconds: float) -> list[Caption]:
    """In order of start. A long video is captioned by its events, and not by its one answer."""
    lines = [part for line in lines for part in _parts(line)]
    windows = [line for line in lines if "top" in line]
    statuses = [line for line in lines if "status" in line]
    captions = [Caption(line["start"], line["end"], line["name"], line["score"]) for line in lines if "name" in line]
    for line, after in zip(statuses, [*statuses[1:], None], strict=False):
        if line["status"] != "ok":
            end = after["start"] if after else seconds if seconds > line["start"] else line["start"] + _SHORTEST
            captions.append(Caption(line["start"], end, f"[{line['status']} picture]", None))
    for line, (start, end) in zip(windows, _own_times(windows, seconds), strict=True):
        scores = {entry["name"]: entry["score"] for entry in line["top"]}
        captions += [Caption(start, end, name, scores.get(name)) for name in line.get("labels", list(scores)[:1])]
        if line.get("unfamiliar"):
            captions.append(Caption(start, end, "[unfamiliar picture]", None))
    return sorted(captions, key=lambda caption: caption.start)


def _parts(line: Line) -> list[Line]:
    return [*line["events"], *line.get("statuses", [])] if "events" in line else [line]


def _own_times(windows: Sequence[Line], seconds: float) -> Iterator[tuple[float, float]]:
    """Windows that overlap meet in the middle of what they share."""
    spans = [(line.get("start", 0.0), line.get("end", seconds)) for line in windows]
    for at, (start, end) in enumerate(spans):
        before, after = spans[at - 1][1] if at else start, spans[at + 1][0] if at + 1 < len(spans) else end
        yield max(start, (start + before) / 2), min(end, (end + after) / 2)
