"""One training or export at a time in an output folder."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import SoftFileLock, Timeout

from toolkit.errors import ConfigError
from toolkit.runtime.files import PARTIAL_SUFFIX
from toolkit.runtime.locks import file_lock

STAGING_PREFIX = ".staging-"
_SECONDS_TO_TAKE_OVER = 0.5  # A dead holder's file may be removed by one attempt, and replaced by the next.


@contextmanager
def holding(folder: Path) -> Iterator[None]:
    """Make the folder and lock it. What is half written there then belongs to nobody, and is removed."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock = file_lock(folder / ".lock", _SECONDS_TO_TAKE_OVER)
        lock.acquire()
    except Timeout:
        stale = f" If there is no such run, delete {lock.lock_file}." if isinstance(lock, SoftFileLock) else ""
        raise ConfigError(
            f"Another run is using {folder}. Wait for it, or give this one its own folder: -o output_dir=DIR.{stale}"
        ) from None
    except OSError as error:
        raise ConfigError(f"output_dir: cannot write to {folder}: {error.strerror}. Choose another.") from error
    try:
        for file in folder.glob(f".*.{'[0-9a-f]' * 8}{PARTIAL_SUFFIX}"):
            file.unlink()
        for staged in [*folder.glob(f"export/{STAGING_PREFIX}*"), *folder.glob(f"{STAGING_PREFIX}fit")]:
            shutil.rmtree(staged, ignore_errors=True)
        yield
    finally:
        lock.release()
