"""The last step of every training and fit: measures the model's `Calibration`, and stores it in the best weights."""

from contextlib import suppress

import numpy as np

from toolkit.errors import DataError
from toolkit.loader.dataset import Dataset
from toolkit.runs.calibration import Calibration, EventSettings, Familiarity
from toolkit.runs.folder import RunFolder
from toolkit.training.familiarising import familiarity_of

_CLIPS_TIMED = 32


def calibrate(
    folder: RunFolder,
    train: Dataset,
    events: EventSettings | None = None,
    valid: Dataset | None = None,
    earlier: Familiarity | None = None,
) -> None:
    """`earlier` is the record of the model that this one updates, whose footage stays familiar."""
    folder.keep_calibration(
        Calibration(
            clip_seconds=clip_seconds(train),
            events=events,
            thresholds=folder.description.target.thresholds,
            alarms=folder.description.target.alarms,
            familiarity=familiarity_of(train, valid, earlier, folder.description.config.DATASET),
        )
    )


def clip_seconds(train: Dataset) -> float | None:
    if train.pipeline.frames == 1:
        return None
    lengths = []
    for index in np.random.default_rng(0).permutation(len(train))[:_CLIPS_TIMED].tolist():
        with suppress(DataError), train.open(index) as source:  # Training has reported the unreadable ones.
            lengths.append(len(source) / source.fps)
    return round(float(np.median(lengths)), 3) if lengths else None
