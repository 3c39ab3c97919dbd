"""Runs whole labelled recordings as --events does, on any number of ranks."""

import logging
from collections.abc import Sequence
from typing import Any, NamedTuple

from tqdm import tqdm

from toolkit.errors import DataError
from toolkit.inference.event_metrics import event_figures
from toolkit.inference.event_rules import Rule
from toolkit.inference.events import Event, Scored, with_events
from toolkit.inference.opening import as_stream
from toolkit.inference.watcher import Watcher
from toolkit.loader.sources.samples import Samples
from toolkit.loader.sources.timelines import Timeline
from toolkit.runs.calibration import EventSettings
from toolkit.runtime import ranks, watchdog
from toolkit.runtime.log import printable

log = logging.getLogger(__name__)


class Watched(NamedTuple):
    timeline: Timeline
    windows: list[Scored]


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
    rank, world_size = (ranks.rank(), ranks.world_size()) if ranks.in_group() else (0, 1)
    own: dict[int, list[Scored]] = {place: [] for place in range(rank, len(timelines), world_size)}
    for place in tqdm(own, desc="recordings", leave=False, disable=True if rank else None):
        try:
            content = samples.reader.load(int(rows[place]))
            assert not isinstance(content, bytes), "only images come as bytes"
            with as_stream(content, None, watcher.preprocessing) as stream:
                for window in watcher.scores(stream, settings.window, settings.step):
                    watchdog.beat()
                    own[place].append(window)
        except DataError as error:
            log.warning("The ranges in what cannot be read of a recording count as missed: %s", printable(error))
    windows = {place: found for part in ranks.gather(own) for place, found in part.items()}
    return [Watched(timeline, windows[place]) for place, timeline in enumerate(timelines)]


def evaluate_events(watched: Sequence[Watched], rule: Rule) -> EventEvaluation:
    timelines = [each.timeline for each in watched]
    found = [[item for item in with_events(each.windows, rule) if isinstance(item, Event)] for each in watched]
    ended = [[event for event in events if event.ended] for events in found]
    return EventEvaluation(timelines, ended, event_figures(timelines, found, rule), rule)
