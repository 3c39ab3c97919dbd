"""A line of --predict as the terminal shows it."""

from collections.abc import Iterable, Iterator

from toolkit.runtime.log import printable
from toolkit.tasks.predict import Line

_BAR_WIDTH = 20
_MOST_EVENTS_SHOWN = 30


def rows_of(line: Line) -> Iterator[str]:
    if "start" in line:
        yield _timed(line)
        return
    if "events" in line:
        yield from _summary(line)
    yield from _bars((entry["name"], entry["score"]) for entry in line["top"])
    if "labels" in line:
        yield f"  {_labels(line)}"
    if line.get("unfamiliar"):
        yield "  Unfamiliar: this is unlike the training data, so do not rely on these scores."


def _summary(line: Line) -> Iterator[str]:
    timed = sorted([*line.get("statuses", []), *line["events"]], key=lambda entry: entry["start"])
    yield f"  {line['caution']}"
    yield "  Events:" if timed else "  Events: none"
    yield from map(_timed, timed[:_MOST_EVENTS_SHOWN])
    if len(timed) > _MOST_EVENTS_SHOWN:
        yield f"    and {len(timed) - _MOST_EVENTS_SHOWN} more, which --events lists"
    if line["shares"]:
        yield "  Share of the time:"
        yield from _bars(line["shares"].items())
    yield "  As one clip, which is not reliable:"


def _timed(line: Line) -> str:
    clock = f"  ({line['clock'][:19].replace('T', ' ')})" if "clock" in line else ""
    if "status" in line:
        return f"  {line['start']:8.2f} s{'':13}the picture is {line['status']}{clock}"
    scores = "  ".join(f"{entry['score']:6.1%} {printable(entry['name'])}" for entry in line.get("top", [line]))
    end = "ongoing   " if line.get("ongoing") else f"{line['end']:8.2f} s"
    notes = [*([_labels(line)] if "labels" in line else []), *(["(unfamiliar)"] if line.get("unfamiliar") else [])]
    return f"  {line['start']:8.2f} - {end}  {'  '.join([scores, *notes])}{clock}"


def _bars(shares: Iterable[tuple[str, float]]) -> Iterator[str]:
    return (
        f"  {share:6.1%}  {'#' * round(share * _BAR_WIDTH):{_BAR_WIDTH}}  {printable(name)}" for name, share in shares
    )


def _labels(line: Line) -> str:
    return f"labels: {', '.join(map(printable, line['labels'])) or 'none'}"
