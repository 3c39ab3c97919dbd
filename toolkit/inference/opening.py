"""Whatever a user hands to a Predictor, as numbered frames or as a stream."""

import math
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any, Protocol, cast, runtime_checkable

import numpy as np
from PIL.Image import Image

from toolkit.errors import ConfigError, DataError
from toolkit.inference.preprocessing import Preprocessing
from toolkit.inference.streams import IteratorStream, SourceStream
from toolkit.loader.media.excerpt import Excerpt
from toolkit.loader.media.images import frames_of
from toolkit.loader.media.source import ArraySource, FrameSource, VideoSource
from toolkit.loader.media.stream import FrameStream
from toolkit.loader.media.video import VideoReader
from toolkit.runs.description import Location

Input = Location | np.ndarray | Image | Iterable[np.ndarray] | Iterable[Image] | FrameSource | VideoReader
Recording = Input | FrameStream


@runtime_checkable
class _Stream(Protocol):
    def backlog(self) -> float: ...


def only_flows(source: Recording) -> bool:
    """Whether it can only be read once, from start to end."""
    if isinstance(source, str | os.PathLike):
        return False
    return isinstance(source, _Stream) or (
        isinstance(source, Iterable) and not isinstance(source, np.ndarray | Sequence | dict)
    )


@contextmanager
def as_stream(source: Recording, fps: float | None, preprocessing: Preprocessing) -> Iterator[FrameStream]:
    """A file is read as a pipe is, so that both give the same events."""
    if isinstance(source, _Stream):
        _refuse_fps(fps)
        yield cast(FrameStream, source)
    elif only_flows(source):
        if fps is None:
            raise ConfigError("An iterator of frames does not tell its frame rate. Give it with fps=.")
        yield IteratorStream(map(_pixels, cast(Iterable, source)), _checked(fps))
    else:
        with as_source(source, fps, preprocessing) as opened:
            yield SourceStream(opened)


@contextmanager
def as_source(source: Recording, fps: float | None, preprocessing: Preprocessing) -> Iterator[FrameSource]:
    with _opened(source, preprocessing) as opened:
        if isinstance(opened, VideoSource):
            _refuse_fps(fps)
        elif fps is not None:
            opened = Excerpt(opened, range(len(opened)), opened.read)
            opened.fps = _checked(fps)
        yield opened


def _opened(source: Any, preprocessing: Preprocessing) -> AbstractContextManager[FrameSource]:
    if isinstance(source, str | os.PathLike):
        return preprocessing.open(source)
    if isinstance(source, VideoReader):
        return nullcontext(VideoSource(source))
    if FrameSource in type(source).__mro__:
        return nullcontext(source)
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
