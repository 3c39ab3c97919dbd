"""Which training samples are left out together, and the signs that some come from one source."""

import re
from collections.abc import Iterator, Sequence
from pathlib import PurePath

import numpy as np
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import squareform

from toolkit.solver.binary import strata

NEAR_COPY, _SAME_SCENE = 0.97, 0.8  # Likenesses. Typical pairs have 0.6.
_BLOCKS, _MOST_FOLDS = 5, 10
_FEWEST_GROUPS, _MOST_GROUPS, _MOSTLY = 3, 0.7, 0.9  # The last two are shares of the samples.
_LEAST_EVIDENCE = 4.0  # Standard errors by which a source's samples are more alike. Many patterns are tried.
_SOURCE = re.compile(r"(person|subj|subject|user|actor|speaker|patient|cam|camera|session|group)\d+", re.I)
_SEPARATORS = ("_", "-", " ")
_MOST_FIELDS = 4


def folds_of(names: Sequence[str], labels: np.ndarray, groups: np.ndarray, by_source: bool) -> np.ndarray:
    """A fold for each sample. `groups` numbers the samples that must stay together.

    Sources are dealt out in turn. Otherwise each class is cut into runs of its files in order of name, because
    neighbouring names often share a source.
    """
    _, first, inverse, sizes = np.unique(groups, return_index=True, return_inverse=True, return_counts=True)
    of_groups, folds = labels[first], np.empty(len(first), int)
    if labels.ndim == 2:  # A group has every class that any of its samples has.
        np.maximum.at(of_groups, inverse, labels)
    classes = strata(of_groups)
    if by_source:
        folds[np.lexsort((-sizes, classes))] = np.arange(len(first)) % _MOST_FOLDS
        return folds[inverse]
    padded = [re.sub(r"\d+", lambda number: number[0].zfill(20), names[index]) for index in first]
    order = np.lexsort((np.array(padded), classes))
    turn = np.arange(len(first)) - np.searchsorted(classes[order], classes[order])
    folds[order] = turn * _BLOCKS // np.bincount(classes)[classes[order]]
    return folds[inverse]


def learnable(labels: np.ndarray, folds: np.ndarray) -> np.ndarray:
    """Which samples have one of their class in another fold. With several labels, all do if any class can be judged."""
    if labels.ndim == 2:
        return np.full(len(labels), learnable_classes(labels, folds).any())
    classes, _ = np.unique([labels, folds], axis=1)
    return np.asarray(np.bincount(classes)[labels] > 1)


def judgeable(labels: np.ndarray, folds: np.ndarray) -> np.ndarray:
    """Of one label, the learnable samples. There are none if they are of one class, which is always guessed right."""
    found = learnable(labels, folds)
    return found & (len(np.unique(labels[found])) > 1)


def learnable_classes(labels: np.ndarray, folds: np.ndarray) -> np.ndarray:
    """Of several labels, those with samples in two folds, and samples without them in two."""
    by_fold = [labels[folds == fold] for fold in np.unique(folds)]
    having, lacking = sum(rows.any(axis=0) for rows in by_fold), sum(~rows.all(axis=0) for rows in by_fold)
    return np.asarray((having > 1) & (lacking > 1))


def near_copies(likeness: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, bool]:
    """A number for each sample, which near copies share. `likeness` is to the first samples.

    Where nearly all of a class is that alike, none could be left out. Those stay apart, which the flag tells.
    """
    count, near = len(labels), likeness > NEAR_COPY
    rows = np.flatnonzero(near.any(axis=1))  # One link each is enough, and keeps the memory in proportion.
    links = coo_array((np.ones(len(rows), bool), (rows, near.argmax(axis=1)[rows])), (count, count))
    _, parts = connected_components(links, directed=False)
    sizes = np.bincount(parts)[parts]
    peers = np.bincount(labels)[labels] if labels.ndim == 1 else count
    whole = np.isin(parts, parts[(sizes > 1) & (sizes > _MOSTLY * peers)])
    return np.where(whole, count + np.arange(count), parts), bool(whole.any())


