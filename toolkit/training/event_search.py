"""Chooses the smoothing, the shortest event and the thresholds that do best on held-out recordings."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from toolkit.config.alarm_keys import AlarmKeys
from toolkit.inference.event_metrics import Counts, Truth, total
from toolkit.inference.event_rules import Rule
from toolkit.inference.recordings import Watched
from toolkit.loader.media.excerpt import SLACK
from toolkit.runs.calibration import EventSettings
from toolkit.target import EVEN_ODDS, sigmoid

# Of settings that do equally well the first is taken, so each list starts with the most ordinary.
_THRESHOLDS = (0.5, 0.4, 0.6, 0.35, 0.3, 0.7, 0.25, 0.2, 0.8, 0.15, 0.9, 0.1, 0.95, 0.05, 0.98, 0.0)
_SMOOTHING = (0.25, 0.1, 0.5, 0.0)  # These two are shares of a typical range's length.
_SHORTEST = (0.3, 0.15, 0.5, 0.0)
_LONGEST_FOR_ALARMS = 4.0  # Both delay an alarm, so they are shares of at most this many seconds.
_RANGES_FOR_OWN_THRESHOLD = 20
_ALARM_THRESHOLDS = [*sigmoid(np.sinh(np.linspace(-2.6, 3.2, 64))).round(6).tolist(), 1.0]

Merit = tuple[float, ...]


class Scores:
    """The windows of all recordings on the axis of their `truth`.

    It finds the events that `with_events` would, a class at a time and fast enough to try thousands of settings.
    """

    def __init__(self, watched: Sequence[Watched], rule: Rule) -> None:
        self.truth = Truth([each.timeline for each in watched], len(rule.names))
        windows = [window for each in watched for window in each.windows]
        offsets = np.repeat(self.truth.offsets, [len(each.windows) for each in watched])
        starts, ends = np.array([window[:2] for window in windows]).T + offsets
        self._opens = np.array([window.after_gap for window in windows]) | (np.diff(offsets, prepend=-1) > 0)
        self._closes = np.roll(self._opens, -1)
        self._ends = np.where(self._closes, ends, rule.speaks_until(starts, ends))
        self._starts = np.where(self._opens, starts, np.roll(self._ends, 1))
        self._piece = np.cumsum(self._opens) - 1
        self._sums = np.cumsum([np.zeros(len(rule.names)), *(window.probabilities for window in windows)], axis=0)

    def strengths(self, rule: Rule) -> np.ndarray:
        """`[classes, windows]`: the highest threshold at which each is active, or -1."""
        places = np.arange(len(self._piece))
        first = np.maximum(places - rule.reach, np.flatnonzero(self._opens)[self._piece])
        stop = np.minimum(places + rule.reach, np.flatnonzero(self._closes)[self._piece]) + 1
        smoothed = ((self._sums[stop] - self._sums[first]) / (stop - first)[:, None]).clip(0, 1)
        eligible = replace(rule, thresholds=np.zeros(len(rule.names))).active(smoothed)
        return np.ascontiguousarray(np.where(eligible, smoothed, -1).T)

    def events(self, active: np.ndarray, shortests: Sequence[float]) -> Iterator[np.ndarray]:
        """For each shortest length, `[n, 2]` starts and ends."""
        firsts = np.flatnonzero(active & (self._opens | ~np.roll(active, 1)))
        lasts = np.flatnonzero(active & (self._closes | ~np.roll(active, -1)))
        starts, ends, pieces = self._starts[firsts], self._ends[lasts], self._piece[firsts]
        for shortest in (seconds - 2 * SLACK for seconds in shortests):
            apart = (starts - np.roll(ends, 1) >= shortest) | (np.diff(pieces, prepend=-1) > 0)
            chains, long = np.cumsum(apart) - 1, np.flatnonzero(ends - starts >= shortest)
            begun, places = np.unique(chains[long], return_index=True)
            yield np.stack([starts[long[places]], ends[np.roll(apart, -1)][begun]], axis=1)

    def counts(self, label: int, strength: np.ndarray, threshold: float, shortests: Sequence[float]) -> list[Counts]:
        return [self.truth.counts(label, found) for found in self.events(strength >= threshold, shortests)]


def best_settings(watched: Sequence[Watched], rule: Rule, typical: float, keys: AlarmKeys) -> EventSettings:
    """`rule` has the window, the step and the alarms. `typical` is the usual length of a range."""
    scores, given, labels = Scores(watched, rule), rule.settings, np.flatnonzero(rule.told).tolist()
    scale = min(typical, _LONGEST_FOR_ALARMS) if given.alarms else typical
    shortests = [round(share * scale, 3) for share in _SHORTEST]
    choices = _ALARM_THRESHOLDS if asks_for_a_rate(keys) else _THRESHOLDS
    trials = []
    for reach in dict.fromkeys(round(share * scale / given.step) for share in _SMOOTHING):
        smoothed = given.model_copy(update={"smoothing": round(reach * given.step, 6)})
        strengths = scores.strengths(replace(rule, settings=smoothed))
        tables = np.array([[scores.counts(id, strengths[id], each, shortests) for each in choices] for id in labels])
        for shortest, table in zip(shortests, np.moveaxis(tables, 2, 0), strict=True):
            merit, own = _for_rate(table, keys, scores.truth.seconds) if asks_for_a_rate(keys) else _for_f1(table)
            thresholds = np.full(len(rule.names), EVEN_ODDS)
            thresholds[labels] = np.take(choices, own)
            trials.append((merit, smoothed, {"shortest": shortest, "thresholds": thresholds.tolist()}))
    _, best, found = max(trials, key=lambda trial: trial[0])
    return best.model_copy(update=found)


def asks_for_a_rate(keys: AlarmKeys) -> bool:
    return keys.recall is not None or keys.false_alarms is not None


def _for_f1(table: np.ndarray) -> tuple[Merit, np.ndarray]:
    """From the counts of `[classes, thresholds]`, each class's choice. Those with few ranges share one."""
    classes = np.arange(len(table))

    def merit(own: np.ndarray) -> Merit:
        counts = total(table[classes, own])
        return (round(counts.f1 + counts.covered / max(counts.labelled, SLACK), 6),)

    own = max((np.full(len(table), choice) for choice in range(table.shape[1])), key=merit)
    for place in classes[table[:, 0, 0] >= _RANGES_FOR_OWN_THRESHOLD]:
        own = max([np.where(classes == place, choice, own) for choice in range(table.shape[1])], key=merit)
    return merit(own), own


