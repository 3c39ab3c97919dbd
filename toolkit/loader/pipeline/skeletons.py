"""Ops for graph networks, under PaddleVideo's names. They edit an array `[coordinates, frames, joints, people]`."""

import logging
from abc import abstractmethod
from dataclasses import dataclass
from functools import cache
from typing import Annotated, ClassVar, Literal, cast

import cv2
import numpy as np
from pydantic import Field, NonNegativeFloat, PositiveInt

from toolkit.config.skeletons import NTU
from toolkit.errors import DataError
from toolkit.loader.media.choices import say_once
from toolkit.loader.media.skeleton import MOST_COORDINATES, MOST_JOINTS, MOST_PEOPLE, SkeletonSource
from toolkit.loader.pipeline.draft import Draft
from toolkit.loader.pipeline.inputs import WholeArray
from toolkit.loader.pipeline.op import MOST_FRAMES, FrameCount, Op, Outline, Share, require_ascending
from toolkit.registry import PIPELINES

log = logging.getLogger(__name__)

SKELETON = "skeleton"
_NTU_FRAMES = 300
_HIP = 8  # In OpenPose's order.
_SHORTEST_RANDOM_CROP = 64


@PIPELINES.register()
@dataclass
class SkeletonDecoder(Op):
    """Checks a sequence against the model, and pads it with zeros to `frames` and `people`.

    A config of a built-in graph network gets this step by itself, with what MODEL says of the other arguments.
    """

    joints: Annotated[int, Field(gt=0, le=MOST_JOINTS)] | None = None
    channels: Annotated[int, Field(gt=0, le=MOST_COORDINATES)] | None = None
    people: Annotated[int, Field(gt=0, le=MOST_PEOPLE)] | None = None
    frames: FrameCount | None = None
    works_on: ClassVar[str] = "skeletons"

    def outline(self, outline: Outline) -> None:
        outline.frames = self.frames or _NTU_FRAMES
        outline.arrays = WholeArray(SKELETON, (self.channels, self.frames, self.joints, self.people))
        outline.example = self._example
        self._outline = outline

    def apply(self, draft: Draft) -> None:
        source = cast(SkeletonSource, draft.source)
        if source.coordinates_first is None:  # Of the two readings, it is NTU's that these networks are made for.
            source = SkeletonSource(source.padded, source.path, coordinates_first=True)
        source.require_complete()
        source.require_joints(self.joints or source.joints.shape[2])
        data = (source.joints if self.frames else source.padded).swapaxes(0, 3)
        _, frames, _, people = data.shape
        keeps_length = cast(WholeArray, self._outline.arrays).view_shape[1] is None
        most_frames = self.frames or (MOST_FRAMES if keeps_length else frames)
        for what, own, most in (("frames", frames, most_frames), ("people", people, self.people or people)):
            if own > most:
                raise DataError(f"{source.path}: the sequence has {own} {what}, and the model takes at most {most}.")
        if keeps_length and not source.coordinates_first and len(source) == frames:
            say_once(
                source.path,
                "it is not padded. If the model was trained on sequences padded with zeros, such as NTU's, pad it "
                "alike with -o PIPELINE.test.decode.frames=300 -o PIPELINE.test.decode.people=2",
            )
        padding = (0, 0), (0, (self.frames or frames) - frames), (0, 0), (0, (self.people or people) - people)
        draft.arrays[SKELETON] = np.pad(data, padding)[None]

    def _example(self, seed: int) -> SkeletonSource:
        people = self.people or (2 if seed else 1)
        joints = SkeletonSource.example(seed, self.joints or len(NTU.parents), self.channels or 3, people).joints
        return SkeletonSource(joints[:, : self.frames].swapaxes(0, 3), "<example>", coordinates_first=True)


class SkeletonOp(Op):
    works_on: ClassVar[str] = "skeletons"

    def outline(self, outline: Outline) -> None:
        self._decoder = None if outline.example else SkeletonDecoder()
        if self._decoder:
            self._decoder.outline(outline)

    def apply(self, draft: Draft) -> None:
        if self._decoder:
            self._decoder.apply(draft)
        draft.arrays[SKELETON] = self.edit(draft.arrays[SKELETON][0], draft)[None]

    @abstractmethod
    def edit(self, data: np.ndarray, draft: Draft) -> np.ndarray: ...


@dataclass
class _ToWindow(SkeletonOp):
    window_size: FrameCount

    def outline(self, outline: Outline) -> None:
        super().outline(outline)
        channels, _, *rest = cast(WholeArray, outline.arrays).view_shape
        outline.frames, outline.arrays = self.window_size, WholeArray(SKELETON, (channels, self.window_size, *rest))


@PIPELINES.register()
@dataclass
class Iden(SkeletonOp):
    """Leaves the sequence as it is."""

    label_expand: bool = True

    def edit(self, data: np.ndarray, draft: Draft) -> np.ndarray:
        return data


