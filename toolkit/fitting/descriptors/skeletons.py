"""Descriptors of skeleton sequences. None of them knows which joint is which."""

from functools import cache

import numpy as np

from toolkit.fitting.descriptors.of_poses import Channels, PoseDescriptor
from toolkit.fitting.descriptors.poses import STEPS, Person, by_distance, resampled
from toolkit.registry import DESCRIPTORS

_MOST_PAIRS, _MOST_PRODUCTS, _MOST_IN_A_SERIES = 256, 2048, 4096
_QUANTILES = (0.05, 0.25, 0.5, 0.75, 0.95)


@DESCRIPTORS.register()
class Positions(PoseDescriptor):
    """Where each joint is over time."""

    def of_person(self, person: Person) -> Channels:
        given, paced = resampled(person.given), by_distance(person.world)
        series = {
            "given": given[..., : self.axes],
            "from_start": person.placed - person.placed[0].mean(axis=0),
            "world": person.world,
            "pose": person.pose,
            "paced": paced - paced.mean(axis=(0, 1)),
            "paced_pose": paced - paced.mean(axis=1, keepdims=True),
            **({"other_columns": given[..., self.axes :]} if self.columns > self.axes else {}),
        }
        spread = np.quantile(person.pose, (0, 0.25, 0.5, 0.75, 1), axis=0)
        return {name: _parts(values, 16) for name, values in series.items()} | {"spread": spread}


@DESCRIPTORS.register()
class Travel(PoseDescriptor):
    """The path of the skeleton's centre."""

    def of_person(self, person: Person) -> Channels:
        path = person.world.mean(axis=1)
        paced = by_distance(path)
        shape = paced - paced.mean(axis=0)
        return {
            "path": _root(path),
            "shape": shape / (_length(shape).mean() + 0.05),
            "heading": _heading(_parts(np.diff(paced, axis=0), 16)),
        }


@DESCRIPTORS.register()
class Velocities(PoseDescriptor):
    """How each joint moves, and which move together."""

    def of_person(self, person: Person) -> Channels:
        world, pose, paced = person.world, person.pose, by_distance(person.world)
        steps, own_steps, swing = np.diff(world, axis=0), np.diff(pose, axis=0), paced - paced.mean(axis=0)
        by_frame = _length(np.diff(person.given[..., : self.axes], axis=0)).mean(axis=0) / person.size
        pyramid = [_parts(np.maximum(sign * steps, 0), count) for sign in (1, -1) for count in (1, 2, 4)]
        return {
            "shifts": _root(_parts(world - world.mean(axis=0), 16)),
            "paced_shifts": _parts(swing, 16) / (swing.std() + 0.01),
            "headings": _heading(_parts(np.diff(paced, axis=0), 8)),
            "steps": _root(_parts(steps, 8)),
            "spread": _root(np.quantile(steps, _QUANTILES, axis=0)),
            "pyramid": _root(np.concatenate(pyramid)),
            "speeds": _root(_parts(_length(own_steps), 4)),
            "amounts": np.concatenate([_amounts(world), _amounts(pose)]),
            "rhythm": _root(np.abs(np.fft.rfft(pose, axis=0))[1:7]),
            "pace": np.log(np.append(by_frame + 1e-3, len(person.given))),
            "covariance": _covariance(pose - pose.mean(axis=0)),
            "step_covariance": _covariance(steps),
        }


@DESCRIPTORS.register()
class Distances(PoseDescriptor):
    """The distances between joints, which are the same from any viewpoint."""

    def of_person(self, person: Person) -> Channels:
        distances = _length(_offsets(person.pose))
        return {
            "series": _parts(distances, 8),
            "paced": _parts(_length(_offsets(by_distance(person.world))), 8),
            "changes": _root(_parts(distances - distances.mean(axis=0), 8)),
            "range": _range(distances),
            "amounts": _amounts(distances),
            "rates": _root(np.quantile(np.diff(distances, axis=0), _QUANTILES, axis=0)),
        }


@DESCRIPTORS.register()
class Directions(PoseDescriptor):
    """The directions from joint to joint."""

    def of_person(self, person: Person) -> Channels:
        offsets = _offsets(person.pose)
        directions = offsets / (_length(offsets)[..., None] + 0.05)
        return {
            "series": _parts(directions, 4),
            "range": _range(directions),
            "amounts": _amounts(directions),
            "series_either_way": _parts(np.abs(offsets), 4),
            "range_either_way": _range(np.abs(offsets)),
        }


