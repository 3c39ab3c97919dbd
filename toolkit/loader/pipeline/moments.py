"""Ops that turn a video into a few scenes and a few sheets of motion."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
from pydantic import Field, PositiveFloat

from toolkit.errors import ConfigError
from toolkit.loader.pipeline.draft import Draft
from toolkit.loader.pipeline.motion import activity, motion_sheet, squared
from toolkit.loader.pipeline.op import MOST_FRAMES, FrameCount, GeometryOp, Op, Outline, Side
from toolkit.loader.pipeline.samplers import spread, start_sampling
from toolkit.loader.pipeline.view import Filter
from toolkit.registry import PIPELINES

_MOMENT = 3
_IDLE_SHARE = 0.1  # Of the activity of a clip's lively moments.
_WORKING_SIDE = 240


@PIPELINES.register()
@dataclass
class MomentSampler(Op):
    """Three frames, `gap` seconds apart, from each of `num_seg` segments: at random, or mid-way in `valid_mode`."""

    num_seg: FrameCount
    gap: PositiveFloat = 0.08
    valid_mode: bool = False

    def outline(self, outline: Outline) -> None:
        start_sampling(outline, _MOMENT * self.num_seg)

    def apply(self, draft: Draft) -> None:
        count = draft.stretch.count
        step = max(1, min(round(self.gap * draft.source.fps), (count - 1) // 2))
        offsets = 0.5 if self.valid_mode else draft.rng.random(self.num_seg)
        starts = ((np.arange(self.num_seg) + offsets) * max(count - 2 * step, 1) / self.num_seg).astype(int)
        draft.pick(np.minimum(starts[:, None] + step * np.arange(_MOMENT), count - 1).reshape(1, -1))


@PIPELINES.register()
@dataclass
class MotionSheets(GeometryOp):
    """After a MomentSampler: `scenes` whole frames, then a sheet for each of `moments` moments, all `size` square.

    If the sampler gave more moments than that, those in which nothing moves are passed over first.
    """

    moments: FrameCount
    scenes: Annotated[int, Field(ge=0, le=MOST_FRAMES)] = 0
    size: Annotated[Side, Field(ge=16, multiple_of=2)] = 224

    def outline(self, outline: Outline) -> None:
        if outline.frames % _MOMENT or outline.frames < _MOMENT * self.moments or outline.floats:
            raise ValueError(
                f"it needs a MomentSampler with num_seg of at least {self.moments}, and comes before Image2Array."
            )
        outline.scale_to(self.size, _WORKING_SIDE, (self.size, self.size))
        outline.frames = self.scenes + self.moments

    def apply(self, draft: Draft) -> None:
        if draft.shape is not None:
            raise ConfigError("--multigrid cannot thin out the frames of a moment. Train without it.")
        if (factor := _WORKING_SIDE / min(draft.size)) < 1:
            draft.resize(round(draft.size[0] * factor), round(draft.size[1] * factor), Filter())
        views = draft.pixels()
        draft.adopt(np.stack([self._pictures(frames.reshape(-1, _MOMENT, *frames.shape[1:])) for frames in views]))

    def _pictures(self, moments: np.ndarray) -> np.ndarray:
        moments = moments[self._lively(moments)]
        scenes = [squared(moments[place, 1], self.size) for place in spread(len(moments), self.scenes)]
        sheets = [motion_sheet(moments[place], self.size) for place in spread(len(moments), self.moments)]
        return np.stack([*scenes, *sheets])

    def _lively(self, moments: np.ndarray) -> np.ndarray:
        activities = np.array([activity(moment) for moment in moments])
        return np.flatnonzero(activities >= _IDLE_SHARE * np.percentile(activities, 90, method="lower"))
