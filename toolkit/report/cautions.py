"""The reasons not to trust a model yet, for the top of a report and a command's last lines."""

from collections.abc import Iterator, Sequence

import numpy as np

from toolkit.metrics.accuracy import confidence_interval
from toolkit.metrics.detections import Detections
from toolkit.metrics.predictions import UNREADABLE, Outcomes
from toolkit.runtime.log import printable

_NAMED_CLASSES = 3
_ONE_SIDED_95 = 1.645


def cautions(predictions: Outcomes) -> list[str]:
    """Sentences about a model, from what it said of samples that it was not trained on. They are safe to print.

    Unreadable samples are left out, since they say nothing about the model.
    """
    if isinstance(predictions, Detections):
        return list(_of_several_labels(predictions))
    read = predictions.predicted != UNREADABLE
    if not read.any():
        return []
    labels, names = predictions.labels[read], predictions.class_names
    samples = np.bincount(labels, minlength=len(names))
    hits = np.bincount(labels[labels == predictions.predicted[read]], minlength=len(names))
    return [text for text in (_like_a_guess(names, samples, hits), _missed_classes(names, samples, hits)) if text]


def listed(names: Sequence[str] | np.ndarray) -> str:
    more = f" and {len(names) - _NAMED_CLASSES:,} more" if len(names) > _NAMED_CLASSES else ""
    return ", ".join(f"'{printable(name)}'" for name in names[:_NAMED_CLASSES]) + more


def _of_several_labels(found: Detections) -> Iterator[str]:
    names = found.class_names
    if unscored := list(found.unscored()):
        yield f"The means leave out {listed(unscored)}: a class needs samples both with and without it to be scored."
    if guessed := [names[id] for id in found.areas if not _beats_chance(found, id)]:
        yield f"The model may be no better than chance at {listed(guessed)}: so small a ROC area can be luck."
    hits = (found.raised & found.labels).sum(axis=0)
    if missed := _missed_classes(names, found.positives * found.scored, hits):
        yield missed


def _beats_chance(found: Detections, id: int) -> bool:
    """By the Mann-Whitney test, at the 95% level."""
    having = int(found.positives[id])
    spread = np.sqrt((len(found) + 1) / (12 * having * (len(found) - having)))
    return bool(found.areas[id]["roc_auc"] > 0.5 + _ONE_SIDED_95 * spread)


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
