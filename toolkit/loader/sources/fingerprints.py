"""Knowing a sample again by its content, wherever it lies and whatever it is called.

Models store these, so the way in which they are worked out must not change without a new `Provenance` version.
"""

import hashlib
import os
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from functools import lru_cache

import numpy as np

from toolkit.loader.media.checks import fingerprint as version_of
from toolkit.loader.media.record import Record
from toolkit.loader.media.source import FrameFolderSource, FrameSource, open_source
from toolkit.loader.sources.names import canonical
from toolkit.loader.sources.samples import Content, Reader
from toolkit.runtime import watchdog

_DIGITS = 16
_BLOCK, _BLOCKS, _FRAMES = 2**14, 16, 3
_CONCEALED = "//"  # No path within the data starts so.


def fingerprints(reader: Reader, rows: Iterable[int]) -> list[str]:
    """Of each row's whole source, so the ranges of a recording share one. It is empty where nothing can be read."""
    found = []
    for row in rows:
        watchdog.beat()
        try:
            found.append(reader.fingerprint(int(row)) or _of_content(reader.load(int(row))))
        except Exception:  # Reading the sample meets the same fault, and reports it with the path.
            found.append("")
    return found


def concealed(reader: Reader | None, keys: Sequence[str]) -> list[str]:
    """Stand-ins for the paths of held-out samples. Nobody can try out names against one without having its file."""
    wanted = [canonical(key) for key in keys if not key.startswith(_CONCEALED)]
    rows = {reader.key(row): row for row in range(len(reader.labels))} if reader and wanted else {}
    there = [key for key in wanted if key in rows]
    prints = dict(zip(there, fingerprints(reader, map(rows.__getitem__, there)), strict=True)) if reader else {}
    return [key for key in keys if key.startswith(_CONCEALED)] + [_stand_in(key, prints.get(key, "")) for key in wanted]


def revealed(reader: Reader, keys: Collection[str]) -> list[str]:
    """`keys`, with the path of each stand-in whose file is among the reader's, also under another name."""
    if not any(key.startswith(_CONCEALED) for key in keys):
        return list(keys)
    rows = {reader.key(row): row for row in range(len(reader.labels))}
    exact, by_content = {}, dict[str, list[str]]()
    for key, own in zip(rows, fingerprints(reader, rows.values()), strict=True):
        exact[_stand_in(key, own)] = exact[_stand_in(key, "")] = [key]
        by_content.setdefault(_CONCEALED + own, []).append(key)
    found = (exact.get(key) or by_content.get(key.partition(":")[0]) or [key] for key in keys)
    return list(dict.fromkeys(key for some in found for key in some))


def _stand_in(key: str, content: str) -> str:
    return f"{_CONCEALED}{content or 'unread'}:{_digest([content.encode(), key.encode()])}"


def _of_content(content: Content) -> str:
    if isinstance(content, str | os.PathLike):
        path = os.fspath(content)
        return _of_source(open_source(path)) if os.path.isdir(path) else _of_file(path, version_of(path))
    if isinstance(content, bytes):
        return _digest(_blocks(len(content), lambda start: content[start : start + _BLOCK]))
    if isinstance(content, dict):  # A user's dataset gives a skeleton or features so.
        return _of_arrays(value for value in content.values() if isinstance(value, np.ndarray))
    return _of_arrays([content]) if isinstance(content, np.ndarray) else _of_source(content)


def _of_source(source: FrameSource) -> str:
    with source:
        if isinstance(source, Record):
            return _of_arrays(source.arrays())
        numbers = np.unique(np.linspace(0, len(source) - 1, _FRAMES).astype(int)).tolist()
        if isinstance(source, FrameFolderSource):
            return _digest([b"%d" % len(source), *(_of_content(source.file(at)).encode() for at in numbers)])
        return _of_arrays(source.read(numbers))


def _of_arrays(arrays: Iterable[np.ndarray]) -> str:
    parts = [array.tobytes() for array in arrays]
    return _digest(parts) if parts else ""


@lru_cache(maxsize=2**17)
def _of_file(path: str, version: tuple[str, int, int]) -> str:
    with open(path, "rb") as file:

        def read(start: int) -> bytes:
            file.seek(start)
            return file.read(_BLOCK)

        return _digest(_blocks(version[1], read))


def _blocks(size: int, read: Callable[[int], bytes]) -> Iterator[bytes]:
    """The size, and blocks that cover a small file and are spread over a large one."""
    yield b"%d" % size
    count = min(-(-size // _BLOCK), _BLOCKS)
    yield from (read(max(size - _BLOCK, 0) * place // max(count - 1, 1)) for place in range(count))


def _digest(parts: Iterable[bytes]) -> str:
    digest = hashlib.sha256()
    for part in parts:
        digest.update(part)
    return digest.hexdigest()[:_DIGITS]
