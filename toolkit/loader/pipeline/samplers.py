"""Samplers choose frame numbers, and never touch a pixel."""

from dataclasses import dataclass

import numpy as np
from pydantic import PositiveFloat, PositiveInt

from toolkit.loader.pipeline.draft import Draft, Stretch
from toolkit.loader.pipeline.op import MOST_FRAMES, FrameCount, Op, Outline
from toolkit.registry import PIPELINES

_DENSE_SPAN = 64
_DENSE_TEST_CLIPS = 10


def spread(count: int, frames: int) -> np.ndarray:
    """`frames` frame numbers, evenly over `count` frames and in order: the clip of a video that is too short."""
    return (2 * np.arange(frames) + 1) * count // (2 * frames)


def start_sampling(outline: Outline, frames: int) -> None:
    if outline.sampled:
        raise ValueError("the frames are chosen by now. Keep one sampler, before the ops that use its frames.")
    outline.sampled, outline.frames = True, frames


@PIPELINES.register()
@dataclass
class Sampler(Op):
    """`seg_len` frames from each of `num_seg` segments: at random, or from their middles in `valid_mode`.

    Of `frame_interval`, `linspace_sample`, `select_left` and `dense_sample`, the first that is set decides.
    """

    num_seg: FrameCount
    seg_len: FrameCount = 1
    frame_interval: PositiveInt | None = None
    valid_mode: bool = False
    select_left: bool = False
    dense_sample: bool = False
    linspace_sample: bool = False
    use_pil: bool = True

    def __post_init__(self) -> None:
        if self.num_seg * self.seg_len > MOST_FRAMES:
            raise ValueError(f"num_seg x seg_len is {self.num_seg * self.seg_len} frames; the limit is {MOST_FRAMES}.")

    @property
    def frames(self) -> int:
        """The length of one view."""
        if self.frame_interval is not None:
            return self.seg_len if self.valid_mode and self.seg_len > 1 else self.num_seg * self.seg_len
        if self.linspace_sample or self.select_left or self.dense_sample:
            return self.num_seg
        return self.num_seg * self.seg_len

    def outline(self, outline: Outline) -> None:
        start_sampling(outline, self.frames)
        if outline.backend == "pyav":
            outline.container = "array"
        elif not self.use_pil:
            outline.container = "arrays"

    def apply(self, draft: Draft) -> None:
        draft.pick(self._indices(draft.stretch, draft.rng).reshape(-1, self.frames))

    def _indices(self, stretch: Stretch, rng: np.random.Generator) -> np.ndarray:
        if self.frame_interval is not None:
            return self._strided(stretch.count, self.frame_interval, rng)
        if self.linspace_sample:
            return self._end_to_end(stretch)
        if self.dense_sample and not self.select_left:
            return self._dense(stretch.count, rng)
        if stretch.count <= self.frames:
            return spread(stretch.count, self.frames)
        if self.select_left and self.valid_mode:
            segment = stretch.count / self.num_seg
            return (segment / 2 + segment * np.arange(self.num_seg)).astype(int)
        return self._segments(stretch.count, rng)

    def _segments(self, count: int, rng: np.random.Generator) -> np.ndarray:
        segment, run = count // self.num_seg, self.frames // self.num_seg
        offsets = (segment - 1) // 2 if self.valid_mode else rng.integers(segment - run + 1, size=self.num_seg)
        starts = np.arange(self.num_seg) * segment + offsets
        return np.minimum(starts[:, None] + np.arange(run), count - 1)

    def _end_to_end(self, stretch: Stretch) -> np.ndarray:
        if stretch.count < self.num_seg and not stretch.overruns:
            return spread(stretch.count, self.num_seg)
        places = np.linspace(0, (stretch.length or stretch.count) - 1, self.num_seg)
        return np.minimum(places.astype(int), stretch.count - 1)

    def _dense(self, count: int, rng: np.random.Generator) -> np.ndarray:
        room = count - max(_DENSE_SPAN, self.num_seg)
        if room < 0:
            return np.tile(spread(count, self.num_seg), _DENSE_TEST_CLIPS if self.valid_mode else 1)
        if self.valid_mode:
            starts = np.linspace(0, room, _DENSE_TEST_CLIPS).astype(int)
        else:
            starts = rng.integers(room + 1, size=1)
        return starts[:, None] + np.arange(self.num_seg) * max(_DENSE_SPAN // self.num_seg, 1)

    def _strided(self, count: int, interval: int, rng: np.random.Generator) -> np.ndarray:
        places = count - self.seg_len * interval + 1
        if places < 1:
            clip = spread(count, self.frames)
            return np.tile(clip, self.num_seg * self.seg_len // self.frames)
        segments = np.arange(self.num_seg)
        if self.valid_mode:
            step = places / self.num_seg
            starts = (segments * step + step / 2).astype(int)
        elif places < self.num_seg:
            starts = spread(places, self.num_seg)
        else:
            step = places // self.num_seg
            starts = segments * step + rng.integers(step, size=self.num_seg)
        return starts[:, None] + np.arange(self.seg_len) * interval


@PIPELINES.register()
@dataclass
class EvenSampler(Op):
    """As transformers samples: the first frame of each of `num_frames` equal parts, or with `random` a later one."""

    num_frames: FrameCount
    random: bool = False

    def outline(self, outline: Outline) -> None:
        start_sampling(outline, self.num_frames)

    def apply(self, draft: Draft) -> None:
        count = draft.stretch.count
        offset = draft.between(0, count - 1) if self.random else 0
        draft.pick((np.arange(self.num_frames)[None] * count + offset) // self.num_frames)


@PIPELINES.register()
@dataclass
class DecodeSampler(Op):
    """SlowFast's clip: `num_frames` frames, `sampling_rate` apart at `target_fps`.

    In `test_mode` it makes the dataset's `num_ensemble_views` clips, evenly spaced, in place of a random one.
    """

    num_frames: FrameCount
    sampling_rate: PositiveInt
    default_sampling_rate: PositiveInt = 2
    target_fps: PositiveFloat = 30
    test_mode: bool = False

    def outline(self, outline: Outline) -> None:
        start_sampling(outline, self.num_frames)

    def apply(self, draft: Draft) -> None:
        count = draft.stretch.count
        clips = draft.temporal_views if self.test_mode else 1
        length = max(self.num_frames * self.sampling_rate * draft.source.fps / self.target_fps, 1)
        room = count - length
        if room < 0:
            draft.pick(np.tile(spread(count, self.num_frames), (clips, 1)))
            return
        starts = room * np.arange(clips) / clips if self.test_mode else draft.rng.uniform(0, room, 1)
        draft.pick(np.linspace(starts, starts + length - 1, self.num_frames, axis=1).astype(int))
