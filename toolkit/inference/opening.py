"""Whatever a user hands to a Predictor, as numbered frames or as a stream."""

import math
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext
from copy import copy
from typing import Any, Protocol, cast, runtime_checkable

import numpy as np
from PIL.Image import Image

from toolkit.errors import ConfigError, DataError
from toolkit.inference.preprocessing import Preprocessing
from toolkit.loader.media.addresses import is_address
from toolkit.loader.media.excerpt import Excerpt
from toolkit.loader.media.images import frames_of
from toolkit.loader.media.record import Record
from toolkit.loader.media.source import ArraySource, FrameSource, VideoSource
from toolkit.loader.media.stream import FrameStream
from toolkit.loader.media.streams import SourceStream, open_stream
from toolkit.loader.media.video import VideoReader
from toolkit.runs.description import Location

Input = Location | np.ndarray | Image | Iterable[np.ndarray] | Iterable[Image] | Mapping | FrameSource | VideoReader
Recording = Input | FrameStream


@runtime_checkable
class _Stream(Protocol):
    def backlog(self) -> float: ...


class RecordStream(SourceStream):
    """Its frames are only drawings, so a model is given stretches of the `record`."""

    def __init__(self, record: FrameSource) -> None:
        super().__init__(record)
        self.record = record

    def excerpt(self, frames: range) -> FrameSource:
        return Excerpt(self.record, frames, self.record.read)


def only_flows(source: Recording) -> bool:
    """Whether it can only be read once, from start to end."""
    if isinstance(source, str | os.PathLike):
        return is_address(source)
    return isinstance(source, _Stream) or (
        isinstance(source, Iterable) and not isinstance(source, np.ndarray | Sequence | Mapping)
    )


@contextmanager
def as_stream(source: Recording, fps: float | None, preprocessing: Preprocessing) -> Iterator[FrameStream]:
    """What the caller has opened, the caller closes."""
    if isinstance(source, _Stream):
        _refuse_fps(fps)
        yield cast(FrameStream, source)
    elif isinstance(source, str) and is_address(source):
        _refuse_fps(fps)
        with closing(open_stream(source)) as stream:
            yield stream
    elif only_flows(source):
        yield open_stream(map(_pixels, cast(Iterable, source)), fps)
    else:
        with as_source(source, fps, preprocessing) as opened:
            yield RecordStream(opened) if isinstance(opened, Record) else open_stream(opened)


@contextmanager
def as_source(source: Recording, fps: float | None, preprocessing: Preprocessing) -> Iterator[FrameSource]:
    with _opened(source, preprocessing) as opened:
        if isinstance(opened, VideoSource):
            _refuse_fps(fps)
        elif fps is not None:
            opened = copy(opened) if isinstance(opened, Record) else Excerpt(opened, range(len(opened)), opened.read)
            opened.fps = _checked(fps)
        yield opened


def _opened(source: Any, preprocessing: Preprocessing) -> AbstractContextManager[FrameSource]:
    if is_address(source):
        raise DataError("A stream has no end, and so no single answer. Ask for its events or its timeline.")
    if isinstance(source, str | os.PathLike):
        return preprocessing.open(source)
    if isinstance(source, VideoReader):
        return nullcontext(VideoSource(source))
    if FrameSource in type(source).__mro__:
        return nullcontext(source)
    if preprocessing.pipeline.reads:
        return preprocessing.pipeline.source_of(source)
    if isinstance(source, Iterable) and only_flows(source):
        source = [np.array(_pixels(frame)) for frame in source]
    images = source if isinstance(source, list | tuple) else [source]
    if images and all(isinstance(image, Image) for image in images):
        return ArraySource(frames_of(images))
    if isinstance(source, np.ndarray | list | tuple):
        return ArraySource(source)
    raise DataError(f"Cannot classify a {type(source).__name__}. Give a path, a PIL image, or uint8 RGB frames.")


def _pixels(frame: np.ndarray | Image) -> np.ndarray:
    return frames_of([frame])[0] if isinstance(frame, Image) else frame


def _checked(fps: float) -> float:
    if not 0 < fps < math.inf:
        raise ConfigError(f"fps is {fps}; give the frames a second, as a number above 0.")
    return fps


def _refuse_fps(fps: float | None) -> None:
    if fps is not None:
        raise ConfigError("A video or a stream has frame times of its own, so fps= does not apply. Leave it out.")
