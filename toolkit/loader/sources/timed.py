"""The samples of a table of time ranges: its ranges, and background from between them."""

import logging
from dataclasses import replace

import numpy as np

from toolkit.loader.sources.gaps import draw_background, has_background
from toolkit.loader.sources.left_out import LeftOut, say_once, some
from toolkit.loader.sources.listed import ListedFiles
from toolkit.loader.sources.recordings import read_recordings
from toolkit.loader.sources.samples import Samples
from toolkit.loader.sources.timelines import Timeline
from toolkit.target import BACKGROUND


def with_timelines(listed: Samples, reader: ListedFiles, several: bool, seed: int, training: bool) -> Samples:
    """`listed` has each row with its labels as 0 and 1, however many a sample may have."""
    names, count = listed.class_names or [], listed.labels.shape[1]
    background = names.index(BACKGROUND) if BACKGROUND in names else None
    classes = {
        row: [label for label in listed.classes_of(index) if label != background]
        for index, row in enumerate(listed.rows.tolist())
    }
    recordings = read_recordings(reader, classes, reader.is_complete)
    timelines = recordings.timelines
    stretches: list[tuple[int, float, float]] = []
    labels: list[np.ndarray | int] = []
    for place, timeline in enumerate(timelines):
        if several:
            ranges = list(dict.fromkeys((span.start, span.end) for span in timeline.spans))
            labels += list(_shown(timeline, ranges, count))
        else:
            ranges = [(span.start, span.end) for span in timeline.spans]
            labels += [span.label for span in timeline.spans]
        stretches += [(place, *span) for span in ranges]
    nothing = np.zeros(count, np.int64) if several else background
    drawn = [] if nothing is None else draw_background(timelines, seed)
    if nothing is not None:
        labels += [nothing] * len(drawn)
    if training:
        _say_what_gaps_mean(reader, timelines, len(drawn))
    places, table = [place for place, _, _ in stretches + drawn], [span for _, *span in stretches + drawn]
    like = replace(listed, recordings=recordings, labels=listed.labels if several else listed.labels[:, 0])
    used = set(places)
    unused = [
        LeftOut(timeline.path, "recordings with no range, which give no background")
        for place, timeline in enumerate(timelines)
        if place not in used
    ]
    return replace(like.cut(places, table, np.array(labels)), left_out=[*listed.left_out, *unused])


def _shown(timeline: Timeline, ranges: list[tuple[float, float]], count: int) -> np.ndarray:
    """A range has the class of each span that covers most of it, or that lies mostly within it."""
    flags, (starts, ends, labels) = np.zeros((len(ranges), count), np.int64), np.reshape(timeline.spans, (-1, 3)).T
    for own, (start, end) in zip(flags, ranges, strict=True):
        common = np.minimum(ends, end) - np.maximum(starts, start)
        own[labels[2 * common > np.minimum(ends - starts, end - start)].astype(int)] = 1
    return flags


def _say_what_gaps_mean(reader: ListedFiles, timelines: list[Timeline], drawn: int) -> None:
    file = reader.file
    if not reader.is_complete:
        labelled = f", except what was annotated as empty, which gives {drawn} samples" if drawn else ""
        say_once(f"{file}: time outside its ranges counts as unknown, and is not used{labelled}.", logging.INFO)
    elif drawn:
        fact = f"{file}: time outside its ranges counts as background, and gives {drawn} samples."
        if bare := [timeline.path for timeline in timelines if not timeline.spans]:
            fact += f" {len(bare)} recordings have no range, and are all background: {some(bare)}."
        if not reader.gaps and all(len(timeline.spans) == 1 for timeline in timelines):
            say_once(f"{fact} Each file has just one range. If that is only an excerpt, add --gaps unknown")
        else:
            say_once(f"{fact} If nobody has looked there, add --gaps unknown", logging.INFO)
    elif has_background(timelines):
        say_once(
            f"{file}: the model has no class for the time outside its ranges, and will call it something else. Name "
            "the classes and give the model one more, or set DATASET.gaps: unknown."
        )
    else:
        say_once(f"{file}: its ranges leave next to no time between them, so there is no background.", logging.INFO)
