"""PoseC3D's ops that choose frames and move joints, under PaddleVideo's names. A coordinate of 0 means "not found"."""

import ast
import math
from abc import abstractmethod
from contextlib import suppress
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar, Literal, cast

import numpy as np
from pydantic import BeforeValidator, Field, NonNegativeFloat, NonNegativeInt, PositiveFloat

from toolkit.errors import DataError
from toolkit.loader.media.skeleton import SkeletonSource
from toolkit.loader.pipeline.draft import Draft, Poses
from toolkit.loader.pipeline.op import FrameCount, Op, Outline, Probability, Share, Side, Size, width_and_height
from toolkit.loader.pipeline.samplers import start_sampling
from toolkit.registry import PIPELINES

_CROP_ATTEMPTS = 10


def _literal(value: Any) -> Any:
    """These configs write pairs as Python does, which YAML reads as text."""
    with suppress(ValueError, SyntaxError, TypeError):
        return ast.literal_eval(value[:100]) if isinstance(value, str) else value
    return value


class PoseOp(Op):
    works_on: ClassVar[str] = "poses"

    def outline(self, outline: Outline) -> None:
        if not outline.sampled:
            raise ValueError("it needs UniformSampleFrames before it.")

    def apply(self, draft: Draft) -> None:
        self.edit(cast(Poses, draft.poses), draft)

    @abstractmethod
    def edit(self, poses: Poses, draft: Draft) -> None: ...


@PIPELINES.register()
@dataclass
class UniformSampleFrames(Op):
    """`num_clips` clips, each with a random frame from `clip_len` equal parts. `test_mode` draws from `seed` alone."""

    clip_len: FrameCount
    num_clips: Annotated[int, Field(gt=0, le=100)] = 1
    test_mode: bool = False
    seed: Annotated[int, Field(ge=0, lt=2**32)] = 255
    works_on: ClassVar[str] = "poses"

    def outline(self, outline: Outline) -> None:
        start_sampling(outline, self.clip_len)
        outline.example = lambda seed: SkeletonSource.example(seed, 1, 2)  # GeneratePoseTarget knows the joints.

    def apply(self, draft: Draft) -> None:
        source = cast(SkeletonSource, draft.source)
        source.require_complete()
        joints, scores = source.padded, source.scores
        if joints.shape[3] not in ((2, 3) if scores is None else (2,)):
            raise DataError(f"a joint is x, y and perhaps a score, and these have {joints.shape[3]} coordinates.")
        if scores is None:
            scores = joints[..., 2] if joints.shape[3] == 3 else np.asarray(joints.any(axis=3))
        points = joints[..., :2]
        width, height = source.canvas or (max(math.ceil(side), 1) for side in points.max(axis=(0, 1, 2)))
        random = np.random.RandomState(self.seed if self.test_mode else draft.between(0, 2**32 - 1))
        frames = np.stack([self._clip(number, joints.shape[1], random) for number in range(self.num_clips)])
        draft.poses = Poses(points[:, frames].astype(np.float32), scores[:, frames].astype(np.float32), width, height)

    def _clip(self, number: int, count: int, random: np.random.RandomState) -> np.ndarray:
        """The draws, and their order, are those that released weights were tested with."""
        steps = np.arange(self.clip_len)
        if count < self.clip_len:
            evenly = number if count < self.num_clips else number * count // self.num_clips
            return (steps + (evenly if self.test_mode else random.randint(count))) % count
        if count < 2 * self.clip_len:
            skips = np.sort(random.choice(self.clip_len + 1, count - self.clip_len, replace=False))
            return steps + np.searchsorted(skips, steps, side="right")
        bounds = np.arange(self.clip_len + 1) * count // self.clip_len
        return np.asarray(bounds[:-1] + random.randint(np.diff(bounds)))


@PIPELINES.register()
@dataclass
class PoseDecode(PoseOp):
    """The sampler has read the joints already."""

    def edit(self, poses: Poses, draft: Draft) -> None:
        pass


