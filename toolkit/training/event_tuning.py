"""The event settings of a model that is trained on time ranges, from recordings that it has not learned from."""

import logging
import math
import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from toolkit.config.alarm_keys import AlarmKeys, alarm_keys
from toolkit.config.node import Config
from toolkit.errors import DataError
from toolkit.inference.engine import Engine
from toolkit.inference.event_rules import Rule, lag_of, untuned
from toolkit.inference.events import Scored
from toolkit.inference.preprocessing import Preprocessing
from toolkit.inference.recordings import Watched, evaluate_events, watch_recordings
from toolkit.inference.watcher import Watcher
from toolkit.loader.dataset import Dataset
from toolkit.loader.pipeline.pipeline import Pipeline
from toolkit.loader.sources.gaps import typical_seconds
from toolkit.loader.sources.held_out import hold_out_groups
from toolkit.loader.sources.layout import place_of
from toolkit.loader.sources.samples import Recordings, Samples
from toolkit.loader.sources.timelines import Timeline
from toolkit.loader.splits import stages_of
from toolkit.report.cautions import listed
from toolkit.runs.calibration import EventSettings
from toolkit.target import Target
from toolkit.training.event_search import asks_for_a_rate, best_settings

log = logging.getLogger(__name__)

OutOfFold = Sequence[tuple[Timeline, np.ndarray, np.ndarray]]
"""For each recording, the starts of its described moments and their probabilities from a fit that left it out."""

_SHORTEST_WINDOW, _LONGEST_WINDOW = 0.1, 30.0
_FEWEST_TO_SPARE_FROM, _MOST_SECONDS_SPARED = 4, 5 * 3600
_FEWEST_RANGES = 3
_DOUBT = 0.05


class Tuned(NamedTuple):
    settings: EventSettings | None = None
    figures: dict[str, Any] | None = None
    """On the recordings that chose the settings."""
    cautions: Sequence[str] = ()


def spare_recordings(cfg: Config, train: Dataset, valid: Dataset | None) -> tuple[Dataset, Samples | None]:
    """For training by descent: what is left to learn from, and the recordings that will tune the events.

    The validation set serves if the test set is another. Else some training recordings are set aside.
    """
    samples, timelines, keys = train.samples, train.samples.timelines(), alarm_keys(cfg)
    if not timelines or stages_of(cfg, "test") is None:
        return train, None
    if not (asks_for_a_rate(keys) or any(len(each.spans) > 1 or each.gaps() for each in timelines)):
        return train, None  # Excerpts show no change from one class to another.
    test = cfg.DATASET.get("test")
    if valid and valid.samples.timelines() and test and _rows_of(cfg.DATASET.valid) != _rows_of(test):
        return train, valid.samples
    assert samples.recordings and samples.timeline_ids is not None
    if not (spared := _spared(samples, timelines, cfg.seed)):
        if asks_for_a_rate(keys):
            raise DataError(
                "--recall and --false_alarms need recordings that the model does not learn from, and the training set "
                f"has none to spare. Give it at least {_FEWEST_TO_SPARE_FROM} recordings or groups."
            )
        return train, None
    log.info("%d of the %d training recordings are set aside, to tune the events on.", len(spared), len(timelines))
    rest = replace(samples.take(np.flatnonzero(~np.isin(samples.timeline_ids, spared))), left_out=samples.left_out)
    recordings = Recordings([timelines[place] for place in spared], samples.recordings.rows[spared])
    return replace(train, samples=rest), replace(samples, recordings=recordings)


def tune_on_spared(cfg: Config, train: Dataset, spared: Samples, engine_for: Callable[[Pipeline], Engine]) -> Tuned:
    """Every rank calls it."""
    preprocessing = Preprocessing(cfg)
    engine = engine_for(preprocessing.pipeline)
    watched = watch_recordings(Watcher(preprocessing, engine), spared, _from_ranges(train))
    return tune(cfg, engine.target, train, [each.working() for each in watched])


def tune_out_of_fold(cfg: Config, target: Target, train: Dataset, scored: OutOfFold) -> Tuned:
    step = _from_ranges(train).step
    watched = []
    for timeline, starts, rows in scored:
        moments = zip(starts.tolist(), rows, np.diff(starts, prepend=starts[0]) > 1.5 * step, strict=True)
        watched.append(Watched(timeline, [Scored(at, at + step, row, after_gap=gap) for at, row, gap in moments]))
    return tune(cfg, target, train, watched)


