"""Compares descriptors on a part of the training set that is small enough to keep a matrix for every channel."""

from dataclasses import dataclass

import numpy as np

from toolkit.fitting.descriptors.networks import Dino
from toolkit.fitting.folds import folds_of, groups_by, learnable, near_copies, scenes_of, suggested_pattern
from toolkit.fitting.gathering import Gathering
from toolkit.fitting.kernels import Kernel, kernels_of
from toolkit.fitting.weighing import Weighing
from toolkit.loader.dataset import Dataset
from toolkit.report.findings import Ingredient
from toolkit.target import class_counts

_MOST_COMPARED = 800
_MOST_CLASSES = 200


@dataclass(frozen=True)
class Sources:
    """`groups` numbers what stays together in a fold. They are the user's if `given`, and else guessed."""

    groups: np.ndarray
    folds: np.ndarray
    given: bool
    copies_apart: bool = False


def sources_of(samples: Dataset, likeness: np.ndarray, pattern: str | None, scenes: np.ndarray) -> Sources:
    """`scenes` is of the first samples. Groups that leave most classes nothing to be learned from are passed over."""
    names, labels, given = _names(samples), samples.labels, samples.samples.groups
    groups = given if given is not None else groups_by(pattern, names) if pattern else None
    if groups is not None and learnable(labels, folds := folds_of(names, labels, groups, True)).mean() > 0.5:
        return Sources(groups, folds, given is not None)
    groups, copies_apart = near_copies(likeness, labels)
    groups[: len(scenes)] = np.where(scenes < 0, groups[: len(scenes)], groups.max() + scenes + 1)
    return Sources(groups, folds_of(names, labels, groups, False), False, copies_apart)


class Comparison:
    """The `kernels` of all that has been gathered, their `weighing`, and signs of sources: `pattern` and `scenes`."""

    def __init__(self, gathering: Gathering) -> None:
        # In one order however they were found, so that config.yaml repeats the fit to the last digit.
        kernels = list(kernels_of({each: gathering.rows[each] for each in sorted(gathering.rows, key=str)}))
        self.kernels = kernels = [
            each for each in kernels if gathering.mirror or not each.channel.endswith("either_way")
        ]
        landmarks = gathering.train.take(gathering.landmarks)
        labels = landmarks.labels
        self.scenes = _scenes(kernels, landmarks)
        commonest = np.argsort(-class_counts(labels), kind="stable")[:_MOST_CLASSES]
        chosen = np.flatnonzero(np.isin(labels, commonest)) if labels.ndim == 1 else np.arange(len(labels))
        samples = landmarks.take(chosen := chosen[:_MOST_COMPARED])
        matrices = np.empty((len(kernels), len(chosen), len(chosen)), np.float32)
        for matrix, kernel in zip(matrices, kernels, strict=True):
            matrix[:] = kernel.among(chosen)
        descriptors = list(dict.fromkeys(kernel.descriptor for kernel in kernels))
        owners = [descriptors.index(kernel.descriptor) for kernel in kernels]
        overall, names = matrices.mean(axis=0), _names(samples)
        self.pattern = suggested_pattern(names, samples.labels, overall) if samples.samples.groups is None else None
        folds = sources_of(samples, overall, self.pattern, self.scenes[chosen]).folds
        self.weighing = Weighing(
            matrices, owners, samples.labels if labels.ndim == 1 else samples.labels[:, commonest], folds
        )
        self.by_descriptor = dict(zip(descriptors, np.bincount(owners, self.weighing.shares).tolist(), strict=True))

    def ingredients(self) -> list[Ingredient]:
        return [
            Ingredient(str(descriptor), descriptor.looks_at, share, self.weighing.merit(owner))
            for owner, (descriptor, share) in enumerate(self.by_descriptor.items())
        ]


def _names(samples: Dataset) -> list[str]:
    return [samples.path(index) for index in range(len(samples))]


def _scenes(kernels: list[Kernel], landmarks: Dataset) -> np.ndarray:
    """By the cheapest network that looks at whole frames. In an image, the scene is the subject."""
    wholes = [
        each.descriptor
        for each in kernels
        if isinstance(each.descriptor, Dino) and each.descriptor.pictures == "scenes"
    ]
    if not wholes or landmarks.pipeline.frames == 1:
        return np.full(len(landmarks), -1)
    cheapest, everyone = min(wholes, key=lambda each: each.gflops), np.arange(len(landmarks))
    likeness = np.mean([each.among(everyone) for each in kernels if each.descriptor == cheapest], axis=0)
    return scenes_of(likeness, landmarks.labels)
