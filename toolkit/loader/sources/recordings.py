"""The recordings that a table of time ranges names, with each range checked against its video."""

import math
import os
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from toolkit.errors import DataError
from toolkit.loader.media.checks import fingerprint
from toolkit.loader.media.excerpt import SLACK
from toolkit.loader.media.source import FrameSource, open_source
from toolkit.loader.sources.samples import Reader, Recordings
from toolkit.loader.sources.timelines import Span, Timeline
from toolkit.runtime.cpu import usable_cores

_OVERRUN = 0.25  # Players count the sound track too, which often lasts a little longer.


class Length(NamedTuple):
    seconds: float
    frame: float
    damage: str | None

    def holds(self, start: float, end: float) -> bool:
        """An end may have been rounded up, to a whole second at most."""
        rounded = end == math.ceil(self.seconds - SLACK) or end <= self.seconds + self.frame + _OVERRUN
        return rounded and start <= self.seconds - SLACK


def recording_of(reader: Reader, row: int) -> str:
    return os.path.normpath(reader.path(row))


def rows_by_recording(reader: Reader, rows: Sequence[int]) -> dict[str, list[int]]:
    found: dict[str, list[int]] = {}
    for row in rows:
        found.setdefault(recording_of(reader, row), []).append(row)
    return found


def read_recordings(reader: Reader, classes: dict[int, list[int]], complete: bool) -> Recordings:
    """`classes` has the class ids of each row that is wanted. A row with no range is about its whole recording.

    A recording that cannot be read keeps its ranges, so that they are counted as unreadable samples.
    """
    ranges, found = reader.ranges or (), rows_by_recording(reader, list(classes))
    firsts = [rows[0] for rows in found.values()]
    with ThreadPoolExecutor(usable_cores()) as pool:
        lengths = list(pool.map(lambda row: _length(reader, row), firsts))
    timelines, faults = [], []
    for rows, length in zip(found.values(), lengths, strict=True):
        written = {row: span for row in rows if (span := ranges[row])}
        faults += [(row, span, length) for row, span in written.items() if length and not length.holds(*span)]
        seconds = length.seconds if length else max((end for _, end in written.values()), default=1.0)
        inside = {row: (start, min(end, seconds)) for row, (start, end) in written.items()}
        spans = {Span(*inside.get(row, (0.0, seconds)), label) for row in rows for label in classes[row]}
        quiet = tuple(sorted(span for row, span in inside.items() if not classes[row]))
        group = reader.groups[rows[0]] if reader.groups else None
        known = complete and length is not None
        timelines.append(Timeline(reader.path(rows[0]), seconds, tuple(sorted(spans)), known, group, quiet))
    if faults:
        raise _outside(reader, *min(faults), others=len(faults) - 1)
    return Recordings(timelines, np.array(firsts, np.int64))


def require_recordings_apart(splits: Mapping[str, Reader]) -> None:
    """Training would see the scene that it is scored on, and take the other split's ranges for background."""
    if not (train := splits.get("train")) or not any(reader.ranges for reader in splits.values()):
        return
    trained = {os.path.realpath(path): rows[0] for path, rows in _all_recordings(train).items()}
    for split, reader in splits.items():
        for path, rows in _all_recordings(reader).items() if reader is not train else ():
            if (row := trained.get(os.path.realpath(path))) is not None:
                raise DataError(
                    f"{reader.origin(rows[0])}: {path} is in {split}, and in training too ({train.origin(row)}). "
                    "Keep each recording on one side, or the score will be too good."
                )


def _all_recordings(reader: Reader) -> dict[str, list[int]]:
    return rows_by_recording(reader, range(len(reader.labels)))


def _length(reader: Reader, row: int) -> Length | None:
    try:
        content = reader.load(row)
        assert not isinstance(content, bytes | np.ndarray), "a table gives a path or a folder of frames"
        if not isinstance(content, str | os.PathLike):
            return _of(content)
        path = os.fspath(content)
        return _of(open_source(path)) if os.path.isdir(path) else _of_file(path, fingerprint(path))
    except DataError:
        return None


@lru_cache(maxsize=2**20)
def _of_file(path: str, version: object) -> Length:
    """A run opens its data several times."""
    with open_source(path) as source:
        return _of(source)


def _of(source: FrameSource) -> Length:
    return Length(float(source.times[-1]) + 1 / source.fps, 1 / source.fps, source.damage)


def _outside(reader: Reader, row: int, span: tuple[float, float], length: Length, others: int) -> DataError:
    damage = f" ({length.damage})" if length.damage else ""
    more = f" {others + 1} ranges are outside their videos." if others else ""
    return DataError(
        f"{reader.origin(row)}: the range from {span[0]:g} to {span[1]:g} s is outside {reader.path(row)}, which ends "
        f"at {length.seconds:.2f} s{damage}.{more} Check that the times are seconds from the start of this file."
    )
