"""Decodes each video once, into a resized store with random access."""

import hashlib
import logging
import os
import uuid
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np

from toolkit.errors import DataError
from toolkit.loader.media.cache_budget import ENTRY_SUFFIX, DiskBudget
from toolkit.loader.media.cache_entry import (
    VERSION,
    DamagedEntry,
    Encoding,
    Entry,
    VideoFacts,
    decode,
    encode,
    write_entry,
)
from toolkit.loader.media.checks import cause, fingerprint
from toolkit.loader.media.video import VideoReader
from toolkit.runtime.files import PARTIAL_SUFFIX, cache_home

logger = logging.getLogger(__name__)

DEFAULT_BUDGET_GB = 20.0
_NAMING_VERSION = 1  # Entries keep their names, so that those of an earlier version are found.
_GB = 10**9
_VIDEOS_PROBED = 16
_LONGEST_LIST_COMPARED = 100_000
_FASTEST_FIRST: tuple[Encoding, ...] = ("raw", "jpeg")


class FrameCache:
    """A folder of decoded videos whose short side is at most `short_side`.

    Threads, processes and runs may share it. Its pixels are the same whether or not a video could be stored.
    """

    def __init__(
        self,
        short_side: int | None,
        *,
        folder: str | os.PathLike[str] | None = None,
        budget_gb: float = DEFAULT_BUDGET_GB,
        encoding: Encoding = "raw",
    ) -> None:
        self.short_side, self.encoding = short_side, encoding
        self.folder = Path(folder).expanduser().absolute() if folder else cache_home() / "frames"
        self._budget = DiskBudget(self.folder, int(budget_gb * _GB))
        self._warned = False
        self.still_right: set[str] = set()
        """The entries of an earlier version that have been compared with their videos."""

    def open(self, path: str) -> "CachedVideo":
        key = ascii((_NAMING_VERSION, *fingerprint(path), self.short_side, self.encoding))
        name = hashlib.blake2b(key.encode(), digest_size=16).hexdigest() + ENTRY_SUFFIX
        return CachedVideo(self, path, os.path.join(self.folder, name))

    def find(self, entry_path: str) -> Entry | None:
        try:
            file = open(entry_path, "rb", buffering=0)  # noqa: SIM115  (the entry closes it)
        except OSError:
            return None
        try:
            entry = Entry(file)
        except DamagedEntry:
            file.close()
            self.discard(entry_path)
            return None
        self._budget.mark_used(entry_path, file.fileno())
        return entry

    def store(self, reader: VideoReader, facts: VideoFacts, entry_path: str) -> Entry | None:
        try:
            if self._budget.make_room(facts.expected_bytes(self.encoding)):
                self._write(reader, facts, entry_path)
            else:
                self._warn_once(f"its budget of {self._budget.limit / _GB:g} GB is spent, or its disk nearly full")
        except OSError as error:
            self._warn_once(cause(error))
        entry = self.find(entry_path)
        if entry and entry.version != VERSION:  # An outdated one that could not be removed.
            entry.close()
            return None
        return entry

    def discard(self, entry_path: str, why: str = "damaged") -> None:
        logger.warning("Rebuilding the %s cache entry %s.", why, entry_path)
        self._budget.discard(entry_path)

    def _write(self, reader: VideoReader, facts: VideoFacts, entry_path: str) -> None:
        partial = self.folder / f".{uuid.uuid4().hex}{ENTRY_SUFFIX}{PARTIAL_SUFFIX}"
        frames = (encode(frame, self.encoding) for _, frame in reader.frames(facts.stored_size))
        try:
            with open(partial, "wb") as file:
                count = write_entry(file, facts, frames)
            # With another count than its index has, a hit would sample other frames than a miss.
            if count == facts.count:
                self._budget.admit(partial, entry_path)
        finally:
            partial.unlink(missing_ok=True)

    def _warn_once(self, reason: str) -> None:
        if not self._warned:
            self._warned = True
            logger.warning("The cache in %s takes no more videos: %s. The rest load more slowly.", self.folder, reason)


