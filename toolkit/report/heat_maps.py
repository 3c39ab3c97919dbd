"""Draws evidence over its frames, as a page or as a video."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from toolkit.inference.windows import duration_of
from toolkit.loader.media.source import FrameSource
from toolkit.loader.pipeline.samplers import spread
from toolkit.report.evidence import Evidence, scaled_frames
from toolkit.report.film import fitted, open_film
from toolkit.report.labelled_video import STILL_SECONDS
from toolkit.report.lettering import drawable, lettered
from toolkit.report.page import Markup, document, section, tag
from toolkit.report.strips import jpeg
from toolkit.runtime.files import atomic_write

_FRAME_BOX, _STILL_BOX, _VIDEO_BOX = (320, 320), (520, 520), (640, 640)
_FPS = 25
_BAND = 48  # The height of the caption and the timeline under a video's picture.
_LEGEND = (
    "Parts of each input were hidden in turn. The more the answer suffered, the more a part is coloured: "
    "red for a little, and yellow for the most."
)

Draw = Callable[[FrameSource, Evidence], None]


@contextmanager
def heat_page(path: Path, model: str, names: Sequence[str]) -> Iterator[Draw]:
    sections: list[Markup] = []
    with atomic_write(path, "w") as file:
        yield lambda source, evidence: sections.append(_section(source, evidence, names[evidence.answer]))
        file.write(document(f"{model}: what decided the answers", _LEGEND, sections))


def _section(source: FrameSource, evidence: Evidence, name: str) -> Markup:
    numbers, still = spread(len(source), len(evidence.heat)).tolist(), len(source) == 1
    frames = list(scaled_frames(source, numbers, fitted(source.size, _STILL_BOX if still else _FRAME_BOX)))
    figures = [tag("figure", jpeg(Image.fromarray(frames[0]), source.path))] if still else []
    for number, frame, heat in zip(numbers, frames, evidence.heat, strict=True):
        image = jpeg(Image.fromarray(_painted(frame, heat)), f"Heat map of frame {number}")
        when = tag("span", f"{source.times[number]:.2f} s"), tag("div", style=f"--share:{heat.max():.0%}")
        figures.append(tag("figure", image, *([] if still else [tag("figcaption", *when, class_="share")])))
    text = f"{source.path}. With the most telling part hidden, the score was {evidence.lowest:.1%}."
    if evidence.heat.max() < 0.5:
        text += " No one place mattered much: the evidence is spread out, or there is little of it."
    text += "" if still else " The bars compare the evidence at each time."
    return section(f"{name} at {evidence.score:.1%}", text, tag("div", *figures, class_="heat"))


@contextmanager
def heat_video(path: Path, model: str, names: Sequence[str]) -> Iterator[Draw]:
    """The inputs follow each other, at the size of the first."""

    def draw(source: FrameSource, evidence: Evidence) -> None:
        width, height = fitted(source.size, _VIDEO_BOX)
        box = (film.size[0], film.size[1] - _BAND) if film.size else (max(width, _VIDEO_BOX[0] // 2), height)
        for picture in _pictures(source, evidence, drawable(names[evidence.answer], evidence.answer), box):
            film.add(picture, 1 / _FPS)

    with open_film(path, model) as film:
        yield draw


def _pictures(source: FrameSource, evidence: Evidence, name: str, box: tuple[int, int]) -> Iterator[np.ndarray]:
    times, (width, height) = source.times, fitted(source.size, box)
    seconds = duration_of(times, source.fps) if len(source) > 1 else STILL_SECONDS
    numbers = (np.searchsorted(times, np.arange(0.5 / _FPS, max(seconds, 1 / _FPS), 1 / _FPS), "right") - 1).tolist()
    backdrop = np.zeros((box[1] + _BAND, box[0], 3), np.uint8)
    ink = lettered(f"{evidence.score:.0%} {name}", _BAND // 2, box[0])
    backdrop[box[1] + 4 :][: len(ink), : ink.shape[1]] = ink[..., None]
    timeline = backdrop[-_BAND // 3 :]
    if len(source) > 1:
        timeline[:] = _painted(timeline + 60, evidence.heat.max(axis=(1, 2))[None])
    left, top = (box[0] - width) // 2, (box[1] - height) // 2
    for number, frame in zip(numbers, scaled_frames(source, numbers, (width, height)), strict=True):
        picture, share = backdrop.copy(), (number + 0.5) / len(source)
        picture[top : top + height, left : left + width] = _painted(frame, evidence.at(share))
        if len(source) > 1:
            picture[-len(timeline) :, int(share * (box[0] - 2)) :][:, :3] = 255
        yield picture


def _painted(frame: np.ndarray, heat: np.ndarray) -> np.ndarray:
    """The frame loses most of its own colour, which could be taken for heat."""
    level = cv2.resize(heat.astype(np.float32), frame.shape[1::-1], interpolation=cv2.INTER_CUBIC).clip(0, 1)
    colours = cv2.applyColorMap((255 * level**2).astype(np.uint8), cv2.COLORMAP_AUTUMN)
    grey = cv2.cvtColor(cv2.cvtColor(frame, cv2.COLOR_RGB2GRAY), cv2.COLOR_GRAY2RGB)
    pale, opacity = cv2.addWeighted(frame, 0.3, grey, 0.7, 0), np.minimum(level, 0.5)
    return np.asarray(cv2.blendLinear(cv2.cvtColor(colours, cv2.COLOR_BGR2RGB), pale, opacity, 1 - opacity))
