"""Samples as strips of frames, each under a name that tells it from the others."""

import io
import math
import os
import time
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cached_property

import numpy as np
from PIL import Image

from toolkit.errors import DataError
from toolkit.loader.dataset import Dataset
from toolkit.loader.media.body import Body
from toolkit.loader.media.record import uncut
from toolkit.loader.media.skeleton import SkeletonSource
from toolkit.loader.media.stick_figures import StickFigures
from toolkit.loader.pipeline.inputs import Pixels
from toolkit.loader.pipeline.samplers import spread
from toolkit.report.page import Markup, note, picture, tag

_MOST_FRAMES = 6
_FRAME_HEIGHT, _STILL_HEIGHT, _WIDEST_FRAME = 128, 200, 600
_GAP = 2
_READERS = 2
_SEQUENCES_FOR_A_BODY = 60
STICK_FIGURES = (
    "Time runs from left to right, each person has a colour, and the pale trails show where the joints have just been. "
    "The bones and the way up are guessed from the numbers. The bones are only drawn, and the model does not use them."
)


class Gallery:
    """Shows a dataset's samples. Once a call has taken `seconds`, its other samples get one frame each."""

    def __init__(self, dataset: Dataset, seconds: float = math.inf) -> None:
        self.dataset, self._seconds = dataset, seconds

    @cached_property
    def folder(self) -> str:
        """What the paths of all samples start with, up to a separator."""
        paths = [str(self.dataset.path(index)) for index in self.dataset.samples.present().tolist()]
        shared = os.path.commonprefix(paths)  # noqa: RUF071  (commonpath refuses relative paths beside absolute ones)
        return shared[: shared.rfind(os.sep) + 1]

    @property
    def has_pixels(self) -> bool:
        return isinstance(self.dataset.pipeline.inputs, Pixels)

    @property
    def has_skeletons(self) -> bool:
        return self.dataset.pipeline.reads is SkeletonSource

    @property
    def has_sheets(self) -> bool:
        return any(line.startswith("MotionSheets(") for line in self.dataset.pipeline.describe())

    def name(self, index: int) -> str:
        span = self.dataset.samples.time_range(index)
        path = str(self.dataset.path(index)).removeprefix(self.folder)
        return f"{path}, {span[0]:g} to {span[1]:g} s" if span else path

    def strips(self, captions: Mapping[int, Markup], *, as_inputs: bool = False) -> Markup:
        """The samples at those indices: their own frames, or `as_inputs` what the pipeline makes of them."""
        deadline = time.monotonic() + self._seconds

        def strip(index: int) -> Image.Image | None:
            count = _MOST_FRAMES if time.monotonic() < deadline else 1
            try:
                return _strip(self._inputs(index) if as_inputs else self._own_frames(index, count))
            except DataError:
                return None

        with ThreadPoolExecutor(_READERS) as pool:
            images = list(pool.map(strip, captions))
        figures = []
        for (index, caption), image in zip(captions.items(), images, strict=True):
            shown = jpeg(image, str(self.dataset.path(index))) if image else note(self._why_not_shown(index))
            figures.append(tag("figure", shown, tag("figcaption", caption, tag("small", self.name(index)))))
        stills = all(image.height == _STILL_HEIGHT for image in images if image)
        has_files = self.folder and not all(map(self.dataset.samples.is_gone, captions))
        where = [note(f"The files are in {self.folder}")] if has_files else []
        return tag("div", tag("div", *figures, class_="strips stills" if stills else "strips"), *where)

    def _why_not_shown(self, index: int) -> str:
        return "Only its descriptors were kept." if self.dataset.samples.is_gone(index) else "It cannot be read."

    def _inputs(self, index: int) -> Sequence[np.ndarray]:
        views = self.dataset.clip(index).pixels
        frames = views[len(views) // 2]
        return list(_as_bytes(frames[spread(len(frames), min(len(frames), _MOST_FRAMES))]))

    def _own_frames(self, index: int, count: int) -> Sequence[np.ndarray]:
        with self.dataset.open(index) as source:
            if isinstance(sequence := uncut(source), SkeletonSource):
                figures = StickFigures(sequence.joints, self._body_of(sequence), sequence.size[0])
                return figures.spread(_MOST_FRAMES)  # Drawing is quick, and one pose shows no movement.
            numbers = spread(len(source), min(len(source), count)).tolist()
            return source.read(numbers, max(source.size[1] / _STILL_HEIGHT, 1))

    def _body_of(self, sequence: SkeletonSource) -> Body:
        """Many sequences show the bones and the way up better than one, in which someone may lie or hold still."""
        return self._bodies.get(sequence.joints.shape[2:]) or Body([sequence.joints])

    @cached_property
    def _bodies(self) -> dict[tuple[int, ...], Body]:
        by_shape: dict[tuple[int, ...], list[np.ndarray]] = {}
        for index in spread(len(self.dataset), min(len(self.dataset), _SEQUENCES_FOR_A_BODY)).tolist():
            with suppress(DataError), self.dataset.open(index) as source:
                if isinstance(sequence := uncut(source), SkeletonSource):
                    by_shape.setdefault(sequence.joints.shape[2:], []).append(sequence.joints)
        return {shape: Body(sequences) for shape, sequences in by_shape.items()}


def jpeg(image: Image.Image, description: str) -> Markup:
    file = io.BytesIO()
    image.save(file, "JPEG", quality=85)
    return picture(file.getvalue(), "image/jpeg", description)


def _strip(frames: Sequence[np.ndarray]) -> Image.Image:
    height = _STILL_HEIGHT if len(frames) == 1 else _FRAME_HEIGHT
    width = min(max(round(height * frames[0].shape[1] / frames[0].shape[0]), 1), _WIDEST_FRAME)
    strip = Image.new("RGB", (len(frames) * (width + _GAP) - _GAP, height), "white")
    for place, frame in enumerate(frames):
        strip.paste(Image.fromarray(frame).resize((width, height), reducing_gap=2), (place * (width + _GAP), 0))
    return strip


def _as_bytes(frames: np.ndarray) -> np.ndarray:
    """Floats from a user's op may have any range, so they are stretched to fill the screen's."""
    if frames.dtype == np.uint8:
        return frames
    return np.asarray((frames - frames.min()) * (255 / (np.ptp(frames) or 1)), np.uint8)
