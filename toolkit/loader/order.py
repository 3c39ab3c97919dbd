"""Which samples make up each step of an epoch, on one rank."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from toolkit.loader.batch import StepShape
from toolkit.loader.pipeline.inputs import ClipShape
from toolkit.loader.seeds import Purpose, generator

Cycle = Sequence[tuple[int, int, int]]


@dataclass(frozen=True, eq=False)
class Step:
    epoch: int
    number: int
    indices: np.ndarray
    shape: ClipShape | None


@dataclass(frozen=True)
class Order:
    """All ranks cut one order into the same runs, and each takes its slice of every run."""

    samples: int
    batch_size: int
    shuffle: bool = False
    drop_last: bool = False
    rank: int = 0
    world_size: int = 1
    seed: int = 0
    epoch_size: int | None = None

    def count(self, cycle: Cycle | None = None) -> int:
        return sum(1 for _ in self._runs(cycle))

    def steps(self, epoch: int, start: int = 0, limit: int | None = None, cycle: Cycle | None = None) -> Iterator[Step]:
        order = np.arange(self.samples, dtype=np.int64)
        if self.shuffle:
            generator(self.seed, Purpose.ORDER, epoch).shuffle(order)
        for number, (run, shape) in itertools.islice(enumerate(self._runs(cycle)), start, limit):
            yield Step(epoch, number, np.array_split(order[run], self.world_size)[self.rank], shape)

    def _runs(self, cycle: Cycle | None) -> Iterator[tuple[slice, ClipShape | None]]:
        total = min(self.samples, self.epoch_size or self.samples)
        begin = 0
        for batch_size, shape in itertools.cycle(self._shapes(cycle)):
            end = begin + batch_size * self.world_size
            # A set smaller than one batch is kept even under drop_last, or its epochs would be empty.
            if begin >= total or (end > total and self.drop_last and begin > 0):
                return
            yield slice(begin, min(end, total)), shape
            begin = end

    def _shapes(self, cycle: Cycle | None) -> list[tuple[int, ClipShape | None]]:
        if not cycle:
            return [(self.batch_size, None)]
        return [(step.batch_size, ClipShape(step.frames, step.crop)) for step in itertools.starmap(StepShape, cycle)]
