"""A moment's row: its descriptor, and that of the moments round it, pooled on several scales of time."""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from toolkit.fitting.descriptors.base import Descriptor, NetworkDescriptor, build_descriptors
from toolkit.registry import DESCRIPTORS

# In moments, of which a typical range has about ten. A row looks much further back than ahead, so alarms come early.
OFFSETS = np.arange(-46, 11)
_CHANGES, _SPREAD = "changes", "spread"
# The bounds of each scale's stages. `changes` is less its own mean, which takes the room and the person out of it.
# `spread` is a deviation and not a mean, so that a motion to and fro does not cancel out.
_SCALES = {
    "now": (-3, 4),
    _SPREAD: (-4, 5),
    "around": (-7, 8),
    "near": (-7, -4, -1, 2, 5, 8),
    "course": (-46, -30, -18, -10, -5, -2, 3, 6, 11),
    _CHANGES: (-22, -2, 3, 11),
}
# A network's vectors are long, and it sees only some moments.
_NETWORK_SCALES = {"now": (-2, 3), "around": (-7, 8), "course": (-46, -7, 3, 11), _CHANGES: (-30, -4, 11)}
_CENTRES_AT_ONCE = 128


class Series(NamedTuple):
    """A descriptor's `values` at the moments with these ascending `numbers`. Each holds until the next."""

    numbers: np.ndarray
    values: np.ndarray


def places_round(numbers: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """`[centres, offsets]`: which of the `numbers` stands for each moment. The first also stands for those before."""
    return np.maximum(np.searchsorted(numbers, centres[:, None] + OFFSETS, "right") - 1, 0)


def halved(values: np.ndarray) -> np.ndarray:
    """Hours of moments are kept in half precision, so predicting rounds them in the same way."""
    limit = float(np.finfo(np.float16).max)
    return np.clip(values, -limit, limit).astype(np.float16)


@DESCRIPTORS.register()
@dataclass(frozen=True, eq=False)
class OverTime(Descriptor):
    """`of` is the section of the descriptor that each moment gets. Only the op DescribeMoments can work it out."""

    of: dict[str, Any]

    def __post_init__(self) -> None:
        if self.of.get("name") == type(self).__name__:
            raise ValueError("`of` must describe single moments.")
        self.base  # noqa: B018  (a fault in its section shows now)

    @cached_property
    def base(self) -> Descriptor:
        return build_descriptors([self.of], "of")[0]

    @property
    def looks_at(self) -> str:
        return self.base.looks_at

    @cached_property
    def channels(self) -> dict[str, int]:
        return {
            f"{scale}_{name}": len(stages) * length
            for scale, stages in self._stages.items()
            for name, length in self.base.channels.items()
        }

    def pooled(self, series: Series, centres: np.ndarray) -> np.ndarray:
        """The row of each of these moments."""
        parts = np.split(centres, range(_CENTRES_AT_ONCE, len(centres), _CENTRES_AT_ONCE))
        return np.concatenate([self.rows(series.values, places_round(series.numbers, part)) for part in parts])

    def rows(self, values: np.ndarray, places: np.ndarray) -> np.ndarray:
        needed, places_among = np.unique(places, return_inverse=True)
        windows = values[needed].astype(np.float32)[places_among.reshape(places.shape)]
        ends = np.cumsum(list(self.base.channels.values()))[:-1]
        channels: list[np.ndarray] = []
        for scale, stages in self._stages.items():
            pooled = windows[:, stages[0] > 0].std(axis=1, keepdims=True) if scale == _SPREAD else stages @ windows
            channels += np.split(pooled, ends, axis=2)
        return np.concatenate([channel.reshape(len(places), -1) for channel in channels], axis=1)

    @cached_property
    def _stages(self) -> dict[str, np.ndarray]:
        """For each scale, the weights `[stages, offsets]`."""
        found = {}
        for scale, bounds in (_NETWORK_SCALES if isinstance(self.base, NetworkDescriptor) else _SCALES).items():
            inside = np.array([(start <= OFFSETS) & (stop > OFFSETS) for start, stop in pairwise(bounds)], np.float32)
            weights = inside / inside.sum(axis=1, keepdims=True)
            found[scale] = weights - weights.mean(axis=0) if scale == _CHANGES else weights
        return found

    def __eq__(self, other: object) -> bool:
        return isinstance(other, OverTime) and self.base == other.base

    def __hash__(self) -> int:
        return hash(self.base)

    def __str__(self) -> str:
        return f"{self.base} over time"
