"""A skeleton sequence as descriptors are given it: without padding or gaps, and on clocks of a fixed length."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from scipy.ndimage import gaussian_filter1d

from toolkit.errors import DataError
from toolkit.loader.media.body import found_joints, radius

STEPS = 32
"""Every clock has this many steps, and so one more moment."""


class Person:
    """Its arrays are `[moments, joints, axes]`. All but `given` and `placed` are in units of the person's `size`."""

    def __init__(self, joints: np.ndarray, axes: int) -> None:
        """`joints` is `[frames, joints, columns]`."""
        self.given = joints
        """Every frame and column, in the file's units."""
        places = self.given[..., :axes]
        self.placed = resampled(gaussian_filter1d(places, max(len(places) / STEPS / 2, 0.5), axis=0, mode="nearest"))
        self.size = radius(self.placed) or float(self.placed.std(axis=0).max()) or 1.0  # A lone joint has no radius.
        self.world = (self.placed - self.placed.mean(axis=(0, 1))) / self.size
        """About one fixed point, so that it keeps the travel."""
        self.pose = self.world - self.world.mean(axis=1, keepdims=True)
        """About each moment's own centre."""
        self.other = self
        """The nearest other person, if there is one."""

    @cached_property
    def activity(self) -> float:
        return float(self.placed.std(axis=0).sum())


@dataclass
class Poses:
    """`joints` is `[people, frames, joints, columns]`, as the file has it. `edit` changes them once they are whole."""

    joints: np.ndarray
    edit: Callable[[np.ndarray, int], np.ndarray] = lambda joints, axes: joints
    _people: dict[int, list[Person]] = field(default_factory=dict)

    def people(self, axes: int) -> list[Person]:
        """Those who are ever seen, taking the first `axes` columns for their places."""
        if axes not in self._people:
            whole = self.edit(_whole(found_joints(self.joints, axes)), axes)
            self._people[axes] = people = [Person(joints, axes) for joints in whole]
            for person in people if len(people) > 1 else ():
                gaps = [np.linalg.norm((each.placed - person.placed).mean(axis=1)) for each in people]
                person.other = people[min((gap, at) for at, gap in enumerate(gaps) if people[at] is not person)[1]]
        return self._people[axes]


def _whole(joints: np.ndarray) -> np.ndarray:
    """Without padding and gaps, and with at least two frames."""
    seen = ~np.isnan(joints[..., 0]).all(axis=2)
    if not len(frames := np.flatnonzero(seen.any(axis=0))):
        raise DataError("the sequence is empty: each joint has a NaN, only zeros or a confidence of 0. Remove it.")
    people = np.stack([_filled(person) for person in joints[seen.any(axis=1), frames[0] : frames[-1] + 1]])
    return people if len(frames) > 1 else people.repeat(2, axis=1)


def _filled(joints: np.ndarray) -> np.ndarray:
    """A gap is bridged in time. A joint that is never seen goes between its neighbours in number, often on its limb."""
    filled = _bridged(joints)
    return np.nan_to_num(_bridged(filled.swapaxes(0, 1)).swapaxes(0, 1))


def _bridged(values: np.ndarray) -> np.ndarray:
    """Interpolates NaN along the first axis, wherever that has a number."""
    series = values.reshape(len(values), -1).copy()
    gaps = np.isnan(series)
    for column in np.flatnonzero(gaps.any(axis=0) & ~gaps.all(axis=0)):
        missing, known = np.flatnonzero(gaps[:, column]), np.flatnonzero(~gaps[:, column])
        series[missing, column] = np.interp(missing, known, series[known, column])
    return series.reshape(values.shape)


def at_times(values: np.ndarray, times: np.ndarray) -> np.ndarray:
    """`times` are places along the first axis, and may lie between its entries."""
    before = np.minimum(times.astype(int), len(values) - 2)
    share = (times - before).reshape(-1, *[1] * (values.ndim - 1))
    return np.asarray(values[before] * (1 - share) + values[before + 1] * share)


def resampled(values: np.ndarray, steps: int = STEPS) -> np.ndarray:
    return at_times(values, np.linspace(0, len(values) - 1, steps + 1))


def by_distance(values: np.ndarray) -> np.ndarray:
    """On a clock that runs with the distance covered, so that pauses and changes of pace drop out."""
    steps = np.linalg.norm(np.diff(values, axis=0).reshape(len(values) - 1, -1), axis=1)
    covered = np.concatenate([[0], np.cumsum(steps + 1e-6)])
    return at_times(values, np.interp(np.linspace(0, covered[-1], STEPS + 1), covered, np.arange(len(values))))
