"""What a skeleton's numbers say about its layout. Each array here is `[people, frames, joints, columns]`."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

_TOP_SCORE, _PERCENTAGES = 1.2, (50, 100)  # Some estimators' confidences pass 1.
_FRAMES_LOOKED_AT, _POSES_FOR_BONES = 12, 400
_CLEARLY = 1.3
_LEGS, _TRUNK = (0.1, 0.42), (0.58, 0.9)  # Shares of the height.
_UNSTEADINESS, _NEXT_IN_NUMBER = 4, 0.8


def found_joints(joints: np.ndarray, axes: int) -> np.ndarray:
    """In float64, with NaN for every missing joint: one with a NaN, with `axes` zeros, or with a confidence of 0."""
    places, last = joints[..., :axes], joints[..., -1]
    known = ~np.isnan(places).any(axis=3)
    found = known & places.any(axis=3)
    if joints.shape[3] == axes + 1 and (last > 0).any() and not (last < 0).any():
        found &= last != 0
    for person, own in enumerate(found):
        there = own.any(axis=1)
        zeros = np.flatnonzero(known[person].any(axis=0) & ~own.any(axis=0))
        if len(zeros) == 1 and there.any() and _holds_origin(places[person, there], own[there]):
            own[there, zeros[0]] = known[person, there, zeros[0]] & ~places[person, there, zeros[0]].any(axis=1)
    return np.where(found[..., None], joints.astype(np.float64), np.nan)


def _holds_origin(places: np.ndarray, found: np.ndarray) -> bool:
    """Whether a joint of zeros is not missing, but the one that the others are measured from."""
    points = np.where(found[..., None], places.astype(np.float64), np.nan)
    nearest = np.nanmin(np.linalg.norm(points, axis=2), axis=1)
    return bool((points < 0).any() and nearest.max() < radius(points))


def radius(points: np.ndarray) -> float:
    """How far joints typically are from their centre. `points` is `[frames, joints, axes]`, with a joint in each."""
    offsets = points - np.nanmean(points, axis=1, keepdims=True)
    return float(np.median(np.sqrt(np.nanmean(np.square(offsets).sum(axis=2), axis=1))))


def _sure_axes(sequences: Sequence[np.ndarray]) -> int:
    """How many columns are surely coordinates. A third one that could be a confidence does not count."""
    if (columns := sequences[0].shape[3]) < 3:
        return columns
    third = np.nan_to_num(np.concatenate([each[..., 2].ravel() for each in sequences]))
    like_scores = third.max() <= _TOP_SCORE or _PERCENTAGES[0] < third.max() <= _PERCENTAGES[1]
    return 2 if like_scores and third.min() >= 0 else 3


class Body:
    """The layout that some `sequences` share. Their first `axes` columns are coordinates."""

    def __init__(self, sequences: Sequence[np.ndarray], axes: int | None = None) -> None:
        self.sequences, self.axes = sequences, axes or _sure_axes(sequences)

    @cached_property
    def up(self) -> int:
        """The axis along which the mean pose is longest. It is y unless another is clearly longer."""
        lengths, usual = (
            np.nan_to_num(np.ma.masked_invalid(self._poses).mean(axis=0).std(axis=0)),
            min(self.axes - 1, 1),
        )
        return int(lengths.argmax()) if lengths.max() > _CLEARLY * lengths[usual] else usual

    @cached_property
    def across(self) -> int:
        """The other axis of a drawing: the one that shows the most."""
        widths = np.nansum(np.square(self._poses), axis=(0, 1))
        return max(range(self.axes), key=lambda axis: (axis != self.up, widths[axis] * (1 if axis else _CLEARLY**2)))

    @cached_property
    def rises(self) -> bool:
        """Whether `up` grows upwards. Legs have fewer joints than a trunk with arms, and a palm than fingers."""
        heights = self._poses[..., self.up]
        heights = heights - np.nanmin(heights, axis=1, keepdims=True)
        heights = heights / (np.nanmax(heights, axis=1, keepdims=True) + 1e-9)
        low, high = (np.count_nonzero((heights > start) & (heights < end)) for start, end in (_LEGS, _TRUNK))
        return bool(high > low) if max(low, high) > _CLEARLY * min(low, high) else self.axes == 3

    @cached_property
    def bones(self) -> list[tuple[int, int]]:
        """A tree of the pairs of joints whose distances are short and steady."""
        poses = self._poses[:: len(self._poses) // _POSES_FOR_BONES + 1]
        waiting = ~np.isnan(poses).any(axis=2).all(axis=0)
        costs, nearest = np.full(len(waiting), np.inf), np.zeros(len(waiting), int)
        joint, bones = int(waiting.argmax()), []
        while waiting.any():  # Prim's method, which never holds the distances of all pairs.
            waiting[joint] = False
            lengths = np.ma.masked_invalid(np.linalg.norm(poses - poses[:, [joint]], axis=2))
            own = (lengths.mean(axis=0) + _UNSTEADINESS * lengths.std(axis=0)).filled(np.inf)
            own[max(joint - 1, 0) : joint + 2] *= _NEXT_IN_NUMBER
            nearest[own < costs], costs = joint, np.minimum(own, costs)
            joint = int(np.lexsort((costs, ~waiting))[0])
            bones += [(int(nearest[joint]), joint)] if waiting[joint] and np.isfinite(costs[joint]) else []
        return bones

    @cached_property
    def _poses(self) -> np.ndarray:
        """`[poses, joints, axes]`: a few of each person's, centred and of one size."""
        poses = []
        for sequence in self.sequences:
            for person in found_joints(sequence, self.axes)[..., : self.axes]:
                if len(seen := person[~np.isnan(person).all(axis=(1, 2))]):
                    seen = seen[:: len(seen) // _FRAMES_LOOKED_AT + 1]
                    poses.append((seen - np.nanmean(seen, axis=1, keepdims=True)) / (radius(seen) or 1))
        return np.concatenate(poses) if poses else np.zeros((1, self.sequences[0].shape[2], self.axes))
