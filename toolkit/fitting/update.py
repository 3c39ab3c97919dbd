"""An update: a fit on the new samples together with those that an earlier model has kept."""

import logging
import math
import os
import re
import time
from collections.abc import Sequence
from dataclasses import replace
from functools import cache

import numpy as np

from toolkit.config.node import Config
from toolkit.config.resolve import checked
from toolkit.errors import ConfigError, DataError
from toolkit.fitting import sides
from toolkit.fitting.clock import CLOSING_SECONDS, SOLVING_SECONDS_A_LANDMARK
from toolkit.fitting.describer import Describer
from toolkit.fitting.descriptors.base import Descriptor
from toolkit.fitting.earlier import Earlier
from toolkit.fitting.kept import KeptSample
from toolkit.fitting.kernels import MOST_LANDMARKS
from toolkit.fitting.merged import Member, Merged, sample_of, side_of
from toolkit.loader.batch import Failure
from toolkit.loader.dataset import Dataset
from toolkit.loader.sources.groups import group_in
from toolkit.loader.sources.labels import point_out_spellings
from toolkit.loader.sources.left_out import LeftOut, some
from toolkit.loader.splits import check_unreadable
from toolkit.runtime.log import printable
from toolkit.solver.ridge import in_turns
from toolkit.target import BACKGROUND, Target, class_counts

log = logging.getLogger(__name__)

_MOSTLY_GROUPED = 0.8
_TRIALS = 3