class CachedVideo:
    """One video as the cache gives it: from its entry, which the first read makes, or else from the file."""

    def __init__(self, cache: FrameCache, path: str, entry_path: str) -> None:
        self._cache, self._path, self._entry_path = cache, path, entry_path
        self._reader: VideoReader | None = None
        self._entry = cache.find(entry_path)
        if self._entry and self._is_outdated(self._entry):
            self._entry.close()
            self._entry = None
            cache.discard(entry_path, "outdated")
        self._facts = self._entry.facts if self._entry else _facts(self._open_reader(), cache.short_side)
        self.size, self.fps = self._facts.size, self._facts.fps

    def __len__(self) -> int:
        return self._facts.count

    def read(self, numbers: list[int]) -> list[np.ndarray]:
        distinct = sorted(set(numbers))
        encoding, width = self._cache.encoding, self._facts.stored_size[0]
        stored = self._from_entry(distinct) or self._from_new_entry(distinct) or self._from_file(distinct)
        frames = {number: decode(data, encoding, width) for number, data in zip(distinct, stored, strict=True)}
        return [frames[number] for number in numbers]

    def close(self) -> None:
        for opened in (self._entry, self._reader):
            if opened is not None:
                opened.close()

    def _is_outdated(self, entry: Entry) -> bool:
        if entry.version == VERSION or self._entry_path in self._cache.still_right:
            return False
        reader = self._open_reader()
        if reader.is_retouched or entry.facts != _facts(reader, self._cache.short_side):
            return True
        self._cache.still_right.add(self._entry_path)
        return False

    def _from_entry(self, numbers: list[int]) -> list[bytes] | None:
        if self._entry is None:
            return None
        try:
            return [self._entry.frame(number) for number in numbers]
        except DamagedEntry:
            self._entry.close()
            self._entry = None
            self._cache.discard(self._entry_path)
            return None

    def _from_new_entry(self, numbers: list[int]) -> list[bytes] | None:
        self._entry = self._entry or self._cache.store(self._open_reader(), self._facts, self._entry_path)
        return self._from_entry(numbers)

    def _from_file(self, numbers: list[int]) -> list[bytes]:
        frames = self._open_reader().read_scaled(numbers, self._facts.stored_size)
        return [encode(frame, self._cache.encoding) for frame in frames]

    def _open_reader(self) -> VideoReader:
        if self._reader is None:
            self._reader = VideoReader(self._path)
        return self._reader


def choose_cache(
    paths: Sequence[str],
    short_side: int | None,
    *,
    required: bool,
    folder: str | os.PathLike[str] | None = None,
    budget_gb: float = DEFAULT_BUDGET_GB,
) -> FrameCache | None:
    """The fastest cache in which the videos fit. If none does: the smallest if one is `required`, else None.

    The choice changes pixels, so it depends on the videos and the budget alone, never on the state of the disk.
    """
    if len(paths) <= _LONGEST_LIST_COMPARED:  # Lists repeat videos to balance classes, and each is stored once.
        paths = list(dict.fromkeys(paths))
    sample = _probe(paths, short_side)
    for encoding in _FASTEST_FIRST:
        gigabytes = sum(facts.expected_bytes(encoding) for facts in sample) / max(1, len(sample)) * len(paths) / _GB
        if gigabytes <= budget_gb or (required and encoding == _FASTEST_FIRST[-1]):
            cache = FrameCache(short_side, folder=folder, budget_gb=budget_gb, encoding=encoding)
            logger.info("Caching %s frames in %s: about %.2g of %g GB.", encoding, cache.folder, gigabytes, budget_gb)
            return cache
    logger.info("Not caching frames: they would take about %.0f GB, and the budget is %g GB.", gigabytes, budget_gb)
    return None


def _probe(paths: Sequence[str], short_side: int | None) -> list[VideoFacts]:
    count = min(len(paths), _VIDEOS_PROBED)
    sample = []
    for position in range(count):
        # An unreadable video is reported when an epoch reaches it.
        with suppress(DataError), VideoReader(paths[position * len(paths) // count]) as reader:
            sample.append(_facts(reader, short_side))
    return sample


def _facts(reader: VideoReader, short_side: int | None) -> VideoFacts:
    scale = min(1.0, short_side / min(reader.size)) if short_side else 1.0
    width, height = (round(side * scale) for side in reader.size)
    return VideoFacts(len(reader), reader.size, (width, height), reader.fps)
