"""The joints of one or more people over time."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np

from toolkit.errors import DataError
from toolkit.loader.media.body import Body
from toolkit.loader.media.record import Record, numbers
from toolkit.loader.media.stick_figures import StickFigures

MOST_PEOPLE, MOST_JOINTS, MOST_COORDINATES = 64, 1024, 16


class SkeletonSource(Record):
    """`joints` is `[people, frames, joints, coordinates]`, without the frames of zeros that pad its end.

    It may hold NaN, which an op takes for a missing joint or refuses with `require_complete`. A pose annotation also
    gives `scores`, `[people, frames, joints]`, and `canvas`, the width and height of its video.
    """

    kind = "a skeleton sequence"

    def __init__(
        self,
        joints: np.ndarray,
        path: str,
        scores: np.ndarray | None = None,
        canvas: tuple[int, int] | None = None,
        coordinates_first: bool | None = False,
    ) -> None:
        """`coordinates_first` means PaddleVideo's `[coordinates, frames, joints, people]`. None leaves it open."""
        self.path, self.scores, self.canvas, self.coordinates_first = path, scores, canvas, coordinates_first
        if joints.ndim != 4:
            raise DataError(
                f"{path}: the array has the shape {list(joints.shape)}. A skeleton sequence is "
                "[frames, joints, coordinates], or [people, frames, joints, coordinates]."
            )
        joints = joints.swapaxes(0, 3) if coordinates_first else joints
        people, _, count, coordinates = joints.shape
        if people > MOST_PEOPLE or count > MOST_JOINTS or coordinates > MOST_COORDINATES:
            raise DataError(
                f"{path}: it has {people} people of {count} joints with {coordinates} coordinates, and the limits are "
                f"{MOST_PEOPLE}, {MOST_JOINTS} and {MOST_COORDINATES}. Order the axes as [frames, joints, coordinates]."
            )
        self.padded: np.ndarray = np.array(joints, np.float64 if joints.itemsize == 8 else np.float32)
        """`joints` with its padding."""
        sizes = np.abs(self.padded)
        if not (sizes > 0).any():
            raise DataError(f"{path}: the sequence is empty: no frame has a joint that is not 0 or NaN. Remove it.")
        if (sizes > np.finfo(np.float32).max).any():
            raise DataError(f"{path}: the sequence holds an infinite value. Correct or remove it.")
        self.joints = self.padded[:, : np.flatnonzero(self.padded.any(axis=(0, 2, 3)))[-1] + 1]

    @classmethod
    def of(cls, value: Any, path: str) -> "SkeletonSource":
        if isinstance(value, Mapping):
            return cls._of_annotation(value, path)
        array = numbers(value, path, "a skeleton sequence")
        if array.ndim == 3:
            return cls(array[None], path)
        # No joint has a single coordinate. But NTU's two people in 3D have the shape of three people in 2D.
        outer = (array.shape[0], array.shape[-1]) if array.ndim == 4 else (0, 0)
        return cls(array, path, coordinates_first=None if outer == (3, 2) else outer[1] == 1)

    @classmethod
    def _of_annotation(cls, annotation: Mapping[str, Any], path: str) -> "SkeletonSource":
        joints, scores, canvas = numbers(annotation.get("keypoint"), path, "keypoint"), None, None
        if "keypoint_score" in annotation:
            scores = numbers(annotation["keypoint_score"], path, "keypoint_score")
            if scores.shape != joints.shape[:-1]:
                raise DataError(f"{path}: keypoint is {list(joints.shape)}, but keypoint_score {list(scores.shape)}.")
        if "img_shape" in annotation:
            sides = numbers(annotation["img_shape"], path, "img_shape")
            if sides.shape != (2,) or not ((sides >= 1) & (sides < 2**31)).all():
                raise DataError(f"{path}: img_shape must be the video's height and width.")
            canvas = int(sides[1]), int(sides[0])
        frames = annotation.get("total_frames")
        if frames is not None and joints.ndim == 4:
            if not isinstance(frames, int | np.integer) or not 0 <= frames <= joints.shape[1]:
                raise DataError(f"{path}: total_frames must be a count up to the {joints.shape[1]} that keypoint has.")
            joints, scores = joints[:, :frames], None if scores is None else scores[:, :frames]
        return cls(joints, path, scores, canvas)

    @classmethod
    def example(cls, seed: int, joints: int, coordinates: int, people: int = 1) -> "SkeletonSource":
        """Joints that sway. Seed 0 gives another length than the rest."""
        rng, shape = np.random.default_rng(seed), (people, 1, joints, coordinates)
        angles = np.arange(40 if seed else 27)[:, None, None] * rng.uniform(0.1, 0.5, shape)
        return cls(rng.uniform(0.2, 1, shape) + 0.2 * np.sin(angles), "<example>")

    def __len__(self) -> int:
        return self.joints.shape[1]

    def arrays(self) -> list[np.ndarray]:
        return [self.joints]

    def cut(self, frames: range) -> "SkeletonSource":
        part = self.padded[:, frames]
        scores = None if self.scores is None else self.scores[:, frames]
        return SkeletonSource(part, self.path, scores, self.canvas, None if self.coordinates_first is None else False)

    def require_complete(self) -> None:
        for values in (self.joints, self.scores):
            if values is not None and len(places := np.argwhere(~np.isfinite(values))):
                raise DataError(
                    f"{self.path}: joint {places[0][2]} is NaN in frame {places[0][1]}. This model needs a number "
                    "for every joint; write 0 for one that was not found."
                )

    def require_joints(self, count: int) -> None:
        if (own := self.joints.shape[2]) != count:
            raise DataError(f"{self.path}: the sequence has {own} joints, and the model takes {count}.")

    def draw(self, frame: int) -> np.ndarray:
        return self._figures.draw(frame)

    @cached_property
    def _figures(self) -> StickFigures:
        return StickFigures(self.joints, Body([self.joints]), self.size[0])