@PIPELINES.register()
@dataclass
class AutoPadding(_ToWindow):
    """Pads or thins a sequence to `window_size`. It ends at the last frame whose values have a positive sum."""

    random_pad: bool = False

    def edit(self, data: np.ndarray, draft: Draft) -> np.ndarray:
        positive = np.flatnonzero(data.sum(axis=(0, 2, 3)) > 0)
        length = positive[-1] + 1 if len(positive) else data.shape[1]
        if (room := self.window_size - length) >= 0:
            before = draft.between(0, room) if self.random_pad else 0
            return np.pad(data[:, :length], ((0, 0), (before, room - before), (0, 0), (0, 0)))
        if self.random_pad:
            return data[:, draft.rng.choice(length, self.window_size, replace=False)]
        # The last pick is the frame after the end, on which released weights were trained.
        return data[:, np.minimum(np.linspace(0, length, self.window_size).astype(int), data.shape[1] - 1)]


@PIPELINES.register()
@dataclass
class SkeletonNorm(SkeletonOp):
    """Measures from joint 8, and keeps the first `axis` coordinates, which drops OpenPose's confidence."""

    axis: PositiveInt = 2
    squeeze: Literal[False] = False

    def edit(self, data: np.ndarray, draft: Draft) -> np.ndarray:
        if data.shape[2] <= _HIP:
            raise DataError(f"it measures from joint {_HIP}, and the sequence has only {data.shape[2]} joints.")
        return (data - data[:, :, _HIP, None])[: self.axis]


@PIPELINES.register()
@dataclass
class SketeonCropSample(_ToWindow):
    """Stretches a share of the sequence to `window_size`: the middle `p_interval`, or between two shares at random."""

    crop_model: Literal["center"] = "center"
    p_interval: Annotated[tuple[Share, ...], Field(min_length=1, max_length=2)] = (1.0,)

    def __post_init__(self) -> None:
        require_ascending("p_interval", (self.p_interval[0], self.p_interval[-1]))

    def edit(self, data: np.ndarray, draft: Draft) -> np.ndarray:
        # Frames that were lost on the way shorten the sequence from its end.
        length = int(np.count_nonzero(data.sum(axis=0).sum(axis=(1, 2)))) or data.shape[1]
        if len(self.p_interval) == 1:
            start = int((1 - self.p_interval[0]) * length / 2)
            kept = length - 2 * start
        else:
            least, most = self.p_interval
            kept = min(max(int(length * draft.rng.uniform(least, most)), _SHORTEST_RANDOM_CROP), length)
            start = draft.between(0, length - kept)
        places = start + np.clip((np.arange(self.window_size) + 0.5) * kept / self.window_size - 0.5, 0, kept - 1)
        earlier, share = places.astype(int), places[:, None, None] % 1
        return np.asarray(data[:, earlier] * (1 - share) + data[:, np.ceil(places).astype(int)] * share)


@PIPELINES.register()
@dataclass
class RandomRotation(SkeletonOp):
    """If `argument` is true, turns the whole sequence by up to `theta` radians about each of three axes."""

    argument: bool
    theta: NonNegativeFloat = 0.3

    def edit(self, data: np.ndarray, draft: Draft) -> np.ndarray:
        if self.argument and len(data) != 3:
            raise DataError(f"it turns joints in 3D, and the sequence has {len(data)} coordinates.")
        for turn in np.diag(draft.rng.uniform(-self.theta, self.theta, 3)) if self.argument else ():
            data = np.tensordot(cv2.Rodrigues(turn)[0], data, 1)
        return data


@PIPELINES.register()
@dataclass
class SketeonModalityTransform(SkeletonOp):
    """Unless `joint` is true: each `bone` in place of its joint, and its `motion` to the next frame."""

    bone: bool | str
    motion: bool | str
    joint: bool | str = True
    graph: Literal["ntu_rgb_d"] = "ntu_rgb_d"

    def __post_init__(self) -> None:
        for key, value in (("joint", self.joint), ("bone", self.bone), ("motion", self.motion)):
            if value and isinstance(value, str):
                _warn_of_text(key, value)

    def edit(self, data: np.ndarray, draft: Draft) -> np.ndarray:
        if self.bone and not self.joint:
            cast(SkeletonSource, draft.source).require_joints(len(NTU.parents))
            data = data - data[:, :, NTU.parents]
        return np.diff(data, axis=1, append=data[:, -1:]) if self.motion and not self.joint else data


@cache
def _warn_of_text(key: str, value: str) -> None:
    effect = ", so the model gets joints, and neither bones nor motion" if key == "joint" else ""
    log.warning(
        "SketeonModalityTransform has `%s: %.20s`. That is text, which counts as true, as in PaddleVideo%s. "
        "Keep it for weights that were trained so; otherwise write False.",
        *(key, value, effect),
    )
