"""The last step of every training and fit: measures the model's `Calibration`, and stores it in the best weights."""

from contextlib import suppress

import numpy as np

from toolkit.errors import DataError
from toolkit.loader.dataset import Dataset
from toolkit.runs.calibration import Calibration, EventSettings
from toolkit.runs.folder import RunFolder
from toolkit.training.familiarising import familiarity_of

_CLIPS_TIMED = 32


def calibrate(
    folder: RunFolder,
    train: Dataset,
    events: EventSettings | None = None,
    valid: Dataset | None = None,
    earlier: Calibration | None = None,
) -> None:
    """`earlier` is that of the model which this one updates. It stands in for the samples whose files are gone."""
    target, data, seconds = folder.description.target, folder.description.config.DATASET, None
    if earlier:
        count, train, valid = len(train), _present(train), valid and _present(valid)
        seconds = earlier.clip_seconds if 2 * len(train) <= count else None
        if earlier.events and not events:
            events = earlier.events.model_copy(update={"alarms": target.alarms or earlier.events.alarms})
    known = earlier.familiarity if earlier else None
    folder.keep_calibration(
        Calibration(
            clip_seconds=seconds or clip_seconds(train),
            events=events,
            thresholds=target.thresholds,
            alarms=target.alarms,
            familiarity=familiarity_of(train, valid, known, data) if train else known,
        )
    )


def _present(split: Dataset) -> Dataset:
    return split.take(split.samples.present())


def clip_seconds(train: Dataset) -> float | None:
    if train.pipeline.frames == 1:
        return None
    lengths = []
    for index in np.random.default_rng(0).permutation(len(train))[:_CLIPS_TIMED].tolist():
        with suppress(DataError), train.open(index) as source:  # Training has reported the unreadable ones.
            lengths.append(len(source) / source.fps)
    return round(float(np.median(lengths)), 3) if lengths else None
