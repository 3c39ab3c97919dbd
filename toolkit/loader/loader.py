"""Batches read ahead of the model by threads.

Decoding and resampling release the GIL, so threads scale as processes would. They also share the batch's
memory, start on every platform without a main guard, and cannot outlive the program.
"""

import os
import threading
import weakref
from collections import deque
from collections.abc import Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor

import numpy as np

from toolkit.errors import ConfigError, DataError
from toolkit.loader.batch import Batch, Failure
from toolkit.loader.dataset import Dataset
from toolkit.loader.mix import Mix
from toolkit.loader.order import Cycle, Order, Step
from toolkit.loader.seeds import Purpose, generator
from toolkit.runtime.cpu import usable_cores

THREAD_NAME = "reelkit-loader"
_BLANK_SIZE = (224, 224)


def worker_count(wanted: int) -> int:
    """At most one worker for each core of this rank's share of the machine."""
    share = usable_cores() // int(os.environ.get("PADDLE_LOCAL_SIZE", "1"))
    return min(wanted, max(share, 1))


class Loader:
    def __init__(self, dataset: Dataset, order: Order, workers: int = 0, mix: Mix | None = None) -> None:
        self.dataset = dataset
        self.order = order
        self.workers = worker_count(workers)
        self.mix = mix
        self._running: weakref.WeakSet[Generator[Batch, None, None]] = weakref.WeakSet()

    def __len__(self) -> int:
        return self.steps()

    def __iter__(self) -> Iterator[Batch]:
        return self.epoch(0)

    def steps(self, cycle: Cycle | None = None) -> int:
        return self.order.count(cycle)

    def epoch(
        self, epoch: int, *, start: int = 0, limit: int | None = None, cycle: Cycle | None = None
    ) -> Iterator[Batch]:
        """Batches `start` to `limit` of an epoch. Its workers end with it, also when it is abandoned."""
        batches = self._batches(self.order.steps(epoch, start, limit, cycle))
        self._running.add(batches)
        return batches

    def close(self) -> None:
        for batches in list(self._running):
            batches.close()

    def _batches(self, steps: Iterable[Step]) -> Generator[Batch, None, None]:
        if self.workers:
            yield from self._read_ahead(steps)
            return
        for step in steps:
            buffer = _Buffer(self.dataset, step)
            yield self._batch(step, *buffer.collect(map(buffer.fill, range(len(step.indices)))))

    def _read_ahead(self, steps: Iterable[Step]) -> Iterator[Batch]:
        pool = ThreadPoolExecutor(self.workers, THREAD_NAME)
        pending: deque[tuple[_Buffer, list[Future[Failure | None]]]] = deque()

        def oldest() -> Batch:
            buffer, rows = pending.popleft()
            return self._batch(buffer.step, *buffer.collect(row.result() for row in rows))

        try:
            for step in steps:
                buffer = _Buffer(self.dataset, step)
                pending.append((buffer, [pool.submit(buffer.fill, row) for row in range(len(step.indices))]))
                # Beyond the batch that is handed over, every worker has two samples to go on with.
                if sum(len(rows) for _, rows in pending) - len(pending[0][1]) >= 2 * self.workers:
                    yield oldest()
            while pending:
                yield oldest()
        finally:
            # The garbage collector may finish an abandoned epoch on a worker, which cannot wait for itself.
            pool.shutdown(wait=not threading.current_thread().name.startswith(THREAD_NAME), cancel_futures=True)

    def _batch(self, step: Step, pixels: np.ndarray | None, failures: list[Failure]) -> Batch:
        pipeline = self.dataset.pipeline
        indices = np.delete(step.indices, np.isin(step.indices, [failure.index for failure in failures]))
        if pixels is None:
            pixels = np.empty((0, 1, *self._blank_shape(step), 3), np.uint8)
        batch = Batch(pixels, self.dataset.labels[indices], indices, pipeline.layout, failures)
        if self.mix is not None:
            rng = generator(self.order.seed, Purpose.MIX, step.epoch, step.number)
            batch.blend = self.mix.draw(rng, len(batch), pixels.shape[3], pixels.shape[4])
        return batch

    def _blank_shape(self, step: Step) -> tuple[int, ...]:
        if step.shape is not None:
            return step.shape.frames, step.shape.crop, step.shape.crop
        return self.dataset.pipeline.frames, *(self.dataset.pipeline.size or _BLANK_SIZE)


class _Buffer:
    """The pixels of one batch, which workers fill row by row. The first clip to arrive sets the shape."""

    def __init__(self, dataset: Dataset, step: Step) -> None:
        self.dataset = dataset
        self.step = step
        self._pixels: np.ndarray | None = None
        self._first = 0
        self._lock = threading.Lock()

    def fill(self, row: int) -> Failure | None:
        index = int(self.step.indices[row])
        try:
            clip = self.dataset.clip(index, self.step.epoch, self.step.shape).pixels
        except DataError as error:
            return Failure.of(index, self.dataset.path(index), error)
        with self._lock:
            if self._pixels is None:
                self._pixels, self._first = np.empty((len(self.step.indices), *clip.shape), clip.dtype), index
            if clip.shape != self._pixels.shape[1:]:
                raise ConfigError(
                    f"{self.dataset.path(index)} gives a clip of shape {clip.shape}, but "
                    f"{self.dataset.path(self._first)} one of {self._pixels.shape[1:]}. "
                    "A batch needs one shape: add a crop, such as CenterCrop, or use a batch size of 1."
                )
            # A user's op may make floats of only some clips.
            self._pixels = self._pixels.astype(np.result_type(self._pixels, clip), copy=False)
            self._pixels[row] = clip
        return None

    def collect(self, outcomes: Iterable[Failure | None]) -> tuple[np.ndarray | None, list[Failure]]:
        by_row = list(outcomes)
        failures = [failure for failure in by_row if failure is not None]
        if failures and self._pixels is not None:
            return self._pixels[[failure is None for failure in by_row]], failures
        return self._pixels, failures
