"""The pipeline op that turns a sample into its descriptors."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar, cast

import cv2
import numpy as np
from pydantic import Field

from toolkit.fitting.descriptors.base import Descriptor, NetworkDescriptor, build_descriptors
from toolkit.fitting.descriptors.footage import MOST_MOMENTS, Footage, frame_numbers
from toolkit.fitting.descriptors.of_poses import PoseDescriptor
from toolkit.fitting.descriptors.poses import Poses
from toolkit.fitting.jitter import jittered_footage, jittered_poses
from toolkit.loader.media.choices import say_once
from toolkit.loader.media.record import as_kind
from toolkit.loader.media.skeleton import SkeletonSource
from toolkit.loader.media.source import FrameSource
from toolkit.loader.pipeline.draft import Draft
from toolkit.loader.pipeline.inputs import Arrays
from toolkit.loader.pipeline.op import Op, Outline
from toolkit.registry import PIPELINES

_VIDEO_SIDE, _STILL_SIDE, _SMALLEST_SIDE = 288, 448, 4
_LONGEST_SIDES = 4  # The long side is held to this many short ones, which bounds the work on a panorama.


@PIPELINES.register()
@dataclass
class Describe(Op):
    """Gives an array for each of the `descriptors`. With `still`, a sample is one picture."""

    descriptors: Annotated[list[dict[str, Any]], Field(min_length=1, max_length=100)]
    still: bool = False
    stands_alone: ClassVar[bool] = True

    def __post_init__(self) -> None:
        self._built = build_descriptors(self.descriptors, "descriptors")
        if any(each.base is not each for each in self._built):
            raise ValueError("OverTime is for the op DescribeMoments.")

    def outline(self, outline: Outline) -> None:
        outline.frames = 1 if self.still else 2 * MOST_MOMENTS
        outline.arrays = Arrays({str(each): each.shape for each in self._built})
        outline.gflops = sum(each.gflops for each in self._built if isinstance(each, NetworkDescriptor))
        outline.example = first.example if isinstance(first := self._built[0], PoseDescriptor) else None

    def apply(self, draft: Draft) -> None:
        seen = read_sample(draft.source, self._built, self.still)
        draft.arrays = {str(each): each.measure(seen)[None] for each in self._built}

    def describe(self) -> str:
        return f"{self.name}({', '.join(map(str, self._built))})"


def read_sample(source: FrameSource, descriptors: Sequence[Descriptor], still: bool, copy: int = 0) -> Footage | Poses:
    """What the descriptors are given. `copy` numbers a jittered copy of it, or is 0 for itself."""
    if isinstance(first := descriptors[0], PoseDescriptor):
        poses = first.read(cast(SkeletonSource, as_kind(source, SkeletonSource)))
        return jittered_poses(poses, copy) if copy else poses
    footage = read_footage(as_kind(source, None), still)
    return jittered_footage(footage, copy) if copy else footage


def footage_size(size: tuple[int, int], still: bool) -> tuple[float, tuple[int, int]]:
    """By how much frames of this size are shrunk, and to what."""
    side = _STILL_SIDE if still else _VIDEO_SIDE
    shrink = max(min(size) / side, max(size) / (_LONGEST_SIDES * side), 1.0)
    width, height = (max(round(length / shrink), _SMALLEST_SIDE) for length in size)
    return shrink, (width, height)


def read_footage(source: FrameSource, still: bool) -> Footage:
    numbers = np.array([len(source) // 2]) if still else frame_numbers(len(source), source.fps)
    if still and len(source) > 1:
        say_once(source.path, "it has several frames or pages, and the model takes one, so the middle one is used")
    shrink, size = footage_size(source.size, still)
    frames = [cv2.resize(frame, size, interpolation=cv2.INTER_AREA) for frame in source.read(numbers.tolist(), shrink)]
    return Footage(np.stack(frames), source.times[numbers])
