"""Turns the scores of windows into events, each as soon as it is decided."""

from collections import Counter, deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timezone
from typing import Any, NamedTuple

import numpy as np

from toolkit.inference.event_rules import Rule
from toolkit.loader.media.excerpt import SLACK


class Scored(NamedTuple):
    """A window, with every class's probability."""

    start: float
    end: float
    probabilities: np.ndarray
    clock: float | None = None
    """When a live source delivered its start, as `time.time()`."""
    after_gap: bool = False
    """Whether some time just before it is in no window."""
    novelty: float | None = None
    """Above 1, it looks unlike the training data. None if the model cannot tell."""
    unfamiliar: bool | None = None
    """Whether it looks so, or is stiller than the training data."""


class Event(NamedTuple):
    """It comes twice: once it is known to have begun, with the `end` that it has reached, and once it has `ended`."""

    start: float
    end: float
    label: int
    name: str
    score: float
    """The mean of its class's smoothed probability."""
    decided: float
    """How far the stream had come when this was known."""
    ended: bool
    clock: float | None = None
    unfamiliar: bool = False
    """Whether the picture was unlike the training data meanwhile."""

    def line(self) -> dict[str, Any]:
        line = {"start": self.start, "end": self.end, "name": self.name, "score": self.score, **clock_of(self.clock)}
        return line | ({"unfamiliar": True} if self.unfamiliar else {})


def clock_of(clock: float | None) -> dict[str, str]:
    if clock is None:
        return {}
    return {"clock": datetime.fromtimestamp(clock, timezone.utc).astimezone().isoformat(timespec="milliseconds")}


def time_shares(events: Iterable[Mapping[str, Any]], seconds: float) -> dict[str, float]:
    """The share of a video of that length that each class's events fill, largest first."""
    shares: Counter[str] = Counter()
    for event in events:
        shares.update({event["name"]: (event["end"] - event["start"]) / seconds})
    return {name: round(min(share, 1.0), 6) for name, share in shares.most_common()}


@dataclass
class Run:
    """The time in which one class has been active."""

    label: int
    start: float
    end: float
    clock: float | None = None
    begun: bool = False
    total: float = 0.0
    count: int = 0


class Tracker:
    """A run begins an event once it has lasted `shortest` seconds, and a pause of that length ends it."""

    def __init__(self, shortest: float) -> None:
        self._shortest, self.runs = shortest - 2 * SLACK, dict[int, Run]()

    def advance(self, active: Sequence[int], start: float, end: float) -> tuple[list[Run], list[Run]]:
        """The events that have ended, and those that have begun, now that these classes were active for this time."""
        ended, begun = [], []
        for label in [label for label in self.runs if label not in active]:
            if not (run := self.runs[label]).begun:
                del self.runs[label]
            elif end - run.end >= self._shortest:
                ended.append(self.runs.pop(label))
        for label in active:
            run = self.runs.get(label) or self.runs.setdefault(label, Run(label, start, end))
            run.end = end
            if not run.begun and end - run.start >= self._shortest:
                run.begun = True
                begun.append(run)
        return ended, begun

    def finish(self) -> list[Run]:
        ended, self.runs = [run for run in self.runs.values() if run.begun], {}
        return ended


def with_events(windows: Iterable[Scored], rule: Rule) -> Iterator[Scored | Event]:
    """Each window, and then the events that it decides. No event reaches across a gap."""
    decoder = _Decoder(rule)
    try:
        for window in windows:
            if window.after_gap:
                yield from decoder.finish()
                decoder = _Decoder(rule)
            yield window
            yield from decoder.add(window)
    except (
        Exception,
        KeyboardInterrupt,
    ):  # What was seen before a failure or Ctrl-C did happen.
        yield from decoder.finish()
        raise
    yield from decoder.finish(at_end=True)


class _Decoder:
    """A window speaks for the step around its middle. The first and the last also speak for the time beyond."""

    def __init__(self, rule: Rule) -> None:
        self._rule, self._tracker = rule, Tracker(rule.settings.shortest)
        self._past: deque[Scored] = deque(maxlen=rule.reach)
        self._waiting: deque[Scored] = deque()
        self._now = 0.0
        self._until: float | None = None
        self._latest: tuple[list[int], np.ndarray, Scored] | None = None

    def add(self, window: Scored) -> Iterator[Event]:
        self._waiting.append(window)
        self._now = window.end
        if len(self._waiting) > self._rule.reach:
            yield from self._decide()

    def finish(self, at_end: bool = False) -> Iterator[Event]:
        """A video that is shorter than the shortest event still has one, if a class fills it."""
        while self._waiting:
            yield from self._decide()
        if self._latest:
            yield from self._advance(*self._latest, self._now)
        filling = [run for run in self._tracker.runs.values() if at_end and not run.begun and run.start == 0]
        for run in filling:
            run.begun = True
        yield from self._events(filling, ended=False)
        yield from self._events(self._tracker.finish(), ended=True)

    def _decide(self) -> Iterator[Event]:
        smoothed = np.mean([each.probabilities for each in (*self._past, *self._waiting)], axis=0)
        self._past.append(window := self._waiting.popleft())
        self._latest = np.flatnonzero(self._rule.active(smoothed[None])[0]).tolist(), smoothed, window
        yield from self._advance(*self._latest, float(self._rule.speaks_until(window.start, window.end)))

    def _advance(self, active: list[int], smoothed: np.ndarray, window: Scored, end: float) -> Iterator[Event]:
        start, self._until = window.start if self._until is None else self._until, end
        ended, begun = self._tracker.advance(active, start, end)
        for run in (self._tracker.runs[label] for label in active):
            if not run.count and window.clock is not None:
                run.clock = window.clock + start - window.start
            run.total, run.count = run.total + float(smoothed[run.label]), run.count + 1
        yield from self._events(ended, ended=True)
        yield from self._events(begun, ended=False)

    def _events(self, runs: Iterable[Run], ended: bool) -> Iterator[Event]:
        decided = round(self._now + self._rule.lag, 3)
        for run in runs:
            name, score = self._rule.names[run.label], round(run.total / run.count, 6)
            yield Event(round(run.start, 3), round(run.end, 3), run.label, name, score, decided, ended, run.clock)
