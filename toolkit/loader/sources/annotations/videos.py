"""Finds the videos that annotation files name, which were often written on another machine."""

import os
import re
from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import islice, takewhile
from pathlib import Path
from urllib.parse import unquote

import numpy as np

from toolkit.errors import DataError
from toolkit.loader.media.kinds import IMAGE_SUFFIXES, VIDEO_SUFFIXES
from toolkit.loader.media.source import open_source
from toolkit.loader.sources.left_out import some
from toolkit.loader.sources.names import canonical, on_disk
from toolkit.loader.sources.walk import entries

_MEDIA = VIDEO_SUFFIXES | IMAGE_SUFFIXES
_DEEPEST, _MOST_FILES = 5, 2_000_000
FOR_VIDEOS = re.compile("video|clip|media|movie|recording|footage|image", re.IGNORECASE)
# Label Studio puts a random prefix on an upload, and ActivityNet's files have `v_` before the id, or lack it.
_PREFIX = re.compile(r"^(?:[0-9a-f]{8}-|v_)")


class Videos:
    """They are looked for under `given`, or else under `home`, and then above it and in a sister such as `videos`."""

    def __init__(self, home: Path, given: Path | None = None) -> None:
        self.home, self.given = home, given
        self._found: dict[tuple[Sequence[str], Path], str | None] = {}
        self._edges: dict[str, np.ndarray] = {}

    def find(self, names: Sequence[str], file: Path) -> str | None:
        """The path of the first that is there. `file` names them."""
        if (key := (names, file.parent)) not in self._found:
            found = (self._find(as_path(name), file) for name in names if name)
            self._found[key] = next(filter(None, found), None)
        return self._found[key]

    def edges(self, path: str) -> np.ndarray:
        """When each frame starts, and then when the last one ends."""
        if path not in self._edges:
            with open_source(path) as source:
                self._edges = {path: np.append(source.times, source.times[-1] + 1 / source.fps)}
        return self._edges[path]

    def _find(self, written: str, file: Path) -> str | None:
        exact = on_disk(os.path.normpath(os.path.join(self.given or file.parent, written)))
        if os.path.splitext(exact)[1].lower() in _MEDIA and os.path.isfile(exact):
            return exact
        stem = _key(written)
        for index in self._indexes():
            if paths := index.get(stem) or index.get(_PREFIX.sub("", stem)) or index.get(f"v_{stem}"):
                ranks = {path: _likeness(written, path, file) for path in paths}
                best = [path for path in paths if ranks[path] == max(ranks.values())]
                if len(best) > 1:
                    raise DataError(
                        f"{file}: its '{written}' could be any of {some(best)}. "
                        "Name the right folder with -o DATASET.annotations.videos=FOLDER, or move the others away."
                    )
                return best[0]
        return None

    def _indexes(self) -> Iterator[dict[str, list[str]]]:
        yield self._near
        if not self.given:
            yield self._far

    @cached_property
    def _near(self) -> dict[str, list[str]]:
        return _by_key(files_under([str(self.given or self.home)]))

    @cached_property
    def _far(self) -> dict[str, list[str]]:
        with suppress(DataError):
            folders, files = entries(self.home.absolute().parent)
            sisters = [folder for folder in folders if FOR_VIDEOS.search(os.path.basename(folder))]
            return _by_key(iter([*files, *files_under(sisters)]))
        return {}


def as_path(name: str) -> str:
    """Of a URL, or a path from any system."""
    if re.match(r"\w{2,}:/|/data/(upload|local-files)/", name):
        name = unquote(re.sub(r"^.*[?&]d=|^file:/*(?=/)|^\w+://[^/]*|\?.*$", "", name))
    return name.replace("\\", "/")


def files_under(folders: Sequence[str], deepest: int = _DEEPEST) -> Iterator[str]:
    waiting, seen = deque((folder, 0) for folder in folders), set()
    while waiting:
        folder, depth = waiting.popleft()
        if (real := os.path.realpath(folder)) not in seen and os.access(folder, os.R_OK):
            seen.add(real)
            inner, files = entries(folder)
            yield from files
            waiting += [(each, depth + 1) for each in inner if depth < deepest]


def _by_key(files: Iterator[str]) -> dict[str, list[str]]:
    index = defaultdict(list)
    for path in islice(files, _MOST_FILES):
        if os.path.splitext(path)[1].lower() in _MEDIA:
            index[_key(path)].append(path)
    return index


def _key(path: str) -> str:
    stem, suffix = os.path.splitext(name := os.path.basename(path))
    known = suffix.lower() in _MEDIA or suffix.lower() in (".wav", ".mp3")
    return canonical(stem if known else name).lower().replace(" ", "_")


def _likeness(written: str, path: str, file: Path) -> tuple[int, ...]:
    """The same kind of file, then the most folders in common, then the same name, then the nearest to `file`."""
    wanted, own = (Path(canonical(each)) for each in (written, path))
    same_kind = (wanted.suffix.lower() in IMAGE_SUFFIXES) == (own.suffix.lower() in IMAGE_SUFFIXES)
    folders = _in_common(wanted.parent.parts[::-1], own.parent.parts[::-1])
    near = _in_common(file.absolute().parent.parts, own.absolute().parts)
    return same_kind, folders, wanted.name == own.name, wanted.stem == own.stem, near, own.parent == file.parent


def _in_common(one: Sequence[str], other: Sequence[str]) -> int:
    return sum(1 for _ in takewhile(bool, map(str.__eq__, one, other)))
