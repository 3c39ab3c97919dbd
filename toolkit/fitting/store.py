"""Descriptors that were worked out before, kept by the content of the sample."""

import hashlib
import inspect
import logging
import os
import sqlite3
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache, lru_cache
from pathlib import Path

import numpy as np

from toolkit import __version__
from toolkit.errors import WeightsError
from toolkit.fitting.descriptors.base import Descriptor, NetworkDescriptor
from toolkit.loader.sources.samples import Samples
from toolkit.modeling.weights.locate import locate
from toolkit.runtime.files import cache_home, sha256_of

log = logging.getLogger(__name__)

_FILE = "descriptors-v1.sqlite"
_DEFAULT_GB = 5.0
_SHARE_EVICTED = 10  # One entry in this many, the oldest first.
_PACKAGE = Path(__file__).parents[1]
_CODE_OF_DESCRIPTORS = (
    "fitting/descriptors/*.py",
    "fitting/describe.py",
    "fitting/describe_moments.py",
    "fitting/jitter.py",
    "loader/media/*.py",
)


class Store:
    """Bytes by key, under the DATASET section's cache keys. If the file fails, the fit goes on without it."""

    def __init__(self, data: Mapping) -> None:
        self._path = Path(data.get("cache_dir") or cache_home()).expanduser() / _FILE
        self._limit = (data.get("cache_gb") or _DEFAULT_GB) * 2**30
        self._db: sqlite3.Connection | None = None
        with self._forgiving():
            if data.get("cache"):
                self._path.parent.mkdir(parents=True, exist_ok=True)
                self._db = sqlite3.connect(self._path, timeout=30)
                self._db.execute("CREATE TABLE IF NOT EXISTS entries (key TEXT UNIQUE, value BLOB)")

    def get(self, key: str) -> bytes | None:
        with self._forgiving():
            if self._db and (row := self._db.execute("SELECT value FROM entries WHERE key = ?", (key,)).fetchone()):
                return bytes(row[0])
        return None

    def put(self, entries: Mapping[str, bytes]) -> None:
        if not self._db or not entries:
            return
        with self._forgiving(), self._db as db:
            db.executemany("INSERT OR REPLACE INTO entries VALUES (?, ?)", entries.items())
            used = "SELECT (page_count - freelist_count) * page_size FROM pragma_page_count, pragma_freelist_count, "
            if db.execute(used + "pragma_page_size").fetchone()[0] > self._limit:
                oldest = "SELECT rowid FROM entries ORDER BY rowid LIMIT (SELECT count(*) / ? + ? FROM entries)"
                db.execute(f"DELETE FROM entries WHERE rowid IN ({oldest})", (_SHARE_EVICTED, len(entries)))

    def close(self) -> None:
        if self._db:
            self._db.close()
        self._db = None

    @contextmanager
    def _forgiving(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, OSError) as error:
            log.warning("%s cannot be used (%s), so nothing is cached. It is safe to delete.", self._path, error)
            self.close()


class ContentKeys:
    """A sample's key follows its bytes, so it outlasts renaming and relabelling. Threads may share one."""

    def __init__(self, samples: Samples) -> None:
        self._samples = samples

    def __call__(self, index: int) -> str | None:
        digest = self.of_file(index)
        return digest and digest_of(digest, self._samples.time_range(index))

    def of_file(self, index: int) -> str | None:
        """None for a sample that cannot be read, or that a dataset has opened itself."""
        if digest := self._samples.reader.digest(int(self._samples.rows[index])):
            return digest
        try:
            content = self._samples.load(index)
            if isinstance(content, str | os.PathLike):
                digest = _digest_of_path(os.fspath(content))
            elif isinstance(content, np.ndarray):
                digest = digest_of(content.shape, content.dtype, content.tobytes())
            elif isinstance(content, bytes):
                digest = digest_of(content)
            else:
                return None
        except Exception:  # Reading the sample meets the same fault, and reports it with the path.
            return None
        return digest


def descriptor_key(descriptor: Descriptor) -> str:
    """It changes with whatever could change the numbers: the arguments, the code and a network's weights."""
    parts: list[object] = [descriptor.section(), digest_of_code()]
    try:
        parts.append(inspect.getsource(sys.modules[type(descriptor).__module__]))
        if isinstance(descriptor, NetworkDescriptor):
            from toolkit.modeling.cpu.onednn import has_bfloat16

            file = locate(descriptor.pretrained or "").stat()
            parts.append((file.st_size, file.st_mtime_ns, has_bfloat16()))  # Two CPUs may share a cache.
    except (OSError, TypeError, KeyError, WeightsError):  # Its code or its weights are in no file, so may be any.
        parts.append(os.urandom(16))
    return digest_of(*parts)


def digest_of(*parts: object) -> str:
    digest = hashlib.sha256()
    for part in parts:
        digest.update(part if isinstance(part, bytes) else ascii(part).encode())
    return digest.hexdigest()[:32]


@cache
def digest_of_code() -> str:
    return digest_of(
        __version__, *(path.read_bytes() for pattern in _CODE_OF_DESCRIPTORS for path in sorted(_PACKAGE.glob(pattern)))
    )


def _digest_of_path(path: str) -> str:
    if os.path.isdir(path):  # The names of a folder's frames give their order.
        files: Sequence[Path] = sorted(file for file in Path(path).iterdir() if file.is_file())
        return digest_of(*((file.name, _digest_of_path(str(file))) for file in files))
    status = os.stat(path)
    return _digest_of_file(path, (status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns))


@lru_cache(maxsize=2**18)
def _digest_of_file(path: str, version: object) -> str:
    """A fit asks several times."""
    return sha256_of(path)
