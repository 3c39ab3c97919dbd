"""Draws evidence over its frames, as a page or as a video."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import av
import cv2
import numpy as np
from PIL import Image

from toolkit.inference.windows import duration_of
from toolkit.loader.media.source import FrameSource
from toolkit.loader.pipeline.samplers import spread
from toolkit.report.evidence import Evidence, scaled_frames
from toolkit.report.page import Markup, document, section, tag
from toolkit.report.strips import jpeg
from toolkit.runtime.files import atomic_write

_FRAME_BOX, _STILL_BOX, _VIDEO_BOX = (320, 320), (520, 520), (640, 640)
_FPS, _STILL_SECONDS = 25, 2
_BAND = 48  # The height of the caption and the timeline under a video's picture.
_BT_601 = 6  # FFmpeg's number for the matrix that it converts RGB with. Untagged, a browser may assume another.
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
    frames = list(scaled_frames(source, numbers, _fitted(source.size, _STILL_BOX if still else _FRAME_BOX)))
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
    # By name, because FFmpeg opens the file again to move the index to its front, where a browser wants it.
    with (
        atomic_write(path) as file,
        av.open(os.path.abspath(file.name), "w", format="mp4", options={"movflags": "faststart"}) as container,
    ):
        container.metadata["title"] = model
        stream = container.add_stream("libx264", rate=_FPS, options={"preset": "veryfast", "crf": "21"})
        stream.pix_fmt, stream.codec_context.colorspace = "yuv420p", _BT_601

        def draw(source: FrameSource, evidence: Evidence) -> None:
            if not stream.codec_context.is_open:
                width, height = _fitted(source.size, _VIDEO_BOX)
                stream.width, stream.height = max(width, _VIDEO_BOX[0] // 2), height + _BAND
            for picture in _pictures(source, evidence, names[evidence.answer], (stream.width, stream.height - _BAND)):
                container.mux(stream.encode(av.VideoFrame.from_ndarray(picture, format="rgb24")))

        yield draw
        container.mux(stream.encode())


def _pictures(source: FrameSource, evidence: Evidence, name: str, box: tuple[int, int]) -> Iterator[np.ndarray]:
    times, (width, height) = source.times, _fitted(source.size, box)
    seconds = duration_of(times, source.fps) if len(source) > 1 else _STILL_SECONDS
    numbers = (np.searchsorted(times, np.arange(0.5 / _FPS, max(seconds, 1 / _FPS), 1 / _FPS), "right") - 1).tolist()
    backdrop = np.zeros((box[1] + _BAND, box[0], 3), np.uint8)
    shown = name if name.isascii() and name.isprintable() else f"class {evidence.answer}"  # The font has only ASCII.
    caption = f"{evidence.score:.0%} {shown}"
    cv2.putText(backdrop, caption, (8, box[1] + 22), cv2.FONT_HERSHEY_SIMPLEX, 0.6, (255, 255, 255), 1, cv2.LINE_AA)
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


def _fitted(size: tuple[int, int], box: tuple[int, int]) -> tuple[int, int]:
    """The largest size of that shape in the box, with the even sides that H.264 needs."""
    factor = min(box[0] / size[0], box[1] / size[1])
    return max(round(size[0] * factor / 2), 1) * 2, max(round(size[1] * factor / 2), 1) * 2
