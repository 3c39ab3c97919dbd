"""Locks between processes that end with their holder, however it ends."""

import os
import sys
import tempfile
from pathlib import Path

from filelock import BaseFileLock, FileLock, SoftFileLock


def file_lock(path: str | os.PathLike[str], timeout: float = -1) -> BaseFileLock:
    """A lock in an existing folder. Without `flock` it is a file with its holder's id, taken over once that has died.

    That file has a name of its own: the empty one that `flock` leaves behind would pass for a holder for ever.
    """
    if _has_flock(Path(path).parent):
        return FileLock(path, timeout)
    return SoftFileLock(f"{os.fspath(path)}.pid", timeout)


def _has_flock(folder: Path) -> bool:
    if sys.platform == "win32":
        return True
    import fcntl

    with tempfile.TemporaryFile(dir=folder) as probe:
        try:
            fcntl.flock(probe.fileno(), fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError:
            return False
    return True
