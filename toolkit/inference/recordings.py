"""Runs whole labelled recordings as --events does, on any number of ranks."""

import logging
from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from tqdm import tqdm

from toolkit.config.node import Config
from toolkit.errors import DataError
from toolkit.inference.dead_time import Checked, Stretch, outside
from toolkit.inference.engine import Engine
from toolkit.inference.evaluate import Evaluation, evaluate_batches
from toolkit.inference.event_metrics import event_figures
from toolkit.inference.event_rules import Rule
from toolkit.inference.events import Event, Scored, with_events
from toolkit.inference.opening import RecordStream, as_stream
from toolkit.inference.watcher import Watcher
from toolkit.loader.batch import Batch, Failure
from toolkit.loader.dataset import Dataset
from toolkit.loader.media.excerpt import SLACK
from toolkit.loader.pipeline.inputs import Arrays, Inputs
from toolkit.loader.sources.left_out import some
from toolkit.loader.sources.samples import Samples
from toolkit.loader.sources.timelines import Timeline
from toolkit.runs.calibration import EventSettings
from toolkit.runtime import ranks, watchdog
from toolkit.runtime.log import printable
from toolkit.target import Target

log = logging.getLogger(__name__)

_MOMENTS_AT_ONCE = 64  # Nobody waits for an alarm here.


class Watched(NamedTuple):
    timeline: Timeline
    windows: list[Scored]
    dead: Sequence[Stretch] = ()

    def working(self) -> "Watched":
        """With only the windows that can make an event."""
        return Watched(self.timeline, list(outside(self.windows, self.dead)))


class EventEvaluation(NamedTuple):
    """`events` has those of each timeline, and `figures` goes into metrics.json."""

    timelines: list[Timeline]
    events: list[list[Event]]
    figures: dict[str, Any]
    rule: Rule


def watch_recordings(watcher: Watcher, samples: Samples, settings: EventSettings) -> list[Watched]:
    """Every rank calls it and gets the same result."""
    assert samples.recordings
    timelines, rows = samples.recordings
    watcher = replace(watcher, engine=replace(watcher.engine, moments_at_once=_MOMENTS_AT_ONCE))
    own: dict[int, tuple[list[Scored], list[Stretch]]] = {place: ([], []) for place in _own_share(len(timelines))}
    for place in tqdm(own, desc="recordings", leave=False, disable=True if ranks.rank() else None):
        windows, dead = own[place]
        try:
            content = samples.reader.load(int(rows[place]))
            assert not isinstance(content, bytes), "only images come as bytes"
            with as_stream(content, None, watcher.preprocessing) as stream:
                checked = stream if isinstance(stream, RecordStream) else Checked(stream, dead)
                for window in watcher.scores(checked, settings.window, settings.step):
                    watchdog.beat()
                    windows.append(window)
        except DataError as error:
            log.warning("The ranges in what cannot be read of a recording count as missed: %s", printable(error))
    found = {place: each for part in ranks.gather(own) for place, each in part.items()}
    watched = [Watched(timeline, *found[place]) for place, timeline in enumerate(timelines)]
    if paths := [each.timeline.path for each in watched if each.dead]:
        log.warning("No event is found while a picture is blank or frozen, as in %s.", printable(some(paths)))
    return watched


class _Known:
    """In place of a network, for samples that are their own probabilities."""

    gives_probabilities = True

    def scores(self, views: np.ndarray, inputs: Inputs) -> np.ndarray:
        return views

    features = scores


def evaluate_ranges(cfg: Config, target: Target, dataset: Dataset, watched: Sequence[Watched]) -> Evaluation:
    """What `evaluate` gives for a model that works by moments, from the moment in the middle of each range."""
    samples, classes = dataset.samples, len(target.class_names)
    assert samples.ranges is not None and samples.timeline_ids is not None
    rows, failures = {}, []
    for index in _own_share(len(samples)):
        windows, middle = watched[samples.timeline_ids[index]].windows, samples.ranges[index].mean() + SLACK
        if windows and samples.ranges[index, 0] <= 2 * windows[-1].end - windows[-1].start:
            place = bisect_right(windows, middle, key=lambda window: window.start)
            rows[index] = windows[max(place - 1, 0)].probabilities
        else:
            failures.append(Failure(index, dataset.path(index), "the recording cannot be read as far as this range"))
    indices, probabilities = np.array(list(rows), int), np.reshape(list(rows.values()), (-1, 1, classes))
    batch = Batch(probabilities, dataset.labels[indices], indices, Arrays({"probabilities": (classes,)}), failures)
    return evaluate_batches(Engine(_Known(), target, len(samples)), cfg, dataset, [batch], "test")


def _own_share(count: int) -> range:
    return range(ranks.rank(), count, ranks.world_size()) if ranks.in_group() else range(count)


def evaluate_events(watched: Sequence[Watched], rule: Rule) -> EventEvaluation:
    timelines = [each.timeline for each in watched]
    found = [
        [item for item in with_events(each.working().windows, rule) if isinstance(item, Event)] for each in watched
    ]
    ended = [[event for event in events if event.ended] for events in found]
    return EventEvaluation(timelines, ended, event_figures(timelines, found, rule), rule)
