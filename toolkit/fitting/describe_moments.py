"""The pipeline op for uncut recordings. It describes each moment once, and pools each row from the moments round it."""

import math
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Annotated, Any, ClassVar

import numpy as np
from pydantic import Field

from toolkit.fitting.describe import footage_size
from toolkit.fitting.descriptors.base import MOST_NUMBERS, NetworkDescriptor, build_descriptors
from toolkit.fitting.descriptors.footage import Footage
from toolkit.fitting.descriptors.moments import moments_of
from toolkit.fitting.descriptors.over_time import OFFSETS, OverTime, Series, halved, places_round
from toolkit.loader.media.excerpt import SLACK, Excerpt, frames_between
from toolkit.loader.media.source import FrameSource
from toolkit.loader.media.stream import Frame
from toolkit.loader.media.streams import SourceStream
from toolkit.loader.pipeline.by_moment import See
from toolkit.loader.pipeline.draft import Draft
from toolkit.loader.pipeline.inputs import Arrays
from toolkit.loader.pipeline.op import Op, Outline
from toolkit.registry import PIPELINES

_LEAST_RATE = 10.0  # Flow needs frames that are close together, however long a moment is.
_PICTURES, _PLACES = "pictures", "places of the pictures"

Measured = dict[OverTime, np.ndarray]


@PIPELINES.register()
@dataclass
class DescribeMoments(Op):
    """A moment lasts `step` seconds, and the networks among the `descriptors` see one moment in `every`.

    A clip stands for the moment in its middle. If it is a range of a recording, that moment has its context too.
    """

    descriptors: Annotated[list[dict[str, Any]], Field(min_length=1, max_length=100)]
    step: Annotated[float, Field(ge=0.02, le=3600)] = 0.2
    every: Annotated[int, Field(ge=1, le=50)] = 1
    stands_alone: ClassVar[bool] = True

    def __post_init__(self) -> None:
        built = build_descriptors(self.descriptors, "descriptors")
        self.built = [each for each in built if isinstance(each, OverTime)]
        if len(self.built) < len(built):
            raise ValueError("each of its descriptors must be an OverTime.")
        self.networks = [each for each in self.built if isinstance(each.base, NetworkDescriptor)]
        self.plain = [each for each in self.built if each not in self.networks]
        self.rate = max(round(_LEAST_RATE * self.step), 2) / self.step
        self.lag = int(OFFSETS[-1]) * self.step
        self.row = Arrays({str(each): each.shape for each in self.built})
        self.pictures = Arrays({str(each): each.base.shape for each in self.networks})
        shown = {_PICTURES: (math.ceil(len(OFFSETS) / self.every) + 1, self.pictures.width), _PLACES: OFFSETS.shape}
        self._view = Arrays({str(each): each.shape for each in self.plain} | (shown if self.networks else {}))
        if self._view.width > MOST_NUMBERS:
            raise ValueError(f"a window's pictures are over the limit of {MOST_NUMBERS:,} numbers. Raise `every`.")

    def outline(self, outline: Outline) -> None:
        outline.frames, outline.arrays = 2 * len(OFFSETS), self._view

    def describe(self) -> str:
        return f"{self.name}({', '.join(map(str, self.built))}; a moment every {self.step:g} s)"

    def frame_size(self, size: tuple[int, int]) -> tuple[int, int]:
        return footage_size(size, still=False)[1]

    def number_at(self, seconds: float) -> int:
        return math.floor((seconds + SLACK) / self.step)

    def frames_of(self, source: FrameSource, moments: range) -> Iterator[Frame]:
        among = frames_between(source.times, moments.start * self.step, moments.stop * self.step)
        return SourceStream(source).frames(self.frame_size(source.size), self.rate, among)

    def moments(self, frames: Iterable[Frame]) -> Iterator[tuple[int, Footage, list[OverTime]]]:
        """Each moment's number and footage, and the descriptors that look at it."""
        turn = None
        for number, footage in moments_of(frames, self.step):
            before, turn = turn, number // self.every
            yield number, footage, self.plain if turn == before else self.built

    def follow(self, frames: Iterable[Frame], see: See) -> Iterator[tuple[float, np.ndarray]]:
        recent: dict[OverTime, deque[tuple[int, np.ndarray]]] = defaultdict(partial(deque, maxlen=len(OFFSETS) + 1))
        waiting: deque[int] = deque()

        def finished(up_to: float) -> Iterator[tuple[float, np.ndarray]]:
            while waiting and waiting[0] <= up_to:
                centre = np.array([waiting.popleft()])
                rows = [each.pooled(series_of(recent[each]), centre)[0] for each in self.built]
                yield round(int(centre[0]) * self.step, 6), np.concatenate(rows)

        for number, footage, due in self.moments(frames):
            values = {each: each.base.measure(footage) for each in due}
            if self.networks and due is self.built:
                values |= {each: rows[0] for each, rows in self._seen(self._packed(values), see).items()}
            for each, value in values.items():
                recent[each].append((number, halved(value)))
            waiting.append(number)
            yield from finished(number - OFFSETS[-1])
        yield from finished(math.inf)

    def apply(self, draft: Draft) -> None:
        source, own = draft.source, range(len(draft.source))
        if isinstance(excerpt := source, Excerpt):
            source, own = excerpt.whole, excerpt.frames
        centre = self.number_at((source.times[own[0]] + source.times[own[-1]] + 1 / source.fps) / 2)
        first = max(centre + OFFSETS[0], 0) // self.every * self.every  # So networks see what they would in a stream.
        frames = self.frames_of(source, range(first, centre + OFFSETS[-1] + 1))
        found = [
            (number, {each: each.base.measure(seen) for each in due}) for number, seen, due in self.moments(frames)
        ]
        for each in self.plain:
            series = series_of([(number, halved(values[each])) for number, values in found])
            draft.arrays[str(each)] = each.pooled(series, np.array([centre]))
        if self.networks:
            shown = series_of(
                [(number, self._packed(values)[0]) for number, values in found if self.networks[0] in values]
            )
            draft.arrays[_PICTURES] = np.zeros(self._view.shapes[_PICTURES], np.float32)
            draft.arrays[_PICTURES][: len(shown.values)] = shown.values
            draft.arrays[_PLACES] = places_round(shown.numbers, np.array([centre]))

    def rows(self, views: np.ndarray, see: See) -> np.ndarray:
        if not self.networks:
            return views
        arrays = dict(zip(self._view.shapes, self._view.tensors(views), strict=True))
        seen = [
            (self._seen(pictures[: places.max() + 1], see), places[None])
            for pictures, places in zip(arrays[_PICTURES], arrays[_PLACES].astype(int), strict=True)
        ]
        for each in self.networks:
            arrays[str(each)] = np.concatenate([each.rows(halved(values[each]), places) for values, places in seen])
        return self.row.pack(arrays)

    def _packed(self, values: Measured) -> np.ndarray:
        return self.pictures.pack({str(each): values[each] for each in self.networks})

    def _seen(self, pictures: np.ndarray, see: See) -> Measured:
        features = np.concatenate([see(moment[None]) for moment in pictures])
        ends = np.cumsum([each.base.width for each in self.networks])[:-1]
        return dict(zip(self.networks, np.split(features, ends, axis=1), strict=True))


def series_of(moments: Iterable[tuple[int, np.ndarray]]) -> Series:
    return Series(*map(np.array, zip(*moments, strict=True)))
