"""How well events agree with the labelled ranges of recordings."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from toolkit.inference.event_rules import Rule
from toolkit.inference.events import Event
from toolkit.loader.sources.timelines import Timeline

EVENT_FIGURES = ("time_accuracy", "event_f1", "false_alarms_per_hour", "alarm_delay")
OVERLAP = 0.3
"""The least intersection over union at which an event matches a range."""
EARLIEST = 2.0
"""An alarm may start this long before its range, or the range's own length. Else one that never stops would be true."""
_APART = 1e5  # Seconds between two recordings, so that nothing reaches from one into the next.
_TINY = 1e-4


class Counts(NamedTuple):
    """Of one class. `covered` and `stray` are the seconds of its events inside its ranges and outside them."""

    ranges: float
    events: float
    matched: float
    caught: float
    false_alarms: float
    labelled: float
    covered: float
    stray: float

    @property
    def f1(self) -> float:
        return 2 * self.matched / max(self.ranges + self.events, 1)


def total(counts: Iterable[Sequence[float]]) -> Counts:
    return Counts(*np.reshape(list(counts), (-1, len(Counts._fields))).sum(axis=0).tolist())


class Truth:
    """All recordings on one axis of time, each from its `offset`. Stretches are arrays `[n, 2]`, sorted and apart."""

    def __init__(self, timelines: Sequence[Timeline], classes: int) -> None:
        self.offsets = np.cumsum([0, *(timeline.seconds + _APART for timeline in timelines)])[:-1]
        spans: list[list[tuple[float, float]]] = [[] for _ in range(classes)]
        known = []
        for timeline, offset in zip(timelines, self.offsets.tolist(), strict=True):
            for start, end, label in timeline.spans:
                spans[label].append((offset + start, offset + end))
            known += [(offset + start, offset + end) for start, end, *_ in (*timeline.spans, *timeline.gaps())]
        self.ranges, self._known = [_merged(own) for own in spans], _merged(known)
        lengths = np.diff(self._known).ravel()
        self._known_before = np.stack([np.cumsum(lengths) - lengths, np.cumsum(lengths)], axis=1).ravel()
        self.seconds = float(lengths.sum())
        """All the time that somebody has looked at."""

    def counts(self, label: int, events: np.ndarray) -> Counts:
        ranges, (own, true) = self.ranges[label], self._pairs(label, events)
        lengths, range_lengths = self._known_seconds(events), np.diff(ranges).ravel()
        common = np.minimum(events[own, 1], ranges[true, 1]) - np.maximum(events[own, 0], ranges[true, 0])
        close = common >= (OVERLAP - _TINY) * (lengths[own] + range_lengths[true] - common)
        alarms, caught = self.alarms(label, events)
        found = int((lengths > _TINY).sum())
        return Counts(
            *(len(ranges), found, _one_to_one(own[close], true[close])),
            *(len(np.unique(caught)), found - len(np.unique(alarms))),
            *(float(range_lengths.sum()), float(common.sum()), float(lengths.sum() - common.sum())),
        )

    def alarms(self, label: int, events: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each true alarm's place among the events, and that of the range that it is for."""
        own, true = self._pairs(label, events)
        ranges = self.ranges[label][true]
        early = self._known_seconds(np.stack([events[own, 0], ranges[:, 0]], axis=1))
        timely = early <= np.maximum(EARLIEST, np.diff(ranges).ravel())
        return own[timely], true[timely]

    def time_accuracy(self, events: dict[int, np.ndarray], several: bool) -> float | None:
        """A labelled moment is right if every event then is true, and there is one; with `several`, one each."""
        edges = np.unique(np.concatenate([[], *(each.ravel() for each in (*events.values(), *self.ranges))]))
        middles = (edges[:-1] + edges[1:]) / 2
        labelled, named, wrong = np.zeros((3, len(middles)), bool)
        for label, own in events.items():
            true, said = (np.searchsorted(each.ravel(), middles) % 2 == 1 for each in (self.ranges[label], own))
            labelled, named, wrong = labelled | true, named | said, wrong | (said != true if several else said & ~true)
        lengths = np.diff(edges)
        return float(lengths[labelled & named & ~wrong].sum() / lengths[labelled].sum()) if labelled.any() else None

    def _pairs(self, label: int, events: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The places of each event and range that overlap, in order of time."""
        firsts = np.searchsorted(self.ranges[label][:, 1], events[:, 0] + _TINY)
        sizes = np.maximum(np.searchsorted(self.ranges[label][:, 0], events[:, 1] - _TINY) - firsts, 0)
        own = np.repeat(np.arange(len(events)), sizes)
        return own, firsts[own] + np.arange(len(own)) - (np.cumsum(sizes) - sizes)[own]

    def _known_seconds(self, stretches: np.ndarray) -> np.ndarray:
        if not len(self._known):
            return np.zeros(len(stretches))
        return np.diff(np.interp(stretches, self._known.ravel(), self._known_before)).ravel()


def event_figures(timelines: Sequence[Timeline], found: Sequence[Sequence[Event]], rule: Rule) -> dict[str, Any]:
    """`found` has what `with_events` gave for each recording. Only the classes that the rule tells of are counted."""
    truth = Truth(timelines, len(rule.names))
    rows: dict[int, list[list[float]]] = {label: [] for label in np.flatnonzero(rule.told).tolist()}
    for offset, events in zip(truth.offsets.tolist(), found, strict=True):
        raised = {(event.label, event.start): event.decided for event in events if not event.ended}
        for event in (event for event in events if event.ended):
            rows[event.label].append([offset + at for at in (event.start, event.end, raised[event.label, event.start])])
    tables = {label: np.reshape(own, (-1, 3)) for label, own in rows.items()}
    stretches = {label: table[:, :2] for label, table in tables.items()}
    counts = {label: truth.counts(label, own) for label, own in stretches.items()}
    delays = {label: _delays(truth, label, table) for label, table in tables.items()}
    hours, every_delay = truth.seconds / 3600, np.concatenate([[], *delays.values()])
    details = _details(total(counts.values()), every_delay, hours)
    accuracy = truth.time_accuracy(stretches, rule.several)
    return {
        "time_accuracy": None if accuracy is None else round(accuracy, 6),
        "event_f1": details.pop("f1"),
        "false_alarms_per_hour": details.pop("false_alarms_per_hour"),
        "alarm_delay": details.pop("alarm_delay"),
        "events": {
            "overlap": OVERLAP,
            "recordings": len(timelines),
            "hours": round(hours, 6),
            **details,
            "per_class": {
                rule.names[label]: _details(counts[label], delays[label], hours)
                | {"threshold": None if rule.thresholds is None else float(rule.thresholds[label])}
                for label in counts
            },
        },
    }


def _details(counts: Counts, delays: np.ndarray, hours: float) -> dict[str, Any]:
    return {
        **{name: int(value) for name, value in zip(Counts._fields[:5], counts, strict=False)},
        "f1": round(counts.f1, 6) if counts.ranges or counts.events else None,
        "recall": round(counts.caught / counts.ranges, 6) if counts.ranges else None,
        "false_alarms_per_hour": round(counts.false_alarms / hours, 3) if hours else None,
        "alarm_delay": round(float(np.median(delays)), 3) if len(delays) else None,
        "longest_delay": round(float(delays.max()), 3) if len(delays) else None,
    }


def _delays(truth: Truth, label: int, table: np.ndarray) -> np.ndarray:
    alarms, caught = truth.alarms(label, table[:, :2])
    ranges, firsts = np.unique(caught, return_index=True)
    return np.asarray(np.maximum(table[alarms[firsts], 2] - truth.ranges[label][ranges, 0], 0))


def _one_to_one(events: np.ndarray, ranges: np.ndarray) -> int:
    """The pairs are in order of time and never cross, so taking each that is free matches as many as can be."""
    count, last = 0, (-1, -1)
    for pair in zip(events.tolist(), ranges.tolist(), strict=True):
        if pair[0] != last[0] and pair[1] != last[1]:
            count, last = count + 1, pair
    return count


def _merged(stretches: Iterable[tuple[float, float]]) -> np.ndarray:
    """Those that overlap become one. Those that only touch stay two."""
    merged: list[list[float]] = []
    for start, end in sorted(stretches):
        if merged and start < merged[-1][1]:
            merged[-1][1] = max(merged[-1][1], end)
        else:
            merged.append([start, end])
    return np.reshape(merged, (-1, 2))
