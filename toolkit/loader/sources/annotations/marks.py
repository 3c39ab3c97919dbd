"""From annotations as they are written to ranges in seconds of files that are there."""

import math
import posixpath
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

from toolkit.errors import DataError
from toolkit.loader.sources.annotations.annotation import Annotation
from toolkit.loader.sources.annotations.file import AnnotationFile
from toolkit.loader.sources.annotations.videos import as_path
from toolkit.loader.sources.left_out import say_once, some
from toolkit.loader.sources.times import seconds_of

Range = tuple[float, float]


@dataclass
class Mark:
    """An annotation with the file that holds it, and its video's `path` if that was found."""

    file: AnnotationFile
    own: Annotation
    path: str | None = None

    @property
    def names(self) -> tuple[str, ...]:
        return (self.own.video,) if isinstance(self.own.video, str) else self.own.video

    @property
    def written(self) -> str:
        return as_path(next(filter(None, self.names), ""))

    @property
    def place(self) -> str:
        return self.file.place(self.own.place)

    def edges(self) -> Range | None:
        """As written, in seconds or frames."""
        if self.own.start is None and self.own.end is None:
            return None
        try:
            start, end = _number(self.own.start, "start"), _number(self.own.end, "end")
        except DataError as error:
            raise DataError(f"{self.place}: {error}") from error
        if end < start:
            raise DataError(f"{self.place}: its end ({end:g}) is before its start ({start:g}).")
        return start, end

    def seconds(self, start: float, end: float) -> Range:
        if not (self.own.frames or end == math.inf):
            return start, end
        times = self.file.videos.edges(str(self.path))
        count, length = len(times) - 1, float(times[-1])
        if not self.own.frames:
            return start, max(length, start + 1e-3)
        # Frames past the last get the times that they would have, so that the range is reported as outside.
        first, last = (
            float(times[int(frame)]) if frame <= count else frame * length / count
            for frame in (start, max(count, start + 1) if end == math.inf else end)
        )
        return first, last


def find_videos(marks: list[Mark]) -> None:
    """`cam2/01.mp4` is never taken for `cam1/01.mp4`, when both are named and only the second is there."""
    folders: dict[str, set[str]] = defaultdict(set)
    named = {(mark.names, mark.file): mark for mark in marks}
    for mark in named.values():
        mark.path = mark.file.videos.find(mark.names, mark.file.path)
        if mark.path and (folder := _folder(mark.written)):
            folders[mark.path].add(folder)
    for mark in named.values():
        if mark.path and len(written := folders[mark.path]) > 1:
            if (real := Path(mark.path).parent.name) not in written:
                say_once(f"{mark.path} is taken for the files of that name in each of {some(sorted(written))}.")
            elif _folder(mark.written) not in ("", real):
                mark.path = None
    for mark in marks:
        mark.path = named[mark.names, mark.file].path


def _folder(path: str) -> str:
    name = posixpath.basename(posixpath.dirname(path))
    return "" if name in (".", "..") else name


def _number(value: object, role: str) -> float:
    if isinstance(value, str):
        return seconds_of(value, role)
    if not (isinstance(value, int | float) and (0 <= value < 1e12 or (role, value) == ("end", math.inf))):
        raise DataError(f"its {role} is {value!r:.80}, which is outside its video.")
    return value