def _for_rate(table: np.ndarray, keys: AlarmKeys, seconds: float) -> tuple[Merit, np.ndarray]:
    """As `_for_f1`. The rate comes first, then the recall, and then the fewest false alarms."""
    ranges, _, _, caught, false_alarms, labelled, _, stray = np.moveaxis(table, 2, 0)
    within = np.ones(caught.shape, bool)
    if (rate := keys.false_alarms_per_hour) is not None:
        within = false_alarms <= rate / len(table) * seconds / 3600  # The classes share it equally.
    elif (share := keys.false_alarm_share) is not None:
        within = stray <= share * (seconds - labelled) + SLACK
    # At very low thresholds the false alarms run together into a few, which must not pass for a low rate.
    within = np.logical_and.accumulate(within[:, ::-1], axis=1)[:, ::-1]
    goals = np.stack([within, np.minimum(caught, np.ceil((keys.recall or 1) * ranges - 1e-9)), -false_alarms, caught])
    best = within | (np.arange(table.shape[1]) == table.shape[1] - 1)
    for goal in goals:
        best &= goal == np.where(best, goal, -np.inf).max(axis=1, keepdims=True)
    classes = np.arange(len(table))
    own = np.array([_safest(np.flatnonzero(best[place]), caught[place]) for place in classes])
    return (*goals[:, classes, own].sum(axis=1).tolist(), total(table[classes, own]).f1), own


def _safest(choices: np.ndarray, caught: np.ndarray) -> int:
    """Of thresholds that do equally well, the one in the middle leaves most margin.

    If they catch nothing, only the end of the scale bounds them from above, and the middle would silence the alarm.
    """
    thresholds = np.take(_ALARM_THRESHOLDS, choices)
    aim = (thresholds[0] + thresholds[-1]) / 2 if caught[choices[0]] else EVEN_ODDS
    return int(choices[np.abs(thresholds - aim).argmin()])
