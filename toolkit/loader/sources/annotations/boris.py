"""BORIS: its project, and its exports of tabular and of aggregated events.

An observation's clock runs on through all the files of its first player, and starts at its time offset.
"""

import csv
import math
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import accumulate, chain
from typing import NamedTuple

from toolkit.errors import DataError
from toolkit.loader.sources.annotations.annotation import Annotation
from toolkit.loader.sources.annotations.file import AnnotationFile
from toolkit.loader.sources.rows import names_media
from toolkit.registry import ANNOTATIONS

_NO_SUBJECT = "No focal subject"
_NO_VIDEO = "live observations, or ones of pictures"
_OTHER_PLAYERS = "only the videos of each observation's first player are used."
_Row = tuple[int, dict[str, str]]


class _Event(NamedTuple):
    """A state's start or stop has no `end`. Only a tabular export says which of them it is, as its `kind`."""

    place: int | str
    subject: str
    behavior: str
    modifiers: str
    time: float
    end: float | None
    kind: str | None = None


@ANNOTATIONS.register()
def boris_project(file: AnnotationFile) -> Iterator[Annotation]:
    if not file.has("observations", "behaviors_conf"):
        return
    states = {each["code"] for each in file.json["behaviors_conf"].values() if "state" in each["type"].lower()}
    for name, observation in file.json["observations"].items():
        place = f"observation '{name}'"
        if observation["type"] != "MEDIA":
            file.leave_out(place, _NO_VIDEO)
            continue
        videos, lengths = observation["file"]["1"], observation.get("media_info", {}).get("length", {})
        if sum(map(bool, observation["file"].values())) > 1:
            file.say(_OTHER_PLAYERS)
        events = [
            _Event(f"{place}, event {number}", subject, code, modifiers, float(time), None if code in states else time)
            for number, (time, subject, code, modifiers, *_) in enumerate(observation["events"], 1)
        ]
        offset, interval = float(observation.get("time offset") or 0), observation.get("observation time interval")
        playlist = [(video, lengths.get(video)) for video in videos]
        yield from _observation(file, place, playlist, offset, events)
        if interval and any(interval):
            watched = Annotation("", place, "", interval[0], interval[1] or math.inf, watched=True)
            yield from _in_files(file, playlist, [watched])


@ANNOTATIONS.register()
def boris_export(file: AnnotationFile) -> Iterator[Annotation]:
    observations: dict[str, list[_Row]] = defaultdict(list)
    tables = file.table("Subject", "Behavior", "Start (s)", "Stop (s)"), file.table("Subject", "Behavior", "Time")
    for line, row in chain(*tables, _without_header(file)):
        observations[row.get("Observation id", "")].append((line, row))
    for rows in observations.values():
        events = []
        for file.line, row in rows:
            start, kind = _number(row.get("Start (s)") or row["Time"]), row.get("Status") or row.get("Behavior type")
            end = start if kind == "POINT" else _number(row["Stop (s)"]) if "Stop (s)" in row else None
            modifiers = "|".join(cell for title, cell in row.items() if title.startswith("Modifier") and cell)
            events.append(_Event(file.line, row["Subject"], row["Behavior"], modifiers, start, end, kind))
        if playlist := _playlist(file, [row for _, row in rows], events):
            above = next(iter(_above(file, "Time offset (s)")), "0")
            yield from _observation(
                file, rows[0][0], playlist, _number(rows[0][1].get("Time offset (s)", above)), events
            )
        else:
            file.leave_out(rows[0][0], _NO_VIDEO)


def _without_header(file: AnnotationFile) -> Iterator[_Row]:
    """Aggregated events, whose columns are known from the one that says STATE or POINT."""
    first = re.match(r"[^\t]*\t\d{4}-\d\d-\d\d .*\t(STATE|POINT)\t[\d.]+\t", "".join(file.head[:1]))
    titles = ["Subject", "Behavior", "Category", "Modifiers", "Behavior type", "Start (s)", "Stop (s)"]
    for line, cells in file.rows("\t") if first else ():
        kind = max(at for at, cell in enumerate(cells) if cell in ("STATE", "POINT"))
        row = dict(zip(titles, cells[kind - 4 :], strict=False)) | {"Observation id": cells[0]}
        at = next((at for at, cell in enumerate(cells) if at and names_media(cell)), None)
        yield line, row | ({"Media file": cells[at], "Total length": cells[at + 1]} if at else {})