def scenes_of(likeness: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """A number for each clip that shares a scene with others of its class alone, and -1 for the rest.

    Such a scene gives the class away, and new clips will not have it. If it is all of the class, it may be the class.
    """
    if len(labels) < 2:
        return np.full(len(labels), -1)
    tree = linkage(squareform(np.maximum(1 - likeness, 0), checks=False), "average")
    labels, scenes = strata(labels), fcluster(tree, 1 - _SAME_SCENE, "distance")
    for scene in np.unique(scenes):
        counts = np.bincount(labels[scenes == scene])
        if not max(_MOSTLY * counts.sum(), 2) <= counts.max() <= _MOSTLY * (labels == counts.argmax()).sum():
            scenes[scenes == scene] = -1
    return np.asarray(scenes)


def suggested_pattern(names: Sequence[str], labels: np.ndarray, likeness: np.ndarray) -> str | None:
    """A `--group` that reads like a person or source, or whose groups look more alike than their classes explain.

    `likeness` is among all the samples.
    """
    same_class, others = strata(labels)[:, None] == strata(labels), ~np.eye(len(labels), dtype=bool)
    centring = np.eye(len(labels), dtype=np.float32) - same_class / same_class.sum(axis=1, dtype=np.float32)
    beyond_class, evidence = centring @ likeness @ centring, {}
    for pattern in _patterns(PurePath(names[0]).name):
        groups = groups_by(pattern, names)
        if groups is None or not _FEWEST_GROUPS <= len(set(groups)) <= _MOST_GROUPS * len(names):
            continue
        groups, first = np.unique(groups, return_inverse=True)[1], str(groups[0])
        if learnable(labels, groups).mean() < _MOSTLY:
            continue
        same_group = groups[:, None] == groups
        excess = np.concatenate(
            [_excess(beyond_class, kind & others, same_group) for kind in (same_class, ~same_class)]
        )
        # Pairs share samples, so they are worth no more than the samples are.
        errors = excess.mean() * np.sqrt(min(len(excess) / 2, len(names))) if len(excess) else 0.0
        if (wording := _wording(first, PurePath(names[0]).stem)) or errors > _LEAST_EVIDENCE:
            evidence[pattern] = wording, errors
    return max(evidence, key=evidence.__getitem__, default=None)


def groups_by(pattern: str, names: Sequence[str]) -> np.ndarray | None:
    """As `--group` would find them, or None if a file does not match."""
    paths = [PurePath(name) for name in names]
    found = [re.search(pattern, path.name) or re.search(pattern, "/".join(path.parts[-2:])) for path in paths]
    return np.array([match[1] for match in found if match]) if all(found) else None


def _wording(group: str, stem: str) -> int:
    """How plainly the text names a source: `person3` does, then the start of `anna_12`, then `s03`."""
    leads = bool(re.fullmatch(r"[^\W\d_]+\d*", group)) and stem.startswith(group) and stem != group
    return 3 if _SOURCE.fullmatch(group) else 2 if leads else 1 if re.fullmatch(r"[psg]\d+", group, re.I) else 0


def _excess(likeness: np.ndarray, pairs: np.ndarray, same_group: np.ndarray) -> np.ndarray:
    """How much more alike each pair within a group is than the pairs across groups, in deviations."""
    within, across = likeness[pairs & same_group], likeness[pairs & ~same_group]
    return np.asarray((within - across.mean()) / (across.std() + 1e-6)) if len(across) else np.zeros(0)


def _patterns(name: str) -> Iterator[str]:
    """Each field of a name, its first few fields, a letter with its number, and the file's folder."""
    for mark in _SEPARATORS:
        for place in range(min(name.count(mark) + 1, _MOST_FIELDS) if mark in name else 0):
            before = f"(?:[^{mark}]*{mark}){{{place}}}" if place else ""
            yield f"^{before}([^{mark}.]+)"
            if place:
                yield f"^({before}[^{mark}.]+)"
    yield from (rf"({letters}\d+)" for letters in re.findall(r"([A-Za-z]+)\d", PurePath(name).stem)[:_MOST_FIELDS])
    yield r"([^/]+)/[^/]+$"
