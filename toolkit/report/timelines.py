"""What was labelled and what was found, on one timeline for each recording."""

import colorsys
import os
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from toolkit.inference.event_metrics import Truth, total
from toolkit.inference.events import Event
from toolkit.inference.recordings import EventEvaluation
from toolkit.loader.sources.timelines import Span, Timeline
from toolkit.report.page import Markup, Part, bar, counted, section, table, tag, tile, two_lines

_OPEN, _MOST_RECORDINGS, _MOST_BARS = 6, 100, 30_000
_COLOURS = ("#2f6fde", "#e8871e", "#1b9e77", "#d6336c", "#7950f2", "#8c6d31", "#22b8cf", "#c0ca33", "#343a40")
_GOLDEN = 0.618034


def event_parts(found: EventEvaluation | None) -> list[Part]:
    if found is None:
        return []
    parts = [partial(_tiles, found.figures), partial(_classes_part, found.figures, "")]
    return [*parts, partial(_timelines_part, found), _divider]


def tuned_event_parts(figures: Mapping[str, Any] | None) -> list[Part]:
    if figures is None:
        return []
    basis = "These figures are of the held-out recordings that the events were tuned on, so they are a little high. "
    return [partial(_tiles, figures), partial(_classes_part, figures, basis), _divider]


def _divider() -> Markup:
    return tag("h2", "The ranges, each taken as one sample", class_="divider")


def _tiles(figures: Mapping[str, Any]) -> Markup:
    events = figures["events"]
    return tag(
        "div",
        tile("Time accuracy", _shown(figures["time_accuracy"], "{:.1%}"), "of the labelled time is right"),
        tile("Event F1", _shown(figures["event_f1"], "{:.2f}"), f"at an overlap (IoU) of {events['overlap']}"),
        tile(
            "False alarms an hour",
            _shown(figures["false_alarms_per_hour"], "{:.1f}"),
            f"{events['false_alarms']:,} in {events['hours']:.3g} hours",
        ),
        tile("Alarm delay", _shown(figures["alarm_delay"], "{:.1f} s"), "median, from a range's start"),
        class_="tiles",
    )


def _classes_part(figures: Mapping[str, Any], basis: str) -> Markup:
    rows = [
        [
            name if row["threshold"] is None else two_lines(name, f"threshold {row['threshold']:.4g}"),
            *(bar(row[key]) if row["ranges"] else tag("small", "not scored") for key in ("f1", "recall")),
            *(f"{row['false_alarms']:,}", f"{row['ranges']:,}"),
        ]
        for name, row in sorted(figures["events"]["per_class"].items(), key=lambda entry: entry[1]["f1"] or 0)
    ]
    text = f"{basis}Weakest first. Recall is the share of a class's ranges that raised an alarm."
    return section("Events", text, table(["Class", "F1", "Recall", "False alarms", "Ranges"], rows))


def _timelines_part(found: EventEvaluation) -> Markup:
    names, told = found.rule.names, np.flatnonzero(found.rule.told).tolist()
    pairs = sorted(
        zip(found.timelines, found.events, strict=True), key=lambda pair: -_faults(pair[0], pair[1], len(names), told)
    )
    bars = np.cumsum([len(timeline.spans) + len(events) for timeline, events in pairs])
    shown = pairs[: min(max(int((bars <= _MOST_BARS).sum()), 1), _MOST_RECORDINGS)]
    folder = os.path.commonpath([os.path.dirname(os.path.abspath(each.path)) for each in found.timelines])
    figures = [_recording(timeline, events, names, told, folder) for timeline, events in shown]
    used = {label for timeline, events in shown for label in _labels(timeline, events, told)}
    legend = [tag("span", tag("i", style=f"background:{_colour(label)}"), names[label]) for label in sorted(used)]
    text = "The recordings with the most missed and wrong events come first."
    if not all(timeline.complete for timeline, _ in shown):
        text += " Hatched time has no label, and counts for nothing."
    if len(shown) < len(pairs):
        text += f" {len(shown)} of the {len(pairs):,} are drawn."
    rest = figures[_OPEN:]
    folded = [tag("details", tag("summary", f"Show {counted(len(rest), 'more recording')}"), *rest)] if rest else []
    return section("Timelines", text, tag("div", *legend, class_="legend"), *figures[:_OPEN], *folded)


def _recording(timeline: Timeline, events: list[Event], names: Sequence[str], told: list[int], folder: str) -> Markup:
    def place(start: float, end: float) -> str:
        left, right = (min(at / timeline.seconds, 1) for at in (start, end))
        return f"left:{left:.3%};width:{right - left:.3%}"

    def track(title: str, stretches: Iterable[Span | Event], known: Sequence[tuple[float, float]] | None) -> Markup:
        marks = [tag("i", style=place(*gap), class_="known") for gap in known or ()]
        lanes: list[float] = []
        for each in sorted(stretches, key=lambda each: each.start):
            lane = next((lane for lane, end in enumerate(lanes) if end <= each.start), len(lanes))
            lanes[lane : lane + 1] = [each.end]
            style = f"{place(each.start, each.end)};--lane:{lane};background:{_colour(each.label)}"
            marks.append(tag("i", style=style, title=f"{names[each.label]}, {each.start:.1f} to {each.end:.1f} s"))
        drawn = tag("div", *marks, style=f"--lanes:{max(len(lanes), 1)}", class_="" if known is None else "unknown")
        return tag("div", tag("small", title), drawn, class_="track")

    others = [(span.start, span.end) for span in timeline.spans if span.label not in told]
    known = None if timeline.complete else [*timeline.gaps(), *others]
    ticks = (tag("small", _clock(share * timeline.seconds)) for share in (0, 0.25, 0.5, 0.75, 1))
    return tag(
        "figure",
        tag("figcaption", os.path.relpath(timeline.path, folder)),
        track("Labelled", (span for span in timeline.spans if span.label in told), known),
        track("Found", events, None),
        tag("div", *ticks, class_="ticks"),
        class_="recording",
    )


def _faults(timeline: Timeline, events: list[Event], classes: int, told: list[int]) -> float:
    truth, labels = Truth([timeline], classes), _labels(timeline, events, told)
    own = {label: np.reshape([each[:2] for each in events if each.label == label], (-1, 2)) for label in labels}
    counts = total(truth.counts(label, stretches) for label, stretches in own.items())
    return counts.ranges + counts.events - 2 * counts.matched


def _labels(timeline: Timeline, events: list[Event], told: list[int]) -> set[int]:
    return {span.label for span in timeline.spans if span.label in told} | {event.label for event in events}


def _colour(label: int) -> str:
    if label < len(_COLOURS):
        return _COLOURS[label]
    return "#" + bytes(round(255 * part) for part in colorsys.hls_to_rgb(label * _GOLDEN % 1, 0.55, 0.55)).hex()


def _clock(seconds: float) -> str:
    return f"{seconds:.3g} s" if seconds < 120 else f"{round(seconds) // 60}:{round(seconds) % 60:02}"


def _shown(value: float | None, form: str) -> str:
    return "none" if value is None else form.format(value)
