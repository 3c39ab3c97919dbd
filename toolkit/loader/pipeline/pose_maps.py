"""The end of PoseC3D's pipeline: joints and limbs as heat maps, `[clips, channels, frames, height, width]`."""

from dataclasses import dataclass
from typing import Annotated, Literal, cast

import numpy as np
from pydantic import Field, NonNegativeInt

from toolkit.loader.media.skeleton import MOST_JOINTS, SkeletonSource
from toolkit.loader.pipeline.draft import Draft, Poses
from toolkit.loader.pipeline.inputs import WholeArray
from toolkit.loader.pipeline.op import Outline
from toolkit.loader.pipeline.poses import Flip_V2, PoseOp
from toolkit.registry import PIPELINES

HEAT_MAPS = "heat map"
_FAINTEST = 1e-4
_REACH = 3  # A blob ends this many sigmas from its joint.
_MOST_VALUES = 2**28
_COCO_LIMBS = (
    *((0, 1), (0, 2), (1, 3), (2, 4), (0, 5), (5, 7), (7, 9), (0, 6), (6, 8), (8, 10)),
    *((5, 11), (11, 13), (13, 15), (6, 12), (12, 14), (14, 16), (11, 12)),
)


@PIPELINES.register()
@dataclass
class GeneratePoseTarget(PoseOp):
    """A map for each of the `joints`, then for each limb in `skeletons`. `double` adds each clip's mirror image."""

    sigma: Annotated[float, Field(gt=0, le=100)] = 0.6
    use_score: bool = True
    with_kp: bool = True
    with_limb: bool = False
    skeletons: tuple[tuple[NonNegativeInt, NonNegativeInt], ...] = _COCO_LIMBS
    double: bool = False
    left_kp: tuple[NonNegativeInt, ...] = (1, 3, 5, 7, 9, 11, 13, 15)
    right_kp: tuple[NonNegativeInt, ...] = (2, 4, 6, 8, 10, 12, 14, 16)
    joints: Annotated[int, Field(gt=0, le=MOST_JOINTS)] = 17

    def __post_init__(self) -> None:
        self._limbs = self.skeletons if self.with_limb else ()
        self._channels = self.joints * self.with_kp + len(self._limbs)
        if not self._channels or max(map(max, self._limbs), default=0) >= self.joints:
            raise ValueError(f"it needs with_kp, or with_limb and skeletons that join two of the {self.joints} joints.")

    def outline(self, outline: Outline) -> None:
        super().outline(outline)
        if outline.size is None:
            raise ValueError("the maps need one size. Put CenterCrop_V2, or Resize without keep_ratio, before it.")
        shape = self._channels, outline.frames, outline.size[1], outline.size[0]
        if np.prod(shape) > _MOST_VALUES:
            raise ValueError(f"maps of {list(shape)} are over the limit of {_MOST_VALUES:,} values a clip.")
        outline.arrays = WholeArray(HEAT_MAPS, shape)
        outline.example = lambda seed: SkeletonSource.example(seed, self.joints, 2)

    def edit(self, poses: Poses, draft: Draft) -> None:
        cast(SkeletonSource, draft.source).require_joints(self.joints)
        maps = self._maps(poses)
        if self.double:
            Flip_V2(1, left_kp=self.left_kp, right_kp=self.right_kp).edit(poses, draft)
            maps = np.concatenate([maps, self._maps(poses)])
        draft.arrays[HEAT_MAPS] = maps

    def _maps(self, poses: Poses) -> np.ndarray:
        _, clips, frames, _ = poses.scores.shape
        maps = np.zeros((clips, self._channels, frames, poses.height, poses.width), np.float32)
        scores = np.where(poses.scores < _FAINTEST, 0, poses.scores) if self.use_score else np.ones_like(poses.scores)
        # A joint is a limb from itself to itself.
        ends = [*((joint, joint) for joint in range(self.joints * self.with_kp)), *self._limbs]
        for points, own_scores in zip(poses.points, scores, strict=True):
            for channel, (first, last) in enumerate(ends):
                start, line = points[:, :, first], points[:, :, last] - points[:, :, first]
                peaks = np.minimum(own_scores[..., first], own_scores[..., last])
                short = (line**2).sum(axis=-1) < 1  # Such a limb is drawn as its first joint.
                line[short], peaks[short] = 0, (own_scores[..., first] * (peaks > 0))[short]
                self._paint(maps[:, channel], start, line, peaks)
        return maps

    def _paint(self, maps: np.ndarray, start: np.ndarray, line: np.ndarray, peaks: np.ndarray) -> None:
        """Raise each frame of `maps` to a Gaussian of the distance from its line, within the box around that."""
        size = maps.shape[3], maps.shape[2]
        low = np.trunc(np.minimum(start, start + line) - _REACH * self.sigma).clip(0, size).astype(int)
        high = (np.trunc(np.maximum(start, start + line) + _REACH * self.sigma) + 1).clip(0, size).astype(int)
        width, height = (high - low).max(axis=(0, 1))
        offsets = np.stack(np.meshgrid(np.arange(width), np.arange(height)), axis=-1).reshape(-1, 2)
        clip, frame, offset = np.nonzero((low[:, :, None] + offsets < high[:, :, None]).all(axis=-1))
        pixels, line = low[clip, frame] + offsets[offset], line[clip, frame]
        away = pixels - start[clip, frame]
        along = ((away * line).sum(axis=1) / np.maximum((line**2).sum(axis=1), 1)).clip(0, 1)
        heat = peaks[clip, frame] * np.exp(-((away - along[:, None] * line) ** 2).sum(axis=1) / (2 * self.sigma**2))
        places = clip, frame, pixels[:, 1], pixels[:, 0]
        maps[places] = np.maximum(maps[places], heat)


@PIPELINES.register()
@dataclass
class FormatShape(PoseOp):
    """The maps are in this order already."""

    input_format: Literal["NCTHW"]
    collapse: bool = False

    def edit(self, poses: Poses, draft: Draft) -> None:
        pass


@PIPELINES.register()
@dataclass
class Collect(PoseOp):
    """An item is always the maps and the label."""

    keys: tuple[Literal["imgs"], Literal["label"]]
    meta_keys: tuple[()] = ()

    def edit(self, poses: Poses, draft: Draft) -> None:
        pass
