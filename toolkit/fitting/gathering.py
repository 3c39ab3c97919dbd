"""Describing the training set."""

import logging
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from toolkit.config.node import Config
from toolkit.errors import DataError
from toolkit.fitting.describer import Described, Describer
from toolkit.fitting.descriptors.base import Descriptor, require_one_kind
from toolkit.fitting.kernels import MOST_LANDMARKS
from toolkit.loader.batch import Failure
from toolkit.loader.dataset import Dataset
from toolkit.loader.splits import check_unreadable
from toolkit.runtime.log import printable
from toolkit.solver.ridge import in_turns

log = logging.getLogger(__name__)

Trim = Callable[[Sequence[Descriptor], int], Sequence[Descriptor]]
"""Given the descriptors in use and how many samples are still to do, those to go on with. With none, it stops."""


class Gathering:
    """The descriptors of the landmarks, which are the first samples of `order`. The rest need not be kept."""

    def __init__(self, cfg: Config, train: Dataset, describer: Describer) -> None:
        self._cfg, self.train, self.describer = cfg, train, describer
        self.most, self.mirror = cfg.LINEAR_FIT.get("samples"), cfg.LINEAR_FIT.get("mirror", True)
        self.order = in_turns(train.labels, np.random.default_rng(cfg.seed))[: self.most]
        self.landmarks = self.order[:MOST_LANDMARKS]
        self.rows: dict[Descriptor, np.ndarray] = {}
        self.failures: list[Failure] = []
        self.copies: list[dict[Descriptor, np.ndarray]] = []
        """The rows of each jittered copy of the landmarks, for the descriptors that were worked out again."""

    @property
    def others(self) -> np.ndarray:
        return self.order[MOST_LANDMARKS:]

    def add(self, descriptors: Sequence[Descriptor], trim: Trim | None = None) -> None:
        """The first descriptors may be cut short, which leaves samples out. Later ones are whole or left out."""
        require_one_kind([*self.rows, *descriptors], "LINEAR_FIT.also_try")
        chunks = list(self._described(self.landmarks, descriptors, trim))
        if (tried := sum(len(chunk.indices) + len(chunk.failures) for chunk in chunks)) < len(self.landmarks):
            if self.rows:
                return
            self.order = self.order[:tried]
        if not len(read := np.concatenate([chunk.indices for chunk in chunks])):
            raise DataError(f"None of the {len(self.failures)} training samples can be read. Run --check to see why.")
        still_read, self.landmarks = np.isin(self.landmarks, read), read
        self.rows = {descriptor: rows[still_read] for descriptor, rows in self.rows.items()}
        self.rows |= {each: np.concatenate([chunk.rows[each] for chunk in chunks]) for each in chunks[-1].rows}

    def add_copy(self, descriptors: Sequence[Descriptor], trim: Trim | None = None) -> bool:
        """Whether the copy was finished. Otherwise it is left out."""
        number, chunks = len(self.copies) + 1, []
        log.info("Describing jittered copy %d of the samples.", number)
        for chunk in self.describer.chunks(self.landmarks, watched=trim is not None):
            if trim and not trim(descriptors, 0):
                return False
            chunks.append(self.describer.describe(self.train, chunk, descriptors, number))
        read = np.isin(self.landmarks, np.concatenate([chunk.indices for chunk in chunks]))
        rows = {each: self.rows[each].copy() for each in descriptors}  # A sample that fails now stands for its copy.
        for each, values in rows.items():
            values[read] = np.concatenate([chunk.rows[each] for chunk in chunks])
        self.copies.append(rows)
        return True

    def describe_others(self, descriptors: Sequence[Descriptor], trim: Trim | None) -> Iterator[Described]:
        tried = MOST_LANDMARKS
        for chunk in self._described(self.others, descriptors, trim):
            tried += len(chunk.indices) + len(chunk.failures)
            yield chunk
        self.order = self.order[:tried]

    def _described(
        self, indices: np.ndarray, descriptors: Sequence[Descriptor], trim: Trim | None
    ) -> Iterator[Described]:
        left = len(indices)
        for chunk in self.describer.chunks(indices, watched=trim is not None):
            if trim and not (descriptors := trim(descriptors, left)):
                return
            yield self._noting_failures(self.describer.describe(self.train, chunk, descriptors))
            left -= len(chunk)

    def _noting_failures(self, described: Described) -> Described:
        self.failures += described.failures
        check_unreadable(self._cfg, self.failures, len(self.train), "train")
        for failure in described.failures:
            log.warning("Skipped %s: %s", printable(failure.path), printable(failure.reason))
        return described