@DESCRIPTORS.register()
class Upright(PoseDescriptor):
    """Heights and reaches, which are the same whichever way the person faces."""

    def of_person(self, person: Person) -> Channels:
        def turned(vectors: np.ndarray) -> np.ndarray:
            return np.stack([vectors[..., self.up], _length(np.delete(vectors, self.up, axis=-1))], axis=-1)

        offsets, steps = turned(_offsets(person.pose)), turned(np.diff(person.world, axis=0))
        return {
            "series_either_way": _parts(offsets, 4),
            "amounts_either_way": _amounts(offsets),
            "steps_either_way": _root(_parts(steps, 4)),
            "spread_either_way": _root(np.quantile(steps, _QUANTILES, axis=0)),
            # Sorted, the joints lose their numbers, and so it is the same with either hand.
            "sorted_either_way": np.sort(_parts(turned(person.pose), 8), axis=1),
        }


@DESCRIPTORS.register()
class Interaction(PoseDescriptor):
    """How each person stands and moves towards the nearest other."""

    def of_person(self, person: Person) -> Channels:
        own, other = person.placed / person.size, person.other.placed / person.size
        firsts, seconds = np.divmod(_evenly(self.joints**2, _MOST_PAIRS), self.joints)
        distances, between = _length(own[:, firsts] - other[:, seconds]), (other - own).mean(axis=(0, 1))
        towards = person.world @ between / (_length(between) + 0.05)
        return {
            "series": _root(_parts(distances, 8)),
            "changes": _root(_parts(distances - distances.mean(axis=0), 8)),
            "range": _root(_range(distances)),
            "towards": _parts(towards, 16),
            "steps_towards": _root(_parts(np.diff(towards, axis=0), 8)),
        }


def _parts(series: np.ndarray, count: int) -> np.ndarray:
    """The means of `count` stretches of time. A skeleton of very many joints gets fewer."""
    if len(series) > STEPS:
        series = (series[1:] + series[:-1]) / 2
    while count > 4 and count * series[0].size > _MOST_IN_A_SERIES:
        count //= 2
    return np.asarray(series.reshape(count, -1, *series.shape[1:]).mean(axis=1))


def _evenly(count: int, most: int) -> np.ndarray:
    return np.arange(min(count, most)) * count // min(count, most)


@cache
def _pairs(count: int, most: int, apart: int) -> np.ndarray:
    """`[2, pairs]`: all pairs of numbers that are at least `apart`, or an even choice among them."""
    pairs = np.array(np.triu_indices(count, min(apart, count - 1)))
    return pairs[:, _evenly(pairs.shape[1], most)]


def _offsets(places: np.ndarray) -> np.ndarray:
    firsts, seconds = _pairs(places.shape[1], _MOST_PAIRS, 1)
    return np.asarray(places[:, firsts] - places[:, seconds])


def _covariance(series: np.ndarray) -> np.ndarray:
    flat = series.reshape(len(series), -1)
    firsts, seconds = _pairs(flat.shape[1], _MOST_PRODUCTS, 0)
    return _root(_root((flat[:, firsts] * flat[:, seconds]).sum(axis=0)), 0.01)


def _range(series: np.ndarray) -> np.ndarray:
    return np.stack([series.min(axis=0), series.mean(axis=0), series.max(axis=0)])


def _amounts(series: np.ndarray) -> np.ndarray:
    return _root(np.stack([series.std(axis=0), np.abs(np.diff(series, axis=0)).mean(axis=0)]))


def _heading(steps: np.ndarray) -> np.ndarray:
    lengths = _length(steps)[..., None]
    return np.asarray(steps / (lengths + 0.3 * lengths.mean() + 1e-4))


def _length(vectors: np.ndarray) -> np.ndarray:
    return np.asarray(np.linalg.norm(vectors, axis=-1))


def _root(values: np.ndarray, floor: float = 1e-4) -> np.ndarray:
    """Keeps a few large movements from hiding the small ones. Below `floor` it is linear, so rounding stays small."""
    return np.asarray(values / np.sqrt(np.abs(values) + floor))