class Update:
    """`new` is what the user gave. `splits` has the old samples too, and `cfg` says which new ones are held out."""

    def __init__(self, cfg: Config, target: Target, new: tuple[Dataset, Dataset | None]) -> None:
        self.cfg, self._target, self._new = cfg, target, new
        self.earlier = Earlier(cfg.LINEAR_FIT.updates)
        self._by_moment = new[0].pipeline.by_moment is not None
        was = self.earlier.description.target
        if target.class_names[: len(was.class_names)] != was.class_names:
            raise ConfigError(f"DATASET.class_names must start with the old classes, {was.class_names!r:.200}.")
        if was.multi_label > target.multi_label or (
            was.multi_label < target.multi_label and BACKGROUND in was.class_names
        ):
            raise ConfigError("The old samples' labels do not allow that change of DATASET.multi_label. Leave it out.")
        if self._by_moment != bool(self.earlier.contents.recordings):
            raise ConfigError(f"PIPELINE is not that of {self.earlier.weights}, and an update cannot change it.")
        if self._by_moment and not all(split.samples.timelines() for split in new if split):
            raise DataError(
                f"{self.earlier.weights} has learned from uncut recordings, where each moment has those before it as "
                "its context. Cut clips lack that, so give the new data as a table of time ranges."
            )

    def merge(self, describer: Describer, descriptors: Sequence[Descriptor], deadline: float) -> None:
        """Readies the describer too. To meet the `deadline`, it leaves out new clips."""
        describer.earlier, describer.network = self.earlier.shelf(descriptors), cache(self.earlier.network)
        train, valid = self._new
        if deadline < math.inf and not self._by_moment:
            train = self._in_time(describer, descriptors, deadline)
        given = [
            # A file that cannot be read is reported when it is described.
            Member(
                sample_of(split.samples, index, digest or os.urandom(16).hex(), split is valid), split.samples, index
            )
            for split in (train, valid)
            if split
            for index, digest in enumerate(describer.digests(split))
        ]
        settled = self._settled([each.sample for each in given])
        members = [each._replace(sample=own) for each, own in zip(given, settled, strict=False)]
        members += map(Member, settled[len(given) :])
        self._note_held_out(settled[: len(given)])
        left_out = [each for split in (train, valid) if split for each in split.samples.left_out]
        reader, recordings = Merged(members, self._are_grouped(settled)), self.earlier.contents.recordings
        trained, held = (side_of(reader, held_out, self._target, recordings) for held_out in (False, True))
        self.splits = (
            replace(train, samples=replace(trained, left_out=left_out)),
            replace(valid or train, samples=held) if held else None,
        )
        self._announce(len(settled) - len(given), len(given))

    def check_read(self, failures: Sequence[Failure]) -> None:
        """The old samples must not hide that the new ones cannot be read."""
        numbered = [each._replace(index=place) for place, each in enumerate(failures)]
        check_unreadable(self.cfg, numbered, sum(len(split or ()) for split in self._new), "new")

    def _settled(self, new: list[KeptSample]) -> list[KeptSample]:
        """The new samples and then the old ones, each with its group and its side."""
        contents, pattern, before = self.earlier.contents, self.cfg.DATASET.get("group"), self.earlier.pattern
        old = contents.samples
        if pattern and pattern != before and not self.earlier.description.config.get("private"):
            old = sides.by_pattern(old, pattern)
        elif before and not pattern:
            new = sides.by_pattern(new, before)
            if "test" not in self.cfg.DATASET and all(group_in(re.compile(before), each.name) for each in new):
                self.cfg = checked(Config(self.cfg, DATASET=Config(self.cfg.DATASET, group=before)))
        old = sides.unveiled(old, new)
        if self._new[1] is None:
            new = sides.with_share_drawn(old, new, contents.drawn, self.cfg.seed)
        return sides.on_one_side(old, sides.not_given_again(old, new, self._by_moment), new, self._target.class_names)

    def _note_held_out(self, new: Sequence[KeptSample]) -> None:
        """So that --test finds them."""
        held, data = list(dict.fromkeys(each.name for each in new if each.held_out)), self.cfg.DATASET
        if held and self._new[1] is None and not all(each.held_out for each in new):
            part = Config(data.train, part="held_out", test_mode=True)
            changes = {"train": Config(data.train, part="rest"), "valid": part, "test": data.get("test") or part}
            self.cfg = checked(Config(self.cfg, DATASET=Config(data, held_out=held, **changes)))

    def _are_grouped(self, samples: Sequence[KeptSample]) -> bool:
        lacking = [each.name for each in samples if not each.group]
        grouped = len(lacking) <= (1 - _MOSTLY_GROUPED) * len(samples)
        if 0 < len(lacking) < len(samples):
            effect = "They count as one group" if grouped else "So the folds go by no groups"
            log.warning("%d sample(s) have no group: %s. %s.", len(lacking), printable(some(lacking)), effect)
        return grouped

    def _in_time(self, describer: Describer, descriptors: Sequence[Descriptor], deadline: float) -> Dataset:
        train, valid = self._new
        order = in_turns(train.labels, np.random.default_rng(self.cfg.seed))
        for chunk in np.array_split(order[: 2 * _TRIALS * describer.workers], _TRIALS):
            describer.describe(train, chunk, descriptors)
        seconds = sum(describer.seconds(each) or 0 for each in (None, *descriptors))
        landmarks = min(len(self.earlier.contents.samples) + len(train), MOST_LANDMARKS)
        left = deadline - time.monotonic() - CLOSING_SECONDS - SOLVING_SECONDS_A_LANDMARK * landmarks
        each = seconds * (1 + (self.cfg.LINEAR_FIT.get("copies") or 0))
        count = max(int((left - seconds * len(valid or ())) / each), 2 * len(np.unique(train.labels))) if each else None
        if count is None or (len(train) - count) * each <= CLOSING_SECONDS:
            return train
        log.warning("Time is short, so the update uses only %d of the %d new samples. Keep them.", count, len(train))
        left_out = [LeftOut(train.path(index), "left out for lack of time") for index in order[count:].tolist()]
        samples = train.samples.take(np.sort(order[:count]))
        return replace(train, samples=replace(samples, left_out=[*train.samples.left_out, *left_out]))

    def _announce(self, old: int, new: int) -> None:
        names, known = self._target.class_names, len(self.earlier.description.target.class_names)
        log.info("Updating %s: %d samples were kept, and %d are new.", printable(str(self.earlier.weights)), old, new)
        if added := printable(some(names[known:])):
            lacking = " The old samples count as not having them." * self._target.multi_label
            log.info("New classes: %s.%s", added, lacking)
            point_out_spellings(names)
        counts = dict(enumerate(class_counts(self.splits[0].labels).tolist()))
        empty = [name for id, name in enumerate(names) if not counts.get(id)]
        if len(names) - len(empty) < 2:
            raise DataError("Under their new labels, all samples are of one class. A model needs two or more.")
        if empty:
            log.warning("No sample of %s is left, so the model will not give that answer.", printable(some(empty)))
