"""Keeps a cache folder within its budget, across threads, processes and runs."""

import os
import shutil
import time
from contextlib import suppress
from pathlib import Path

from filelock import BaseFileLock

from toolkit.runtime.files import PARTIAL_SUFFIX
from toolkit.runtime.locks import file_lock

ENTRY_SUFFIX = ".frames"
# Checkpoints matter more than the cache, so it never takes the last of a disk.
LEAST_FREE_BYTES = 2**30
_LOCK_SECONDS = 60
_ABANDONED_AFTER_SECONDS = 3600


class DiskBudget:
    """A count of the folder's bytes, in a file that all users of the folder update under a lock.

    Room is made by removing entries that nobody has used since this object was made, oldest first. Entries in use
    stay: an epoch reads every video once, so swapping one for another would gain nothing.
    """

    def __init__(self, folder: Path, limit: int) -> None:
        self.folder, self.limit = folder, limit
        self._since = time.time()
        self._idle: list[tuple[float, str]] | None = None

    def mark_used(self, entry: str, descriptor: int) -> None:
        with suppress(OSError):
            if os.fstat(descriptor).st_mtime <= self._since:
                os.utime(entry)

    def make_room(self, size: int) -> bool:
        """Whether an entry of `size` bytes could be added now."""
        self.folder.mkdir(parents=True, exist_ok=True)
        if size > self.limit or shutil.disk_usage(self.folder).free - size < LEAST_FREE_BYTES:
            return False
        with self._locked():
            used = self._used_after_evicting(size)
            self._record(used)
        return used + size <= self.limit

    def admit(self, partial: Path, entry: str) -> bool:
        """Rename a finished file to `entry`, if it fits."""
        size = partial.stat().st_size
        with self._locked():
            if os.path.exists(entry):  # Another worker was quicker.
                return True
            used = self._used_after_evicting(size)
            fits = used + size <= self.limit
            self._record(used + size * fits)
            if fits:
                os.replace(partial, entry)
        return fits

    def discard(self, entry: str) -> None:
        with suppress(OSError), self._locked():
            os.unlink(entry)
            self._record(self._survey())  # Damage may have changed its size.

    def _locked(self) -> BaseFileLock:
        return file_lock(self.folder / "lock", timeout=_LOCK_SECONDS)

    def _used_after_evicting(self, size: int) -> int:
        used = self._used()
        while used + size > self.limit and self._idle:
            path = self._idle.pop()[1]
            with suppress(FileNotFoundError):
                status = os.stat(path)
                if status.st_mtime < self._since:
                    os.unlink(path)
                    used -= status.st_size
        return used

    def _used(self) -> int:
        # Each run counts afresh once, in case files were deleted by hand or a run was killed.
        if self._idle is not None:
            with suppress(FileNotFoundError, ValueError):
                return int((self.folder / "used").read_text())
        return self._survey()

    def _record(self, used: int) -> None:
        (self.folder / "used").write_text(str(used))

    def _survey(self) -> int:
        used, idle = 0, []
        for name in os.listdir(self.folder):
            path = os.path.join(self.folder, name)
            with suppress(FileNotFoundError):
                status = os.stat(path)
                if name.endswith(ENTRY_SUFFIX):
                    used += status.st_size
                    if status.st_mtime < self._since:
                        idle.append((status.st_mtime, path))
                elif name.endswith(ENTRY_SUFFIX + PARTIAL_SUFFIX) and _abandoned(status):
                    os.unlink(path)
        self._idle = sorted(idle, reverse=True)
        return used


def _abandoned(status: os.stat_result) -> bool:
    return time.time() - status.st_mtime > _ABANDONED_AFTER_SECONDS
