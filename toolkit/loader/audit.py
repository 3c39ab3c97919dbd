"""Reads every frame of every sample of a split, and notes what it finds."""

import hashlib
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import NamedTuple

import numpy as np

from toolkit.errors import DataError
from toolkit.loader.batch import Failure
from toolkit.loader.dataset import Dataset
from toolkit.loader.loader import THREAD_NAME
from toolkit.loader.media.record import Record
from toolkit.loader.media.source import FrameSource, VideoSource

_SAMPLES_AT_ONCE = 1024
_FRAMES_AT_ONCE = 8
_BYTES_AT_ONCE = 1 << 20


class Finding(NamedTuple):
    """An unreadable sample has a `fault` and no frames. A damaged one has both. Only pictures have a size."""

    frames: int = 0
    size: tuple[int, int] | None = None
    digest: bytes | None = None
    fault: str | None = None


def audit(dataset: Dataset, workers: int) -> Iterator[Finding]:
    """A finding for each sample, in order."""
    pool = ThreadPoolExecutor(workers, THREAD_NAME)
    try:
        for start in range(0, len(dataset), _SAMPLES_AT_ONCE):
            yield from pool.map(partial(_examine, dataset), range(len(dataset))[start : start + _SAMPLES_AT_ONCE])
    finally:
        pool.shutdown(cancel_futures=True)


def _examine(dataset: Dataset, index: int) -> Finding:
    try:
        # Of a long recording, only the range is decoded.
        with dataset.naming(index), dataset.open(index, verify=not dataset.samples.time_range(index)) as source:
            digest = _digest(source)
            # A sample can decode and still not suit the pipeline, as when it is smaller than the crop.
            dataset.pipeline.run(source, dataset.rng(index, 0), exact=False, label=dataset.label(index))
            return Finding(len(source), None if isinstance(source, Record) else source.size, digest, source.damage)
    except DataError as error:
        return Finding(fault=Failure.of(index, dataset.path(index), error).reason)


def _digest(source: FrameSource) -> bytes:
    """Of the bytes of a video, which opening it has decoded already, the numbers of a record, or else pixels."""
    digest = hashlib.blake2b(digest_size=16)
    if isinstance(source, VideoSource):
        with open(source.path, "rb") as file:
            while chunk := file.read(_BYTES_AT_ONCE):
                digest.update(chunk)
        return digest.digest()
    if isinstance(source, Record):
        for array in source.arrays():
            digest.update(array.tobytes())
        return digest.digest()
    for start in range(0, len(source), _FRAMES_AT_ONCE):
        for frame in source.read(range(len(source))[start : start + _FRAMES_AT_ONCE]):
            digest.update(np.ascontiguousarray(frame).data)
    return digest.digest()
