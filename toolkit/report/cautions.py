"""The reasons not to trust a model yet, for the top of a report and a command's last lines."""

import numpy as np

from toolkit.metrics.accuracy import confidence_interval
from toolkit.metrics.predictions import UNREADABLE, Predictions
from toolkit.runtime.log import printable

_NAMED_CLASSES = 3


def cautions(predictions: Predictions) -> list[str]:
    """Sentences about a model, from what it said of samples that it was not trained on. They are safe to print.

    Unreadable samples are left out, since they say nothing about the model.
    """
    read = predictions.predicted != UNREADABLE
    if not read.any():
        return []
    labels, names = predictions.labels[read], predictions.class_names
    samples = np.bincount(labels, minlength=len(names))
    hits = np.bincount(labels[labels == predictions.predicted[read]], minlength=len(names))
    return [text for text in (_like_a_guess(names, samples, hits), _missed_classes(names, samples, hits)) if text]


def _like_a_guess(names: list[str], samples: np.ndarray, hits: np.ndarray) -> str | None:
    total, correct, largest = int(samples.sum()), int(hits.sum()), int(samples.max())
    guess = f"no better than always guessing the largest class, '{printable(names[samples.argmax()])}'"
    figures = f"it gets {correct:,} of {total:,} samples right, and that guess gets {largest:,}"
    if largest == total:
        return f"The model may be {guess}: it was scored on no sample of any other class."
    if correct <= largest:
        return f"The model is {guess}: {figures}."
    if confidence_interval(correct, total)[0] <= largest / total:
        return f"The model may be {guess}: {figures}. So small a lead can be chance."
    return None


def _missed_classes(names: list[str], samples: np.ndarray, hits: np.ndarray) -> str | None:
    missed = sorted(np.flatnonzero(2 * hits < samples), key=lambda id: (hits[id] / samples[id], -samples[id]))
    if not missed:
        return None
    named = [f"'{printable(names[id])}' (it finds {hits[id]:,} of {samples[id]:,})" for id in missed[:_NAMED_CLASSES]]
    if len(missed) == 1:
        return f"The model misses most of the class {named[0]}."
    more = f" and {len(missed) - len(named):,} more" if len(missed) > len(named) else ""
    return f"The model misses most of {len(missed):,} classes: {', '.join(named)}{more}."
