"""Real samples to calibrate and check an export with. Their labels are not used."""

import logging
import os
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import numpy as np

from toolkit.config.node import Config, copied
from toolkit.errors import ConfigError, DataError
from toolkit.inference.preprocessing import Preprocessing
from toolkit.loader.given_data import with_data
from toolkit.loader.media.source import FrameSource
from toolkit.loader.sources.walk import find_inputs
from toolkit.loader.splits import open_split
from toolkit.runs.description import Location
from toolkit.runtime.log import printable

log = logging.getLogger(__name__)

_MOST_CHECKED = 200
_CALIBRATING_PICTURES, _CALIBRATING_CLIPS = 48, 16
_Key = tuple[str, object]


@dataclass
class Sample:
    path: str
    open: Callable[[], AbstractContextManager[FrameSource]]
    readable: bool = True


@dataclass
class Clips:
    """Each sample's views, as they would be served. They are made anew on every pass, so memory stays bounded."""

    preprocessing: Preprocessing
    samples: list[Sample] = field(default_factory=list)

    def __iter__(self) -> Iterator[np.ndarray]:
        for sample in (sample for sample in self.samples if sample.readable):
            try:
                with sample.open() as source:
                    yield self.preprocessing.clip(source).pixels
            except DataError as error:
                sample.readable = False
                log.warning("%s is left out: %s", printable(sample.path), printable(error))
        if not any(sample.readable for sample in self.samples):
            raise DataError("Too few samples can be read to calibrate and check the export. Give others with --data.")


def calibrating_and_checking(cfg: Config, data: Location | None) -> tuple[Clips, Clips]:
    """No sample is in both. Held-out ones are checked first, since a model is surer of those that it was trained on."""
    preprocessing, rng = Preprocessing(cfg), np.random.default_rng(cfg.seed)
    found = _in_given_data(cfg, data, preprocessing) if data else _in_splits(cfg)
    samples = [part[index] for part in found for index in rng.permutation(len(part))]
    if len(samples) < 2:
        where = f"{data} has" if data else "The run's own data has"
        raise DataError(
            f"{where} {len(samples)} usable sample(s) here, and the export needs some to calibrate on and others to "
            "check on. Give 75 or more with --data."
        )
    wanted = _CALIBRATING_PICTURES if preprocessing.pipeline.frames == 1 else _CALIBRATING_CLIPS
    cut = len(samples) - min(wanted, max(len(samples) // 3, 1))
    checking = samples[: min(cut, _MOST_CHECKED)]
    if not data and (trained_on := len(checking) - len(found[0])) > 0:
        log.info(
            "%d of the %d samples for the check are training samples, on which two models agree more easily. "
            "For a stricter check, give new ones with --data; they need no labels.",
            *(trained_on, len(checking)),
        )
    return Clips(preprocessing, samples[cut:]), Clips(preprocessing, checking)


def _in_given_data(cfg: Config, data: Location, preprocessing: Preprocessing) -> list[list[Sample]]:
    """A folder without subfolders or tables is taken file by file. Other data may have classes of its own."""
    folder = Path(data).expanduser()
    if folder.is_dir() and not any(
        each.is_dir() or each.suffix.lower() in (".csv", ".tsv") for each in folder.iterdir()
    ):
        samples = []
        for path in find_inputs(str(folder), preprocessing.pipeline.frames == 1, preprocessing.pipeline.reads):
            if isinstance(path, DataError):
                raise path
            samples.append(Sample(path, partial(preprocessing.open, path)))
        return [samples]
    any_classes = copied(cfg)
    any_classes.DATASET.update(class_names=None, label_list=None, multi_label=None)
    return _in_splits(with_data(any_classes, data))


def _in_splits(cfg: Config) -> list[list[Sample]]:
    """The held-out samples, then the training ones. Two splits may well name the same files."""
    held_out: dict[_Key, Sample] = {}
    trained_on: dict[_Key, Sample] = {}
    for split in (split for split in ("test", "valid", "train") if cfg.DATASET.get(split)):
        try:
            dataset = open_split(cfg, split)
        except (ConfigError, DataError) as error:
            log.warning("The %s samples cannot be used for the export: %s", split, printable(error))
            continue
        for index in np.random.default_rng(cfg.seed).permutation(len(dataset))[: 2 * _MOST_CHECKED].tolist():
            path = dataset.path(index)
            key = os.path.realpath(path), dataset.samples.time_range(index)
            if key not in held_out:
                (trained_on if split == "train" else held_out)[key] = Sample(path, partial(dataset.open, index))
    return [list(held_out.values()), list(trained_on.values())]
