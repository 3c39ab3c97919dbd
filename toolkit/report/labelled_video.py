"""The inputs one after another, with their labels drawn on."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from toolkit.inference.predictor import Predictor
from toolkit.inference.windows import duration_of
from toolkit.loader.media.excerpt import SLACK
from toolkit.loader.media.source import FrameSource
from toolkit.loader.media.streams import open_stream
from toolkit.report.captions import Caption
from toolkit.report.film import boxed, fitted, open_film
from toolkit.report.lettering import drawable, lettered

STILL_SECONDS = 2
_SMALLEST, _LARGEST = 320, 1920  # The longer side. A label needs room to be read.
_LINES, _LEAST_LINE_HEIGHT = 14, 22


@contextmanager
def labelled_video(path: Path, predictor: Predictor) -> Iterator[Callable[[str, float, Sequence[Caption]], None]]:
    ids = {name: id for id, name in enumerate(predictor.class_names)}

    def show(video: str, seconds: float, captions: Sequence[Caption]) -> None:
        coming = deque(each._replace(name=drawable(each.name, ids.get(each.name, 0))) for each in captions)
        showing: list[Caption] = []
        with predictor.open(video) as source:
            side = min(max(*source.size, _SMALLEST), _LARGEST)
            box = film.size or fitted(source.size, (side, side))
            for time, duration, pixels in timed_pictures(source, fitted(source.size, box), seconds):
                while coming and coming[0].start <= time + SLACK:
                    showing.append(coming.popleft())
                showing = [caption for caption in showing if caption.end > time + SLACK]
                film.add(_labelled(boxed(pixels, box), [caption.text for caption in showing]), duration)

    with open_film(path, predictor.name) as film:
        yield show


def timed_pictures(
    source: FrameSource, size: tuple[int, int], seconds: float
) -> Iterator[tuple[float, float, np.ndarray]]:
    """The time, the duration and the pixels of each frame in the first `seconds`."""
    durations = (
        np.diff(source.times, append=duration_of(source.times, source.fps)) if len(source) > 1 else [STILL_SECONDS]
    )
    for frame, duration in zip(open_stream(source).frames(size), durations, strict=True):
        if frame.time > seconds:
            return
        yield frame.time, float(duration), frame.pixels


def _labelled(pixels: np.ndarray, texts: Sequence[str]) -> np.ndarray:
    """White on a dark strip, from the top left corner down."""
    picture, height = pixels.copy(), min(max(len(pixels) // _LINES, _LEAST_LINE_HEIGHT), len(pixels))
    for top, text in zip(range(0, len(pixels) - height + 1, height), texts, strict=False):
        ink = lettered(text, height, pixels.shape[1])[..., None]
        strip = picture[top : top + height, : ink.shape[1]]
        strip[:] = np.maximum(strip // 4, ink)
    return picture
