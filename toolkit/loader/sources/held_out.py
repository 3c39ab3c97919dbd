"""The part of the training data that stands in for a validation set."""

import os
import warnings
import zlib
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence

import numpy as np

from toolkit.errors import DataError
from toolkit.loader.seeds import Purpose, generator
from toolkit.loader.sources.class_folders import FolderDataset
from toolkit.loader.sources.fingerprints import revealed
from toolkit.loader.sources.left_out import LeftOut, say_once
from toolkit.loader.sources.names import canonical
from toolkit.loader.sources.samples import Reader

HELD_OUT_SHARE = 0.2
MOST_HELD_OUT = 5000  # Their paths are stored in the config.
_MOSTLY_DISTINCT = 0.9
_MOST_PAIRS_BALANCED = 10**6  # Balancing needs a table of groups by classes. With so many groups, chance does as well.


def hold_out(keys: Sequence[str], labels: Sequence[str], seed: int) -> list[str]:
    """A share of each class: at least one sample, unless that is all it has."""
    share, classes = min(HELD_OUT_SHARE, MOST_HELD_OUT / len(keys)), defaultdict(list)
    for key, label in zip(keys, labels, strict=True):
        classes[label].append(key)
    chosen = []
    for name, samples in classes.items():
        count = min(max(round(share * len(samples)), 1), len(samples) - 1)
        rng = generator(seed, Purpose.HOLD_OUT, zlib.crc32(os.fsencode(name)))
        chosen += [samples[place] for place in sorted(rng.choice(len(samples), count, replace=False))]
    return chosen


def hold_out_groups(keys: Sequence[str], labels: Sequence[str], groups: Sequence[str], seed: int) -> list[str]:
    """Whole groups, with about that share of each class. Every class keeps a sample to train on."""
    from sklearn.model_selection import StratifiedGroupKFold

    ids, classes = joined(keys, groups), np.unique(labels, return_inverse=True)[1]
    sizes, count = np.bincount(classes), int(ids.max()) + 1
    if (folds := min(round(1 / HELD_OUT_SHARE), count, int(sizes.max()))) < 2:
        return []
    ids = generator(seed, Purpose.HOLD_OUT).permutation(count)[ids]
    if count * len(sizes) > _MOST_PAIRS_BALANCED:
        choices = [np.flatnonzero(ids % folds == fold) for fold in range(folds)]
    else:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # Of a class with fewer samples than there are folds.
            choices = [rows for _, rows in StratifiedGroupKFold(folds).split(ids, classes, ids)]
    for place, rows in enumerate(choices):
        lost = np.bincount(classes[rows], minlength=len(sizes)) == sizes
        choices[place] = rows[~np.isin(ids[rows], ids[lost[classes]])]
    best = max(choices, key=lambda rows: (len(set(classes[rows])), -abs(len(rows) - HELD_OUT_SHARE * len(keys))))
    if len(best) > MOST_HELD_OUT:
        best = best[ids[best] <= np.sort(ids[best])[MOST_HELD_OUT]]
    return list(dict.fromkeys(keys[row] for row in best.tolist()))


def followed(reader: Reader, held_out: Collection[str], keys: Sequence[str]) -> list[str]:
    """Where the held-out files are now. A name tells of a move to another class, unless the classes share names."""
    held_out, present = list(map(canonical, revealed(reader, held_out))), set(keys)
    if present.issuperset(held_out) or not isinstance(reader, FolderDataset):
        return held_out
    counts = Counter(names := [key.partition("/")[2] for key in keys])
    if len(counts) < _MOSTLY_DISTINCT * len(keys):
        return held_out
    places = {name: key for name, key in zip(names, keys, strict=True) if counts[name] == 1}
    return [key if key in present else places.get(key.partition("/")[2], key) for key in held_out]


def joined(keys: Sequence[str], groups: Sequence[str]) -> np.ndarray:
    """A number for each sample's group. Groups that appear in one recording share theirs."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    own, recordings = (np.unique(names, return_inverse=True)[1] for names in (groups, keys))
    links = coo_array((np.ones(len(own)), (own, recordings + len(own))), shape=(2 * len(own),) * 2)
    return np.unique(connected_components(links, directed=False)[1][own], return_inverse=True)[1]


def rows_of_part(reader: Reader, held_out: Collection[str], place: object) -> tuple[np.ndarray, list[LeftOut]]:
    """The reader's samples that belong to its `part`, and what is left out of that."""
    if reader.part == "all":
        return np.arange(len(reader.labels)), list(reader.left_out)
    keys = [reader.key(row) for row in range(len(reader.labels))]
    wanted = set(followed(reader, held_out, keys))
    held = np.array([key in wanted for key in keys])
    if reader.part == "rest":
        groups = reader.groups or keys
        taken = {groups[row] for row in np.flatnonzero(held).tolist()}
        kin = np.array([group in taken for group in groups]) & ~held
        barred = [LeftOut(reader.path(row), "of a group that is held out") for row in np.flatnonzero(kin).tolist()]
        return np.flatnonzero(~held & ~kin), [*reader.left_out, *barred]
    if not held.any():
        raise DataError(f"{place}: none of the samples in DATASET.held_out is there. Put them back.")
    if gone := wanted.difference(keys):
        say_once(f"{place}: {len(gone)} held-out samples are no longer there, such as {min(gone)}.")
    return np.flatnonzero(held), []
