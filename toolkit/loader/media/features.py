"""A video's frame features, as YouTube-8M stores them."""

from collections.abc import Mapping
from typing import Any

import cv2
import numpy as np

from toolkit.errors import DataError
from toolkit.loader.media.record import Record, numbers

STREAMS = ("feature", "audio")


class FeatureSource(Record):
    """`streams` holds a uint8 array `[frames, width]` for the pictures, and one for the sound."""

    kind = "a video's features"

    def __init__(self, streams: list[np.ndarray], path: str) -> None:
        self.streams, self.path = streams, path
        if not all(stream.size for stream in streams):
            raise DataError(f"{path}: the sequence is empty: it has no frame of features. Remove it.")

    @classmethod
    def of(cls, value: Any, path: str) -> "FeatureSource":
        if not isinstance(value, Mapping):
            raise DataError(f"{path}: features are a dict with the arrays `feature` and `audio`.")
        fields = with_text_keys(value)
        frames, streams = fields.get("nframes"), []
        if frames is not None and not (isinstance(frames, int | np.integer) and frames >= 0):
            raise DataError(f"{path}: nframes must be a count of frames.")
        for name in STREAMS:
            stream = numbers(fields.get(name), path, name)
            if stream.ndim != 2:
                raise DataError(f"{path}: {name} has the shape {list(stream.shape)}, and must be [frames, width].")
            stream = stream[:frames]
            if not ((stream >= 0) & (stream <= 255) & (stream == stream.round())).all():
                found = "NaN" if np.isnan(stream).any() else "other values"
                raise DataError(f"{path}: {name} must hold whole numbers from 0 to 255, and holds {found}.")
            streams.append(stream.astype(np.uint8))
        return cls(streams, path)

    @classmethod
    def example(cls, seed: int, widths: tuple[int, ...], most_frames: int) -> "FeatureSource":
        rng, frames = np.random.default_rng(seed), min(5 + 3 * seed, most_frames)
        return cls([rng.integers(256, size=(frames, width), dtype=np.uint8) for width in widths], "<example>")

    def __len__(self) -> int:
        return len(self.streams[0])

    def arrays(self) -> list[np.ndarray]:
        return self.streams

    def cut(self, frames: range) -> "FeatureSource":
        return FeatureSource([stream[frames.start : frames.stop] for stream in self.streams], self.path)

    def draw(self, frame: int) -> np.ndarray:
        """The frame's picture features, as a square of grey cells."""
        side = int(np.ceil(self.streams[0].shape[1] ** 0.5))
        cells = np.resize(self.streams[0][frame], (side, side))
        return cv2.cvtColor(cv2.resize(cells, self.size, interpolation=cv2.INTER_NEAREST), cv2.COLOR_GRAY2RGB)


def with_text_keys(fields: Mapping[Any, Any]) -> dict[Any, Any]:
    return {key.decode("latin1") if isinstance(key, bytes) else key: value for key, value in fields.items()}
