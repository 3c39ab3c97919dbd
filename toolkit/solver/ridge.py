"""A linear classifier on fixed features, in closed form. Leaving each sample out in turn makes all its choices."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import product

import numpy as np

from toolkit.solver.binary import fit_sigmoids, relative_loss, strata
from toolkit.target import membership

UNCALIBRATED = 5.0  # The logit scale where no sample can be left out.
_PENALTIES = (0.003, 0.03, 0.3, 1.0, 3.0, 10.0)
_FIRST_STREAM_SHARES = (0.5, 0.2, 0.8, 0.0, 1.0)
_LOGIT_SCALES = np.geomspace(1, 100, 21)
_MOST_COMPARED = 600  # Comparing costs the cube of this.


@dataclass(frozen=True)
class Choice:
    """`shares` weighs the streams, and `logit_scale` and `logit_bias` turn scores into calibrated logits."""

    shares: dict[str, float]
    mirrors: bool
    penalty: float = 0.03
    logit_scale: float | np.ndarray = UNCALIBRATED
    loss: float = np.inf
    accuracy: float | None = None
    logit_bias: float | np.ndarray = 0.0


@dataclass(frozen=True)
class Classifier:
    weight: np.ndarray
    bias: np.ndarray
    choice: Choice


def in_turns(labels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A random order in which the classes take turns, so that any first part of it is balanced."""
    labels, order = strata(labels), rng.permutation(len(labels))
    by_class = order[np.argsort(labels[order], kind="stable")]
    turn = np.arange(len(labels)) - np.searchsorted(labels[by_class], labels[by_class])
    return by_class[np.argsort(turn, kind="stable")]


def fit_classifier(
    features: np.ndarray,
    labels: np.ndarray,
    classes: int,
    streams: Mapping[str, int],
    deviations: Mapping[str, np.ndarray] | None = None,
) -> Classifier:
    """`features` is `[samples, 1 or 2, D]`, the second being of the mirror image; `streams` splits D by name.

    `deviations` has, for a stream, rows of how single frames differ from the mean of their own clip.
    """
    ends = np.cumsum(list(streams.values()))[:-1]
    mean = features[:, 0].mean(axis=0, dtype=np.float64)
    parts = np.split(features - mean, ends, axis=2)
    bases = [_basis(part[:, 0], (deviations or {}).get(name)) for name, part in zip(streams, parts, strict=True)]
    standard = np.concatenate([np.tensordot(part, basis, 1) for part, basis in zip(parts, bases, strict=True)], axis=2)
    compared = in_turns(labels, np.random.default_rng(0))[: max(_MOST_COMPARED, 3 * classes)]
    choice = min(_choices(standard[compared], labels[compared], classes, streams), key=lambda choice: choice.loss)
    rows, targets, _ = _problem(standard, labels, classes, streams, choice)
    solution = choice.logit_scale * _solve(rows, targets, choice.penalty)
    by_stream = np.split(solution[:-1] * _gains(streams, choice)[:, None], ends)
    weight = np.vstack([basis @ part for basis, part in zip(bases, by_stream, strict=True)])
    bias = solution[-1] - mean @ weight + choice.logit_bias
    return Classifier(weight.astype(np.float32), bias.astype(np.float32), choice)


def class_weights(labels: np.ndarray) -> np.ndarray:
    """A weight for each sample, with a mean of 1, under which every class counts the same.

    With several labels all are 1, since each class would need its own. Each class's calibration does their work.
    """
    if labels.ndim == 2:
        return np.ones(len(labels))
    counts = np.bincount(labels)
    return np.asarray(len(labels) / np.count_nonzero(counts) / counts[labels])


def log_loss(logits: np.ndarray, targets: np.ndarray) -> np.ndarray:
    shifted = logits - logits.max(axis=1, keepdims=True)
    return np.log(np.exp(shifted).sum(axis=1)) - (shifted * targets).sum(axis=1)


def _basis(centred: np.ndarray, deviation: np.ndarray | None) -> np.ndarray:
    """The matrix that gives a stream a mean squared length of 1, and damps what varies within a clip.

    Such variation cannot be the class, since a clip has one. The floors keep nearly constant features small.
    """
    spread = centred.std(axis=0)
    if spread.max() <= 1e-5:  # The stream is the same for every sample, but for rounding.
        return np.zeros((len(spread), len(spread)))
    basis = np.diag(1 / (spread + 0.3 * spread.mean()))
    if deviation is not None and np.abs(deviation).max() > 1e-5:
        scaled = deviation * basis.diagonal()
        variances, directions = np.linalg.eigh(scaled.T @ scaled)
        basis = basis.diagonal()[:, None] * directions / np.sqrt(variances + 3 * variances.mean())
    return basis / np.sqrt(np.square(centred @ basis).sum(axis=1).mean())


