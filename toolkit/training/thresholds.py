"""Each class's threshold, from samples that the model has not learned from."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from toolkit.config.alarm_keys import AlarmKeys, alarm_keys
from toolkit.config.node import Config
from toolkit.errors import ConfigError
from toolkit.loader.dataset import Dataset
from toolkit.metrics.detections import Detections
from toolkit.metrics.predictions import Outcomes
from toolkit.report.cautions import listed
from toolkit.runs.folder import RunFolder
from toolkit.solver.binary import fit_sigmoids, logit
from toolkit.target import EVEN_ODDS, Target, sigmoid

_MARGIN = 0.01  # In logits, so that an export's rounding leaves a held-out sample on its side.
_SUREST = 15.0
_CLEARLY = 0.2
_ROUNDING = 1e-9


class Chosen(NamedTuple):
    """The target with its thresholds, what they do on the held-out samples, and what those samples cannot promise."""

    target: Target
    figures: dict[str, dict[str, Any]] | None
    cautions: list[str]


def check_alarms(cfg: Config, target: Target, train: Dataset, holds_out: bool) -> None:
    """Refuses before training what could only fail after it."""
    keys = alarm_keys(cfg)
    target.adjusted(alarms=keys.classes)
    given = [f"--{key}" for key, value in keys if key != "classes" and value is not None]
    if len(given) > 1:
        raise ConfigError(f"{' and '.join(given)} (in a config, under ALARMS) each set the thresholds. Give only one.")
    if given and keys.threshold is None and not holds_out:
        raise ConfigError(f"{given[0]} chooses thresholds from held-out samples, so train with --validate.")
    if keys.false_alarms_per_hour is not None and train.samples.reader.ranges is None:
        raise ConfigError(
            f"--false_alarms {keys.false_alarms} needs recordings with time ranges, and these samples have none. "
            "Give a share of the samples, such as 0.05."
        )


def set_thresholds(folder: RunFolder, held_out: Outcomes | None) -> Chosen:
    """Puts them in the folder's description, from which `calibrate` stores them."""
    by_class = held_out.by_class if held_out else None
    target = by_class.target if by_class else folder.description.target
    chosen = choose_thresholds(target, alarm_keys(folder.description.config), by_class)
    folder.description = replace(folder.description, target=chosen.target)
    return chosen


def choose_thresholds(target: Target, keys: AlarmKeys, held_out: Detections | None) -> Chosen:
    target, rate = target.adjusted(keys.threshold, keys.classes), keys.false_alarm_share
    has_aim = rate is not None or keys.recall is not None
    if not held_out:
        return Chosen(target, None, ["No sample was held out, so whole samples get no threshold."] if has_aim else [])
    read = held_out.read
    held_out = replace(
        held_out, labels=held_out.labels[read], probabilities=held_out.probabilities[read], read=read[read]
    )
    if keys.threshold is None and (has_aim or target.cutoffs is not None):
        thresholds = [EVEN_ODDS] * len(target.class_names)
        for id in np.flatnonzero(held_out.scored):
            truth, logits = held_out.labels[:, id], logit(held_out.probabilities[:, id])
            if target.is_alarm[id] and rate is not None:
                cut = _above(logits[~truth], logits[truth], rate)
            elif target.is_alarm[id] and keys.recall is not None:
                cut = -_above(-logits[truth], -logits[~truth], 1 - keys.recall)
            else:
                cut = _for_best_f1(truth, logits)
            thresholds[id] = float(sigmoid(np.asarray(cut)))
        target = replace(target, thresholds=thresholds)
    held_out = held_out.under(target)
    return Chosen(target, held_out.at_thresholds() or None, list(_doubts(held_out, keys)) if has_aim else [])


def _above(unwanted: np.ndarray, wanted: np.ndarray, share: float) -> float:
    """A cut that a new unwanted score passes with a chance of at most `share`, if there are enough to tell.

    A new score is as likely to fall into any of the n + 1 gaps between n known ones. From there the cut moves halfway
    to the next wanted score, which loses none of those.
    """
    gaps = np.clip(math.floor(share * (len(unwanted) + 1) + _ROUNDING), 1, len(unwanted))
    edge = np.sort(unwanted)[-gaps]
    beyond = wanted[wanted > edge]
    return _halfway(np.array([edge, beyond.min()])) if len(beyond) else float(edge + _MARGIN)


def _halfway(logits: np.ndarray) -> float:
    """The logit of their mean probability. The mean of the logits would follow one that is sure beyond all reason."""
    return float(np.log(sigmoid(logits).sum()) - np.log(sigmoid(-logits).sum()))


def _for_best_f1(truth: np.ndarray, logits: np.ndarray) -> float:
    """The best cut between so few samples would be chance, so it is taken from a sigmoid that is fitted to them all.

    For calibrated probabilities, the best threshold is half of the best F1 (Lipton et al., 2014). That would let a
    weak class be said of every sample, so the threshold is never below the class's share of them.
    """

    def f1(cut: float) -> float:
        return float(2 * (truth & (logits >= cut)).sum() / (truth.sum() + (logits >= cut).sum()))

    scores = np.clip(logits, -_SUREST, _SUREST)[:, None]
    scaling = fit_sigmoids(scores, truth[:, None])
    expected_hits = np.cumsum(np.sort(sigmoid(scaling.logits(scores))[:, 0])[::-1])
    best = (2 * expected_hits / (np.arange(1, len(truth) + 1) + expected_hits[-1])).max()
    cut = ((logit(np.maximum(best / 2, truth.mean())) - scaling.bias) / scaling.scale).item()
    # Even odds stand if they make no mistake, or if the scores are so unlike a sigmoid that the cut is clearly worse.
    return 0.0 if f1(0) == 1 or f1(0) > f1(cut) + _CLEARLY else float(cut)


def _doubts(held_out: Detections, keys: AlarmKeys) -> Iterator[str]:
    names, alarms = np.array(held_out.class_names, object), held_out.target.is_alarm
    if len(blind := names[alarms & ~held_out.scored]):
        yield f"The threshold of {listed(blind)} stays at {EVEN_ODDS}: too few held-out samples have or lack the class."
    if len(silent := names[alarms & held_out.scored & ~(held_out.raised & held_out.labels).any(axis=0)]):
        yield f"At that rate of false alarms, no held-out sample of {listed(silent)} reaches its threshold."
    if keys.recall is None:
        errors, counts, side = keys.false_alarm_share or 0.0, len(held_out) - held_out.positives, "without"
        promise = f"{100 * errors:g}% of false alarms"
    else:
        errors, counts, side = 1 - keys.recall, held_out.positives, "with"
        promise = f"a recall of {100 * keys.recall:g}%"
    if (short := alarms & held_out.scored & (errors * (counts + 1) + _ROUNDING < 1)).any():
        fewest = int(counts[short].min())
        needs = (
            f"That takes {math.ceil(1 / errors - 1 - _ROUNDING):,} {side} the class"
            if errors
            else "No number is enough"
        )
        yield (
            f"There are too few held-out samples to promise {promise} for {listed(names[short])}. {needs}. "
            f"With {fewest:,}, expect up to 1 in {fewest + 1:,} such samples to go wrong."
        )
