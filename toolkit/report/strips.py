"""Samples as the model sees them, each as a strip of frames."""

import io
from collections.abc import Mapping
from pathlib import PurePath

import numpy as np
from PIL import Image

from toolkit.errors import DataError
from toolkit.loader.dataset import Dataset
from toolkit.report.page import Markup, picture, tag

_MOST_FRAMES = 6
_FRAME_HEIGHT, _STILL_HEIGHT = 128, 200
_GAP = 2


def strips(dataset: Dataset, captions: Mapping[int, Markup]) -> Markup:
    """A gallery of the samples at those indices, through the dataset's own pipeline."""
    figures, stills = [], True
    for index, caption in captions.items():
        try:
            views = dataset.clip(index).pixels
        except DataError:
            continue  # The run itself has listed it.
        stills &= views.shape[1] == 1
        path = str(dataset.path(index))
        image = picture(_jpeg(views[len(views) // 2]), "image/jpeg", path)
        figures.append(tag("figure", image, tag("figcaption", caption, tag("small", _last_parts(path), title=path))))
    return tag("div", *figures, class_="strips stills" if stills else "strips")


def _last_parts(path: str) -> str:
    return "/".join(PurePath(path).parts[-2:])


def _jpeg(frames: np.ndarray) -> bytes:
    chosen = _as_bytes(frames[np.linspace(0, len(frames) - 1, min(len(frames), _MOST_FRAMES)).round().astype(int)])
    height = _STILL_HEIGHT if len(frames) == 1 else _FRAME_HEIGHT
    width = max(1, round(height * frames.shape[2] / frames.shape[1]))
    strip = Image.new("RGB", (len(chosen) * (width + _GAP) - _GAP, height), "white")
    for place, frame in enumerate(chosen):
        strip.paste(Image.fromarray(frame).resize((width, height)), (place * (width + _GAP), 0))
    file = io.BytesIO()
    strip.save(file, "JPEG", quality=85)
    return file.getvalue()


def _as_bytes(frames: np.ndarray) -> np.ndarray:
    """Floats from a user's op may have any range, so they are stretched to fill the screen's."""
    if frames.dtype == np.uint8:
        return frames
    return np.asarray((frames - frames.min()) * (255 / (np.ptp(frames) or 1)), np.uint8)