@PIPELINES.register()
@dataclass
class PoseCompact(PoseOp):
    """Crops to the box around all joints plus `padding`, unless a side of that box is under `threshold` pixels."""

    padding: NonNegativeFloat = 0.25
    threshold: NonNegativeFloat = 10
    hw_ratio: PositiveFloat | tuple[PositiveFloat, PositiveFloat] | None = None
    allow_imgpad: bool = True

    def edit(self, poses: Poses, draft: Draft) -> None:
        found = poses.points != 0
        low = poses.points.min(axis=(0, 1, 2, 3), where=found, initial=np.inf).astype(float)
        high = poses.points.max(axis=(0, 1, 2, 3), where=found, initial=-np.inf).astype(float)
        if (high - low).min() < self.threshold:
            return
        across, down = (high - low) / 2 * (1 + self.padding)
        if self.hw_ratio:
            flattest, tallest = np.broadcast_to(self.hw_ratio, 2)
            down = max(flattest * across, down)
            across = max(down / tallest, across)
        box = (low + high) / 2 + np.outer([-1, 1], [across, down])
        start, end = np.trunc(box if self.allow_imgpad else box.clip(0, [poses.width, poses.height]))
        poses.points = np.where(found, poses.points - start.astype(np.float32), np.float32(0))
        poses.width, poses.height = (max(int(side), 1) for side in end - start)


@PIPELINES.register()
@dataclass
class Resize(PoseOp):
    """Scales poses to `scale`, a width and a height. With `keep_ratio` they fit within it; -1 frees the long side."""

    scale: Annotated[tuple[Side | Literal[-1], Side | Literal[-1]], BeforeValidator(_literal)]
    keep_ratio: bool = True

    def outline(self, outline: Outline) -> None:
        super().outline(outline)
        if (max if self.keep_ratio else min)(self.scale) < 0:
            raise ValueError(f"scale is {self.scale}. Only one side may be -1, and only with keep_ratio.")
        outline.size = None if self.keep_ratio else self.scale

    def edit(self, poses: Poses, draft: Draft) -> None:
        size, (short, long) = (poses.width, poses.height), sorted(self.scale)
        factor = long / min(size) if short < 0 else min(long / max(size), short / min(size))
        width, height = (max(int(side * factor + 0.5), 1) for side in size) if self.keep_ratio else self.scale
        poses.points = poses.points * np.array([width / poses.width, height / poses.height], np.float32)
        poses.width, poses.height = width, height


@PIPELINES.register()
@dataclass
class RandomResizedCrop_V2(PoseOp):
    """Crops poses to a random share of the area, in a random shape. Resize follows it."""

    area_range: Annotated[tuple[Share, Share], BeforeValidator(_literal)] = (0.08, 1.0)
    aspect_ratio_range: Annotated[tuple[PositiveFloat, PositiveFloat], BeforeValidator(_literal)] = (0.75, 4 / 3)

    def outline(self, outline: Outline) -> None:
        super().outline(outline)
        outline.size = None

    def edit(self, poses: Poses, draft: Draft) -> None:
        for _ in range(_CROP_ATTEMPTS):
            area = draft.rng.uniform(min(self.area_range), max(self.area_range)) * poses.width * poses.height
            ratio = math.exp(draft.rng.uniform(*np.log(sorted(self.aspect_ratio_range))))
            width, height = round((area * ratio) ** 0.5), round((area / ratio) ** 0.5)
            if 0 < width <= poses.width and 0 < height <= poses.height:
                corner = draft.between(0, poses.width - width), draft.between(0, poses.height - height)
                return poses.crop(width, height, corner)
        side = min(poses.width, poses.height)
        return poses.crop(side, side)


@PIPELINES.register()
@dataclass
class CenterCrop_V2(PoseOp):
    """Crops poses to their middle."""

    crop_size: Size

    def outline(self, outline: Outline) -> None:
        super().outline(outline)
        outline.size = width_and_height(self.crop_size)

    def edit(self, poses: Poses, draft: Draft) -> None:
        poses.crop(*width_and_height(self.crop_size))


@PIPELINES.register()
@dataclass
class Flip_V2(PoseOp):
    """Mirrors poses with probability `flip_ratio`, and swaps the joints `left_kp` and `right_kp`."""

    flip_ratio: Probability = 0.5
    direction: Literal["horizontal"] = "horizontal"
    left_kp: tuple[NonNegativeInt, ...] = ()
    right_kp: tuple[NonNegativeInt, ...] = ()

    def __post_init__(self) -> None:
        if len(self.left_kp) != len(self.right_kp):
            raise ValueError("left_kp and right_kp must be of one length.")

    def edit(self, poses: Poses, draft: Draft) -> None:
        swapped, order = [*self.left_kp, *self.right_kp], np.arange(poses.scores.shape[3])
        if max(swapped, default=0) >= len(order):
            raise DataError(f"it swaps joint {max(swapped)}, and the sequence has only {len(order)} joints.")
        if draft.rng.random() < self.flip_ratio:
            order[swapped] = [*self.right_kp, *self.left_kp]
            poses.points, poses.scores = poses.points[:, :, :, order], poses.scores[..., order]
            across = poses.points[..., 0]
            across[across != 0] = poses.width - across[across != 0]
