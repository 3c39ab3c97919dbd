"""Cuts recordings into pieces to describe, and into the moments to learn from."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from toolkit.fitting.describe_moments import DescribeMoments
from toolkit.fitting.descriptors.over_time import OFFSETS
from toolkit.fitting.folds import learnable, learnable_classes
from toolkit.fitting.pieces import PIECE
from toolkit.loader.dataset import Dataset
from toolkit.loader.media.excerpt import SLACK
from toolkit.loader.sources.gaps import usable_gaps
from toolkit.loader.sources.samples import Samples
from toolkit.loader.sources.timelines import Span, Timeline
from toolkit.solver.binary import strata
from toolkit.solver.ridge import in_turns
from toolkit.target import BACKGROUND, Target, membership

_BLOCKS, FEWEST_GROUPS = 5, 3
_EVENING_OUT = 0.75  # A class's share of the windows follows this power of its time.


@dataclass(frozen=True)
class Known:
    """The moments whose class is known, in order: each one's recording, its number there, and its label."""

    split: Dataset
    op: DescribeMoments
    owners: np.ndarray
    numbers: np.ndarray
    labels: np.ndarray

    @classmethod
    def of(cls, split: Dataset, op: DescribeMoments, target: Target) -> "Known":
        timelines, names = split.samples.timelines() or [], target.class_names
        spans = [list(timeline.spans) for timeline in timelines]
        if target.multi_label or BACKGROUND in names:
            for place, start, end in usable_gaps(timelines):
                spans[place].append(Span(start, end, len(names) if target.multi_label else names.index(BACKGROUND)))
        flags = [
            _flags(own, count_of(each, op), len(names) + 1, op) for each, own in zip(timelines, spans, strict=True)
        ]
        numbers = [np.flatnonzero(each.any(axis=1)) for each in flags]
        known = np.concatenate([each[own] for each, own in zip(flags, numbers, strict=True)])
        labels = (known[:, :-1] > 0).astype(np.int8) if target.multi_label else known.argmax(axis=1)
        owners = np.repeat(np.arange(len(timelines)), list(map(len, numbers)))
        return cls(split, op, owners, np.concatenate(numbers), labels)

    @classmethod
    def middles(cls, split: Dataset, op: DescribeMoments) -> "Known":
        """Only the moment in the middle of each sample."""
        samples = split.samples
        assert samples.ranges is not None and samples.timeline_ids is not None
        numbers = np.array([op.number_at(middle) for middle in samples.ranges.mean(axis=1)], int)
        return cls(split, op, samples.timeline_ids, numbers, samples.labels)

    @property
    def keys(self) -> np.ndarray:
        return np.asarray(self.owners * 2**32 + self.numbers)

    def take(self, chosen: np.ndarray) -> "Known":
        return replace(self, owners=self.owners[chosen], numbers=self.numbers[chosen], labels=self.labels[chosen])

    def pieces(self, classes: int, seed: int) -> tuple[Dataset, int]:
        """The pieces that these moments look at, with the classes taking turns; and how many show every class."""
        timelines = self.split.samples.timelines() or []
        counts = np.array([count_of(timeline, self.op) for timeline in timelines])
        reached = np.clip(self.numbers + np.array([[0], [OFFSETS[0]], [OFFSETS[-1]]]), 0, counts[self.owners] - 1)
        keys, places = np.unique((self.owners * 2**32 + reached // PIECE).ravel(), return_inverse=True)
        shown = np.zeros((len(keys), classes), np.int8)
        moments, of_class = np.nonzero(membership(self.labels, classes))
        shown[places[moments], of_class] = 1
        order = in_turns(shown, np.random.default_rng(seed))
        owners, starts = keys[order] >> 32, keys[order] % 2**32 * PIECE
        pieces = self._cut(owners, starts, np.minimum(starts + PIECE, counts[owners]), self.labels[[0] * len(order)])
        return pieces, int(shown[order].argmax(axis=0).max()) + 1

    def described(self, has: Callable[[tuple[str, int]], bool]) -> np.ndarray:
        """Which of the moments lie in such a piece."""
        keys, first, places = np.unique(self.owners * 2**32 + self.numbers // PIECE, True, True)
        moments = self.take(first).windows()
        return np.array([has((moments.path(at), key % 2**32)) for at, key in enumerate(keys.tolist())])[places]

    def thinned(self, count: int) -> np.ndarray:
        """About `count` of the moments, evenly spread over each class. A rare class keeps more of its own."""
        classes = np.unique(strata(self.labels), return_inverse=True)[1]
        sizes = np.bincount(classes)
        quotas = np.minimum(np.ceil(count * sizes**_EVENING_OUT / (sizes**_EVENING_OUT).sum()), sizes).astype(int)
        if count >= len(classes):
            quotas = sizes
        spread = (((np.arange(n) + 0.5) * size / n).astype(int) for n, size in zip(quotas, sizes, strict=True))
        return np.sort(np.concatenate([np.flatnonzero(classes == own)[picks] for own, picks in enumerate(spread)]))

    def windows(self) -> Dataset:
        return self._cut(self.owners, self.numbers, self.numbers + 1, self.labels)

    def _cut(self, owners: np.ndarray, starts: np.ndarray, stops: np.ndarray, labels: np.ndarray) -> Dataset:
        ranges = np.column_stack([starts, stops]) * self.op.step
        return replace(self.split, samples=self.split.samples.cut(owners, ranges, labels))


def count_of(timeline: Timeline, op: DescribeMoments) -> int:
    return max(math.ceil((timeline.seconds - 2 * SLACK) / op.step), 1)


def _flags(spans: list[Span], count: int, classes: int, op: DescribeMoments) -> np.ndarray:
    """`[moments, classes]`: 1 where a span covers a moment's middle, and 2 where it has its own middle there."""
    flags = np.zeros((count, classes), np.int8)
    for start, end, label in spans:
        flags[round(start / op.step) : round(end / op.step), label] = 1
    for start, end, label in spans:  # So even the shortest span has a moment.
        flags[min(op.number_at((start + end) / 2), count - 1), label] = 2
    return flags


@dataclass(frozen=True, eq=False)
class _InBlocks(Samples):
    """Each fifth of a recording is a group."""

    @property
    def groups(self) -> np.ndarray:
        assert self.ranges is not None and self.timeline_ids is not None
        seconds = np.array([timeline.seconds for timeline in self.timelines() or []])[self.timeline_ids]
        return np.asarray(self.timeline_ids * _BLOCKS + self.ranges[:, 0] * _BLOCKS // seconds, int)


def for_folds(windows: Dataset) -> tuple[Dataset, bool]:
    """The windows, and whether folds can leave out whole recordings. If not, they leave out blocks of time."""
    groups = windows.samples.groups
    if groups is not None:
        groups = np.unique(groups, return_inverse=True)[1]
        if groups.max() + 1 >= FEWEST_GROUPS and learnable(windows.labels, groups).mean() > 0.5:
            return windows, True
    return replace(windows, samples=_InBlocks(**vars(windows.samples))), False


def over_recordings(
    known: Known, values: np.ndarray, folds: np.ndarray, has: Callable[[tuple[str, int]], bool]
) -> Iterator[tuple[Timeline, np.ndarray, np.ndarray]]:
    """For each recording, what its left-out `values` can be held to, its described moments' starts, and their values.

    Those between the known moments are filled in.
    """
    step, timelines = known.op.step, known.split.samples.timelines() or []
    # Without its only fold a class is never learned, so its scores say nothing of the model that has all folds.
    judged = learnable_classes(membership(known.labels, values.shape[1]), folds)
    for rows in np.split(np.arange(len(values)), np.flatnonzero(np.diff(known.owners)) + 1):
        timeline, numbers = timelines[known.owners[rows[0]]], known.numbers[rows]
        count, path = count_of(timeline, known.op), known.take(rows[:1]).windows().path(0)
        described = [has((path, piece)) for piece in range(math.ceil(count / PIECE))]
        edges = np.minimum(np.flatnonzero(np.diff([0, *described, 0])) * PIECE, count)
        stretches, moments, filled = [], [], []
        for first, stop in edges.reshape(-1, 2).tolist():
            if (inside := (numbers >= first) & (numbers < stop)).any():
                stretches.append((first * step, stop * step))
                moments.append(np.arange(first, stop))
                filled.append([np.interp(moments[-1], numbers[inside], each) for each in values[rows[inside]].T])
        yield _within(timeline, stretches, judged), np.concatenate(moments) * step, np.hstack(filled).T


def _within(timeline: Timeline, stretches: list[tuple[float, float]], judged: np.ndarray) -> Timeline:
    """The time outside these stretches becomes unknown, and so do the ranges of classes that are not `judged`."""

    def parts(start: float, end: float) -> list[tuple[float, float]]:
        return [(max(start, first), min(end, last)) for first, last in stretches if start < last and end > first]

    spans = [Span(*part, label) for start, end, label in timeline.spans if judged[label] for part in parts(start, end)]
    quiet = [part for gap in timeline.gaps() for part in parts(*gap)]
    return replace(timeline, spans=tuple(sorted(spans)), complete=False, quiet=tuple(quiet))
