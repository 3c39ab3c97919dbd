"""Records what the training footage looks like, and how far from it held-out footage lies."""

import hashlib
import inspect
import os
import sys
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

import numpy as np

from toolkit import __version__
from toolkit.errors import DataError
from toolkit.inference.familiarity import distances
from toolkit.inference.sampled_signatures import Signed, signatures_of
from toolkit.inference.signature import Signature
from toolkit.loader.dataset import Dataset
from toolkit.loader.media.checks import fingerprint
from toolkit.runs.calibration import LARGEST_SIDE, MOST_SIGNATURES, SMALLEST_SIDE, Familiarity
from toolkit.runtime.files import atomic_write, cache_home

_TRAINING, _VALIDATION, _FEWEST, _SIZED = 200, 100, 4, 9
_COVERED, _MARGIN = 0.97, 1.05
# A few people or cameras understate how much the next may differ, so one spread is always allowed.
_LEAST_REACH = 1.0
_MOST_WIDENING = 1.5  # A validation set of quite other footage must not make everything familiar.
_COMPRESSION = 6  # An encoder changes the thumbnail of a frozen picture by fewer levels than this.


def familiarity_of(
    train: Dataset, valid: Dataset | None = None, earlier: Familiarity | None = None, data: Mapping | None = None
) -> Familiarity | None:
    """None if the samples are not pictures, or too few.

    `earlier` is the record of a model that is being updated, and `data` the DATASET section, for its cache keys.
    """
    if train.pipeline.reads:
        return None
    chosen = _by_turns_of_class(train)
    side = earlier.side if earlier else _side(train, chosen[:_SIZED])
    indices, signatures = _remembered(train, chosen, side, data or {})
    if not signatures or (len(signatures) < _FEWEST and not earlier):
        return earlier
    known = np.array([signature.appearance for signature in signatures])
    groups = train.samples.groups
    groups = np.unique(indices if groups is None else groups[indices], return_inverse=True)[1]
    groups = groups if groups.any() else np.arange(len(known))
    reach, least_motion = _LEAST_REACH, _least_motion(signatures)
    if earlier:
        old = earlier.appearances()
        old = old[np.random.default_rng(0).permutation(len(old))[: MOST_SIGNATURES - len(known)]]
        known, groups = np.concatenate([known, old]), np.concatenate([groups, -1 - np.arange(len(old))])
        reach, least_motion = earlier.reach, min(least_motion, earlier.least_motion)
    reach = max(reach, _reach(distances(known, known, hidden=groups[:, None] == groups)))
    if valid and (held_out := _remembered(valid, _shuffled(valid)[:_VALIDATION].tolist(), side, data or {}).signatures):
        needed = _reach(distances(known, np.array([signature.appearance for signature in held_out])))
        reach = min(max(reach, needed), _MOST_WIDENING * reach)
        least_motion = min(least_motion, _least_motion(held_out))
    return Familiarity.of(known, side=side, reach=round(reach, 3), least_motion=least_motion)


def _reach(held_out: np.ndarray) -> float:
    return _MARGIN * float(np.quantile(held_out, _COVERED, method="higher"))


def _least_motion(signatures: list[Signature]) -> float:
    """A few frozen clips among the samples do not make freezing usual."""
    return min(float(np.quantile([each.motion for each in signatures], 1 - _COVERED, method="lower")) / 2, _COMPRESSION)


def _shuffled(dataset: Dataset) -> np.ndarray:
    return np.random.default_rng(0).permutation(len(dataset))


def _by_turns_of_class(dataset: Dataset) -> list[int]:
    """A rare class is then among the first."""
    order = _shuffled(dataset)
    labels = dataset.labels[order].argmax(axis=1) if dataset.samples.multi_label else dataset.labels[order]
    by_class = np.argsort(labels, kind="stable")
    turns = np.empty(len(order), int)
    turns[by_class] = np.arange(len(order)) - np.searchsorted(labels[by_class], labels[by_class])
    return list(map(int, order[np.argsort(turns, kind="stable")[:_TRAINING]]))


def _side(train: Dataset, indices: list[int]) -> int:
    """No finer than the footage, nor than the frames that a stream holds for this model."""
    sides = []
    for index in indices:
        with suppress(DataError), train.open(index) as source:
            sides.append(min(source.size))
    side = min(np.median(sides or [LARGEST_SIDE]), train.pipeline.short_side or LARGEST_SIDE)
    return int(np.clip(side, SMALLEST_SIDE, LARGEST_SIDE))


def _remembered(dataset: Dataset, indices: list[int], side: int, data: Mapping) -> Signed:
    """With DATASET.cache, a refit on unchanged files decodes nothing. A file of the cache holds one split."""
    if not data.get("cache") or not (key := _key(dataset, indices, side)):
        return signatures_of(dataset, indices, side)
    path = Path(data.get("cache_dir") or cache_home()).expanduser() / "signatures-v1" / f"{key}.npy"
    with suppress(OSError, ValueError, EOFError):
        rows = np.load(path)
        return Signed([int(row[0]) for row in rows], [Signature(row[2:], int(row[1])) for row in rows])
    signed = signatures_of(dataset, indices, side)
    with suppress(OSError), atomic_write(path, "wb") as file:
        np.save(file, [[index, each.motion, *each.appearance] for index, each in zip(*signed, strict=True)])
    return signed


def _key(dataset: Dataset, indices: list[int], side: int) -> str | None:
    """None unless every sample is a file, whose size and time tell whether it has changed."""
    parts: list[object] = [
        __version__,
        inspect.getsource(sys.modules[Signature.__module__]),
        side,
        dataset.pipeline.frames == 1,
    ]
    for index in indices:
        try:
            content = dataset.samples.load(index)
            if not isinstance(content, str | os.PathLike) or not os.path.isfile(content):
                return None
            parts.append((index, fingerprint(os.fspath(content)), dataset.samples.time_range(index)))
        except (DataError, OSError):
            return None
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:32]