def _gains(streams: Mapping[str, int], choice: Choice) -> np.ndarray:
    return np.repeat(np.sqrt(list(choice.shares.values())), list(streams.values()))


def _problem(
    features: np.ndarray, labels: np.ndarray, classes: int, streams: Mapping[str, int], choice: Choice
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Rows, targets and the root of each sample's weight."""
    views = 2 if choice.mirrors else 1
    roots = np.sqrt(class_weights(labels) / views)
    rows = features[:, :views].reshape(len(labels) * views, -1) * _gains(streams, choice)
    rows = np.hstack([rows, np.ones((len(rows), 1))]) * np.repeat(roots, views)[:, None]
    return rows, np.repeat(membership(labels, classes) * roots[:, None], views, axis=0), roots


def _solve(rows: np.ndarray, targets: np.ndarray, penalty: float) -> np.ndarray:
    count, width = rows.shape
    if count <= width:
        return rows.T @ np.linalg.solve(rows @ rows.T + penalty * np.eye(count), targets)
    return np.linalg.solve(rows.T @ rows + penalty * np.eye(width), rows.T @ targets)


def _choices(features: np.ndarray, labels: np.ndarray, classes: int, streams: Mapping[str, int]) -> Iterator[Choice]:
    mixes = [(share, 1 - share) for share in _FIRST_STREAM_SHARES] if len(streams) == 2 else [(1.0,) * len(streams)]
    for mix, mirrors in product(mixes, (False, True)[: features.shape[1]]):
        plain = Choice(dict(zip(streams, mix, strict=True)), mirrors)
        yield plain  # It stands if no class has a second sample to be judged by.
        if np.bincount(strata(labels)).max() > 1:
            rows, targets, roots = _problem(features, labels, classes, streams, plain)
            for penalty, scores in left_out_scores(rows, targets, len(labels)):
                yield _judged(replace(plain, penalty=penalty), scores / roots[:, None], labels)


def left_out_scores(rows: np.ndarray, targets: np.ndarray, samples: int) -> Iterator[tuple[float, np.ndarray]]:
    """For each penalty, what a fit without a sample's adjacent rows predicts for the first of them."""
    values, vectors = np.linalg.eigh(rows @ rows.T)
    by_sample = vectors.reshape(samples, -1, len(values))
    projected = vectors.T @ targets
    for penalty in _PENALTIES:
        damped = by_sample / (np.maximum(values, 0) + penalty)
        residuals = np.linalg.solve(damped @ by_sample.transpose(0, 2, 1), damped @ projected)
        yield penalty, targets.reshape(residuals.shape)[:, 0] - residuals[:, 0]


def _judged(choice: Choice, scores: np.ndarray, labels: np.ndarray) -> Choice:
    """With the best logit scale, its loss and the accuracy, in which every class counts the same."""
    if labels.ndim == 2:
        logits = (sigmoids := fit_sigmoids(scores, labels)).logits(scores)
        loss, accuracy = relative_loss(logits, labels), float(((logits > 0) == labels).all(axis=1).mean())
        return replace(choice, logit_scale=sigmoids.scale, logit_bias=sigmoids.bias, loss=loss, accuracy=accuracy)
    weights = class_weights(labels) * (np.bincount(labels)[labels] > 1)
    accuracy = float(np.average(scores.argmax(axis=1) == labels, weights=weights))
    scale, loss = calibration(scores, labels, weights)
    return replace(choice, logit_scale=scale, loss=loss, accuracy=accuracy)


def calibration(scores: np.ndarray, labels: np.ndarray, weights: np.ndarray | None = None) -> tuple[float, float]:
    """The factor that makes calibrated logits of these left-out scores, and their log loss then."""
    # As in Platt scaling: n right answers are no proof that the next has better odds than n + 1 to 1.
    doubt = 1 / (len(labels) + 2)
    shifted = scores - scores.max(axis=1, keepdims=True)
    true = shifted[np.arange(len(labels)), labels] * (1 - doubt) + doubt * shifted.mean(axis=1)
    losses = [np.log(np.exp(scale * shifted).sum(axis=1)) - scale * true for scale in _LOGIT_SCALES.tolist()]
    means = np.average(losses, axis=1, weights=class_weights(labels) if weights is None else weights)
    return float(_LOGIT_SCALES[means.argmin()]), float(means.min())
