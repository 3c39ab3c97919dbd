"""Where shared files live, and how a file is written so that it is whole or absent."""

import hashlib
import logging
import os
import sys
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

log = logging.getLogger(__name__)

PARTIAL_SUFFIX = ".partial"
_SECONDS_FOR_A_READER = 60


def sha256_of(path: str | os.PathLike[str]) -> str:
    digest = hashlib.sha256()
    with open(path, "rb") as file:
        while block := file.read(2**20):
            digest.update(block)
    return digest.hexdigest()


def cache_home() -> Path:
    if chosen := os.environ.get("REELKIT_CACHE"):
        return Path(chosen)
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "reelkit"


def replace_file(new: Path, target: Path) -> None:
    """`os.replace`, which Windows refuses for as long as a viewer or a virus scanner has either file open."""
    for waited in range(_SECONDS_FOR_A_READER if sys.platform == "win32" else 0):
        try:
            return os.replace(new, target)
        except PermissionError:
            if waited == 2:
                log.warning("Another program has %s open. Close it, so that it can be replaced.", target)
            time.sleep(1)
    os.replace(new, target)


@contextmanager
def atomic_write(path: str | os.PathLike[str], mode: str = "wb", *, durable: bool = True) -> Iterator[IO[Any]]:
    """Open a file that replaces `path` only once it is complete. `durable` also survives a power cut."""
    target = Path(path)
    target.parent.mkdir(parents=True, exist_ok=True)
    partial = target.with_name(f".{target.name}.{uuid.uuid4().hex[:8]}{PARTIAL_SUFFIX}")
    text: dict[str, Any] = {} if "b" in mode else {"encoding": "utf-8", "newline": "", "errors": "backslashreplace"}
    try:
        with open(partial, mode, **text) as file:
            yield file
            if durable:
                file.flush()
                os.fsync(file.fileno())
        replace_file(partial, target)
    except OSError as error:
        if error.errno:  # Without one, a name would hide the error's own message, such as a socket's "timed out".
            error.filename = error.filename or str(target)
        raise
    finally:
        partial.unlink(missing_ok=True)
