"""The `decode` step. The dataset opens the source and the renderer decodes it, so these ops do little."""

import math
from dataclasses import dataclass
from typing import Literal

from pydantic import PositiveFloat, PositiveInt

from toolkit.loader.pipeline.draft import Draft, Stretch
from toolkit.loader.pipeline.op import Op, Outline
from toolkit.registry import PIPELINES


@PIPELINES.register()
@dataclass
class FrameDecoder(Op):
    """Frames are the images of a folder."""

    def apply(self, draft: Draft) -> None:
        pass


@PIPELINES.register()
@dataclass
class ImageDecoder(Op):
    """The sample is one image."""

    def apply(self, draft: Draft) -> None:
        pass


@PIPELINES.register()
@dataclass
class VideoDecoder(Op):
    """Frames come from a video file, through PyAV whatever `backend` says.

    `backend: pyav` also means what it does in PaddleVideo: the sampler sees only a stretch of
    `num_seg * sampling_rate` frames at `target_fps`, the first one in test mode and else a random one.
    Under `linspace_sample`, a video shorter than that keeps the stretch's spacing and repeats its last frame, unless
    `short_videos` is `spread`.
    """

    backend: Literal["cv2", "decord", "pyav"] = "cv2"
    mode: Literal["train", "valid", "test"] = "train"
    sampling_rate: PositiveInt = 32
    num_seg: PositiveInt = 8
    num_clips: PositiveInt = 1
    target_fps: PositiveFloat = 30
    short_videos: Literal["repeat_last", "spread"] = "repeat_last"

    def outline(self, outline: Outline) -> None:
        outline.backend = self.backend

    def apply(self, draft: Draft) -> None:
        if self.backend != "pyav":
            return
        count = draft.stretch.count
        length = max(self.sampling_rate * self.num_seg / self.target_fps * draft.source.fps, 1)
        if length >= count:
            if self.short_videos == "repeat_last":
                draft.stretch = Stretch(draft.stretch.first, count, length, overruns=True)
            return
        start = 0.0 if self.mode == "test" else draft.rng.uniform(0, count - length)
        first, last = math.ceil(start), min(math.floor(start + length), count - 1)
        draft.stretch = Stretch(draft.stretch.first + first, last - first + 1, length)
