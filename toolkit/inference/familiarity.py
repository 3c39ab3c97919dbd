"""Whether footage is unlike the training data, by how far its signature lies from theirs."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

import numpy as np

from toolkit.inference.events import Scored
from toolkit.inference.signature import FRAMES, Signature, read_signature, signature_of, tapped, thumbnail
from toolkit.loader.media.excerpt import SLACK
from toolkit.loader.media.source import FrameSource
from toolkit.loader.media.stream import Frame, FrameStream, Metronome
from toolkit.runs.calibration import Familiarity

_NEIGHBOURS = 5
_LEAST_SPREAD = 0.2  # Footage that never varied in some respect may still do so by about a fifth.
_SHORTEST_LOOK = 1.0

T = TypeVar("T")


def distances(known: np.ndarray, appearances: np.ndarray, hidden: np.ndarray | None = None) -> np.ndarray:
    """The mean distance from each appearance to the nearest `known` ones that are not `hidden` from it.

    It is the root mean square over the numbers, each in units of its spread.
    """
    spread = np.hypot(known.std(axis=0), _LEAST_SPREAD)
    apart = np.sqrt(np.square((appearances[:, None] - known) / spread).mean(axis=2))
    nearest = np.sort(apart if hidden is None else np.where(hidden, np.inf, apart), axis=1)
    nearest = nearest[:, : min(max(len(known) // 8, 1), _NEIGHBOURS)]
    return np.asarray(nearest.mean(axis=1, where=np.isfinite(nearest)))


class Judge:
    def __init__(self, record: Familiarity) -> None:
        self._record, self._known = record, record.appearances()

    def novelty(self, signature: Signature) -> float:
        """Above 1, it looks unlike the training data."""
        return float(distances(self._known, signature.appearance[None])[0]) / self._record.reach

    def is_unfamiliar(self, signature: Signature) -> bool:
        return self.novelty(signature) > 1 or self._is_too_still(signature)

    def beside(self, run: Callable[[FrameSource], T], source: FrameSource, still: bool) -> tuple[T, bool]:
        """What `run` makes of the source, and whether the frames that it read are unfamiliar."""
        twin, seen = tapped(source, self._record.side)
        result = run(twin)
        signature = signature_of([seen[number] for number in sorted(seen)]) if seen else None
        if signature is None or self._is_too_still(signature):  # The model may have read only a quiet moment.
            signature = read_signature(source, self._record.side, still)
        return result, self.is_unfamiliar(signature)

    def along(
        self, score: Callable[[FrameStream], Iterable[Scored]], stream: FrameStream, window: float
    ) -> Iterator[Scored]:
        """The windows that `score` finds in the stream, each with its verdict."""
        span = max(window, _SHORTEST_LOOK)
        glimpses = _Glimpses(stream, self._record.side, FRAMES / span)
        for scored in score(glimpses):
            thumbnails = glimpses.between(scored.end - span, scored.end)
            novelty = self.novelty(signature := signature_of(thumbnails))
            unfamiliar = novelty > 1 or (len(thumbnails) > 2 and self._is_too_still(signature))
            yield scored._replace(novelty=novelty, unfamiliar=unfamiliar)

    def _is_too_still(self, signature: Signature) -> bool:
        return signature.motion < self._record.least_motion


class _Glimpses:
    """A stream that keeps `rate` thumbnails a second of the frames that pass."""

    def __init__(self, stream: FrameStream, side: int, rate: float) -> None:
        self._stream, self.path, self.size, self.fps = stream, stream.path, stream.size, stream.fps
        self._side, self._due, self._kept = side, Metronome(rate), deque[Frame]()

    def frames(self, size: tuple[int, int], rate: float | None = None) -> Iterator[Frame]:
        for frame in self._stream.frames(size, rate):
            if self._due(frame.time):
                self._kept.append(Frame(frame.time, thumbnail(frame.pixels, self._side)))
            yield frame

    def between(self, start: float, end: float) -> list[np.ndarray]:
        """Earlier ones are forgotten. If none lies in that time, the one before it stands in."""
        kept = self._kept
        while len(kept) > 1 and kept[1].time < start + SLACK:
            kept.popleft()
        return [frame.pixels for frame in kept if start - SLACK <= frame.time < end - SLACK] or [kept[0].pixels]

    def backlog(self) -> float:
        return self._stream.backlog()

    def close(self) -> None:
        return
