"""The op that prepares YouTube-8M's features."""

from dataclasses import dataclass
from functools import partial
from typing import ClassVar, cast

import numpy as np
from pydantic import PositiveInt

from toolkit.errors import DataError
from toolkit.loader.media.features import STREAMS, FeatureSource
from toolkit.loader.pipeline.draft import Draft
from toolkit.loader.pipeline.inputs import Arrays
from toolkit.loader.pipeline.op import FrameCount, Op, Outline, Side
from toolkit.registry import PIPELINES

_VALUES = (np.arange(256) * 4 / 255 - 2 + 4 / 512).astype(np.float32)


@PIPELINES.register()
@dataclass
class FeatureDecoder(Op):
    """For the pictures and then the sound: the features padded to `max_len` frames, their length, and a mask.

    The dataset reads the labels, so `num_classes` is not used.
    """

    num_classes: PositiveInt | None = None
    max_len: FrameCount = 512
    feature_dims: tuple[Side, Side] = (1024, 128)
    works_on: ClassVar[str] = "features"
    stands_alone: ClassVar[bool] = True

    def outline(self, outline: Outline) -> None:
        shapes: dict[str, tuple[int, ...]] = {}
        for name, width in zip(STREAMS, self.feature_dims, strict=True):
            shapes |= {name: (self.max_len, width), f"{name}_length": (), f"{name}_mask": (self.max_len, width)}
        outline.frames, outline.arrays = self.max_len, Arrays(shapes)
        outline.example = partial(FeatureSource.example, widths=self.feature_dims, most_frames=self.max_len)

    def apply(self, draft: Draft) -> None:
        streams = cast(FeatureSource, draft.source).streams
        for name, width, stream in zip(STREAMS, self.feature_dims, streams, strict=True):
            if stream.shape[1] != width:
                raise DataError(f"its {name} is {stream.shape[1]} wide, and the model takes {width}.")
            if len(stream) > self.max_len:
                raise DataError(f"it has {len(stream)} frames, and max_len is {self.max_len}. Cut it, or raise that.")
            values, mask = np.zeros((2, 1, self.max_len, width), np.float32)
            values[0, : len(stream)], mask[0, : len(stream)] = _VALUES[stream], 1
            draft.arrays |= {name: values, f"{name}_length": np.array([len(stream)]), f"{name}_mask": mask}
