"""The classifier over all training samples, once the kernels have their shares."""

import logging
from dataclasses import dataclass, replace

import numpy as np

from toolkit.fitting.comparison import Comparison, Sources, sources_of
from toolkit.fitting.descriptors.base import Descriptor
from toolkit.fitting.folds import judgeable, learnable_classes
from toolkit.fitting.gathering import Gathering, Trim
from toolkit.fitting.kernels import MOST_LANDMARKS, Kernel, Rows
from toolkit.fitting.solving import solve
from toolkit.solver.binary import Scaling, fit_sigmoids, relative_loss
from toolkit.solver.ridge import UNCALIBRATED, calibration

log = logging.getLogger(__name__)

_MOST_CALIBRATED = 2000


@dataclass(frozen=True)
class Mix:
    """The kernels that have a share."""

    kernels: list[Kernel]
    shares: list[float]

    @property
    def descriptors(self) -> list[Descriptor]:
        return list(dict.fromkeys(kernel.descriptor for kernel in self.kernels))

    def likeness(self, rows: Rows) -> np.ndarray:
        return np.asarray(
            sum(share * each.likeness(rows) for each, share in zip(self.kernels, self.shares, strict=True))
        )


@dataclass(frozen=True)
class Solution:
    """Row i of each array is the training sample `used[i]`, and `likeness` is to the first of them.

    `weights` and `bias` turn the likeness to the landmarks of `mix` into calibrated logits. `fitted` holds those of the
    training samples, and `left_out` those from fits without each one's fold, whose log loss is `loss`.
    """

    mix: Mix
    used: np.ndarray
    labels: np.ndarray
    likeness: np.ndarray
    sources: Sources
    weights: np.ndarray
    bias: np.ndarray
    fitted: np.ndarray
    left_out: np.ndarray
    loss: float


def solution_of(
    gathering: Gathering, classes: int, comparison: Comparison, trim: Trim | None = None, redundancy: float = 1
) -> Solution:
    """`redundancy` is how many samples together are as much evidence as one clip."""
    shares = comparison.weighing.shares
    kernels = [kernel for kernel, share in zip(comparison.kernels, shares, strict=True) if share]
    mix = Mix(kernels, shares[shares > 0].tolist())
    parts = [(gathering.landmarks, mix.likeness(gathering.rows))]
    parts += [(chunk.indices, mix.likeness(chunk.rows)) for chunk in gathering.describe_others(mix.descriptors, trim)]
    used, likeness = map(np.concatenate, zip(*parts, strict=True))
    samples = gathering.train.take(used)
    sources = sources_of(samples, likeness, comparison.pattern, comparison.scenes)
    penalty = comparison.weighing.penalty * redundancy
    solved = _solved(likeness, samples.labels, sources.folds, classes, penalty)
    plain = Solution(mix, used, samples.labels, likeness, sources, *solved)
    if not gathering.copies or len(used) > len(gathering.landmarks):
        return plain
    copied = _with_copies(plain, gathering, classes, penalty)
    helps = copied.loss < plain.loss
    log.info("The jittered copies %s.", "help" if helps else "do not help, and are left out")
    return copied if helps else plain


def _with_copies(plain: Solution, gathering: Gathering, classes: int, penalty: float) -> Solution:
    """The first copies become landmarks too, as far as there is room. Each copy is left out with its original."""
    mix, versions = plain.mix, [gathering.rows | copy for copy in gathering.copies]
    for rows in versions:
        room = MOST_LANDMARKS - len(mix.kernels[0].landmarks)
        first = {descriptor: values[:room] for descriptor, values in rows.items()}
        mix = replace(mix, kernels=[kernel.extended(first) for kernel in mix.kernels])
    likeness = np.concatenate([mix.likeness(rows) for rows in (gathering.rows, *versions)])
    weights, bias, fitted, left_out, loss = _solved(likeness, plain.labels, plain.sources.folds, classes, penalty)
    return replace(plain, mix=mix, weights=weights, bias=bias, fitted=fitted, left_out=left_out, loss=loss)


def _solved(
    likeness: np.ndarray, labels: np.ndarray, folds: np.ndarray, classes: int, penalty: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, float]:
    """`likeness` has the samples' rows, and then those of any copies in the same order."""
    count, versions = len(labels), len(likeness) // len(labels)
    if labels.ndim == 2:  # A copy repeats its original's label, and must not count as more evidence for it.
        penalty *= versions
    weights, scores = solve(likeness, np.concatenate([labels] * versions), classes, np.tile(folds, versions), penalty)
    (scale, shift), loss = _calibrated(scores := scores[:count], labels, folds)
    weights = (scale * weights).astype(np.float32)
    bias = (weights.sum(axis=0) + shift).astype(np.float32)
    return weights, bias, likeness[:count] @ weights + bias, scale * scores + shift, loss


def _calibrated(scores: np.ndarray, labels: np.ndarray, folds: np.ndarray) -> tuple[Scaling, float]:
    """The scale and shift of each class's left-out scores, and their loss then."""
    if labels.ndim == 2:
        known, fitted = learnable_classes(labels, folds), fit_sigmoids(scores, labels)
        loss = relative_loss(fitted.logits(scores)[:, known], labels[:, known]) if known.any() else np.inf
        # Where no fold can tell, a score halfway between no and yes gets even odds.
        scale = 2 * UNCALIBRATED
        halfway = scale * (labels.mean(axis=0) - 0.5)
        return Scaling(np.where(known, fitted.scale, scale), np.where(known, fitted.bias, halfway)), loss
    judged = np.flatnonzero(judgeable(labels, folds))[:_MOST_CALIBRATED]
    scale, loss = calibration(scores[judged], labels[judged]) if len(judged) else (UNCALIBRATED, np.inf)
    return Scaling(np.array(scale, np.float32), np.zeros((), np.float32)), loss