def _playlist(file: AnnotationFile, rows: list[dict[str, str]], events: list[_Event]) -> list[tuple[str, float | None]]:
    """Version 8 gives the files with their lengths. Earlier ones list them above the table, or only in its rows."""
    if "|player #" in (source := rows[0].get("Source", "")) or _above(file, "Player #2"):
        file.say(_OTHER_PLAYERS)
    if source.startswith("player #1:"):
        videos = source.removeprefix("player #1:").partition("|")[0].split(";")
        lengths = rows[0]["Media duration (s)"].partition("|")[0].split(";")
        return list(zip(videos, map(_number, lengths), strict=True))
    in_order = (row for _, row in sorted(zip(events, rows, strict=True), key=lambda pair: pair[0].time))
    named = (row.get("Media file name") or row.get("Media file path") or row.get("Media file", "") for row in in_order)
    listed = _above(file, "Player #1")
    playlist = [(video, file.seconds(video)) for video in listed or dict.fromkeys(filter(names_media, named))]
    known, total = [seconds for _, seconds in playlist if seconds], rows[0].get("Total length")
    if not listed and total and 0 < len(known) == len(playlist) and sum(known) < _number(total) - 1:
        raise DataError(
            f"{file.place(events[0].place)}: this observation lasts {total} s, and the videos that it names only "
            f"{sum(known):.0f} s, so its times cannot be placed. Give the .boris project in place of this export."
        )
    return playlist


def _above(file: AnnotationFile, title: str) -> list[str]:
    """The values of a tabular export's lines above its table."""
    rows = (next(csv.reader([line], delimiter=mark)) for line in file.head if title in line for mark in "\t,;")
    return [cells[1].strip() for cells in rows if cells[0] == title and "".join(cells[1:2]).strip()]


def _number(cell: str) -> float:
    return float(cell.replace(",", "."))


def _observation(
    file: AnnotationFile,
    place: int | str,
    playlist: list[tuple[str, float | None]],
    offset: float,
    events: list[_Event],
) -> Iterator[Annotation]:
    yield from (Annotation(video, place) for video, _ in playlist)
    if any(event.modifiers not in ("", "None") for event in events):
        file.say("the modifiers of its behaviors are not used.")
    ranges = (
        Annotation(
            "", event.place, event.behavior, event.time - offset, end - offset, tier=event.subject or _NO_SUBJECT
        )
        for event, end in _paired(file, events)
    )
    yield from _in_files(file, playlist, ranges)


def _paired(file: AnnotationFile, events: list[_Event]) -> Iterator[tuple[_Event, float]]:
    started: dict[tuple[str, ...], _Event] = {}
    for event in sorted(events, key=lambda event: event.time):
        if event.end is not None:
            yield event, float(event.end)
        elif start := started.pop(event[1:4], None):
            yield start, event.time
        elif event.kind == "STOP":  # Taken for a start, it would turn every later pause into a range.
            raise DataError(
                f"{file.place(event.place)}: '{event.behavior}' stops at {event.time:g} s and has no start. "
                "Export the whole observation, or give the .boris project."
            )
        else:
            started[event[1:4]] = event
    for event in started.values():
        raise DataError(
            f"{file.place(event.place)}: '{event.behavior}' starts at {event.time:g} s and never stops. "
            "Fix the unpaired events in BORIS."
        )


def _in_files(
    file: AnnotationFile, playlist: list[tuple[str, float | None]], ranges: Iterable[Annotation]
) -> Iterator[Annotation]:
    """The first and the last file take whatever is outside them all, so that it is reported."""
    lengths = [seconds or file.seconds(video) or 0.0 for video, seconds in playlist[:-1]]
    if 0 in lengths:
        raise DataError(f"{file.path}: {playlist[lengths.index(0)][0]} was not found, and later times count from it.")
    starts = [0.0, *accumulate(lengths)]
    for each in ranges:
        start, end = float(each.start or 0), float(each.end or 0)
        for (video, _), first, last in zip(playlist, starts, [*starts[1:], math.inf], strict=True):
            if start < last and (start >= first or end > first or not first):
                own = (max(start, first) if first else start) - first, min(end, last) - first
                yield each._replace(video=video, start=round(own[0], 6), end=round(own[1], 6))