def tune(cfg: Config, target: Target, train: Dataset, watched: Sequence[Watched]) -> Tuned:
    if not (timelines := train.samples.timelines()):
        return Tuned()
    keys, op = alarm_keys(cfg), train.pipeline.by_moment
    chosen = target.adjusted(alarms=keys.classes)
    alarms = np.flatnonzero(chosen.is_alarm).tolist() if keys.classes or asks_for_a_rate(keys) else None
    settings = _from_ranges(train).model_copy(update={"alarms": alarms})
    rule = Rule.of(settings, chosen, lag=lag_of(op))
    ranges = sum(rule.told[span.label] for each in watched if each.windows for span in each.timeline.spans)
    if ranges < (1 if asks_for_a_rate(keys) else _FEWEST_RANGES):
        wish = ", and --recall or --false_alarms had no effect" if asks_for_a_rate(keys) else ""
        caution = f"Too few ranges could be held out to tune the events, so --events uses its defaults{wish}."
        return Tuned(settings, None, [caution] if wish or watched else [])
    settings = best_settings(watched, rule, typical_seconds(timelines), keys)
    figures = evaluate_events(watched, Rule.of(settings, chosen, keys.threshold, rule.lag)).figures
    cautions = _cautions(figures, keys)
    if asks_for_a_rate(keys) and not any(each.complete or each.quiet for each in timelines):
        cautions.append("Unlabelled time counts as unknown, so the false alarms that it would raise are not counted.")
    return Tuned(settings, figures, cautions)


def _from_ranges(train: Dataset) -> EventSettings:
    if op := train.pipeline.by_moment:
        return EventSettings(window=op.step, step=op.step, smoothing=2 * op.step, shortest=2 * op.step)
    window = round(min(max(typical_seconds(train.samples.timelines() or []), _SHORTEST_WINDOW), _LONGEST_WINDOW), 3)
    settings = untuned(window)
    return untuned(settings.step, settings.step) if train.pipeline.frames == 1 else settings


def _spared(samples: Samples, timelines: list[Timeline], seed: int) -> list[int]:
    assert samples.timeline_ids is not None
    groups, ids = [timeline.group or timeline.path for timeline in timelines], samples.timeline_ids.tolist()
    if len(set(groups)) < _FEWEST_TO_SPARE_FROM:
        return []
    labels = [str(samples.classes_of(index)[:1]) for index in range(len(samples))]
    held = hold_out_groups(list(map(str, ids)), labels, [groups[place] for place in ids], seed)
    spared: list[int] = []
    for group in dict.fromkeys(groups[int(place)] for place in held):
        if sum(timelines[place].seconds for place in spared) < _MOST_SECONDS_SPARED:
            spared += [place for place, own in enumerate(groups) if own == group]
    return sorted(spared)


def _rows_of(section: Config) -> tuple[object, ...]:
    return os.path.realpath(place_of(section) or ""), section.get("split"), section.get("part")


def _cautions(figures: dict[str, Any], keys: AlarmKeys) -> list[str]:
    if not asks_for_a_rate(keys):
        return []
    from scipy.special import gammaincinv

    events, recall = figures["events"], keys.recall or 0
    rows = {name: row for name, row in events["per_class"].items() if row["ranges"]}
    missed = [name for name, row in rows.items() if row["recall"] < recall - 1e-6 or not row["caught"]]
    doubts = {
        "No range of {} could be held out, so it is not known how often that raises an alarm.": [
            name for name in events["per_class"] if name not in rows
        ],
        "The alarm misses too many of the held-out ranges of {}.": missed,
        "The held-out ranges of {} are too few to promise that recall.": [
            name for name, row in rows.items() if name not in missed and recall ** row["ranges"] > _DOUBT
        ],
    }
    cautions = [sentence.format(listed(names)) for sentence, names in doubts.items() if names]
    if (rate := keys.false_alarms_per_hour) is not None:
        hours, count = events["hours"], events["false_alarms"]
        bound = float(gammaincinv(count + 1, 1 - _DOUBT)) / hours  # Of a Poisson rate.
        if count > rate * hours:
            cautions.append(f"No threshold keeps the false alarms down to {rate:g} an hour.")
        elif rate * hours < (least := -math.log(_DOUBT)):
            needed = f" That takes at least {least / rate:.3g} held-out hours." if rate else ""
            cautions.append(
                f"{hours:.2g} held-out hours are too few to promise {rate:g} false alarms an hour. The true rate may "
                f"be as high as {bound:.3g} (95% bound).{needed}"
            )
    return cautions
