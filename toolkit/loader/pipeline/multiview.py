"""Crops that turn each view into several, for testing."""

import math
from abc import abstractmethod
from dataclasses import dataclass
from typing import Literal

from pydantic import PositiveInt

from toolkit.loader.pipeline.draft import Draft
from toolkit.loader.pipeline.geometry import random_window
from toolkit.loader.pipeline.op import GeometryOp, Outline, Side, Size, width_and_height
from toolkit.loader.pipeline.view import Window
from toolkit.registry import PIPELINES

_Places = list[tuple[int, int]]


class _FixedCrops(GeometryOp):
    """Crops of one size, at places that follow from the room around them."""

    @abstractmethod
    def _size(self) -> tuple[int, int]: ...

    @abstractmethod
    def _places(self, across: int, down: int) -> _Places: ...

    def _with_mirrors(self) -> bool:
        return False

    def outline(self, outline: Outline) -> None:
        outline.cut_to(*self._size())

    def apply(self, draft: Draft) -> None:
        size = self._size()
        draft.fan_out([Window(*place, *size) for place in self._places(*draft.room_for(*size))], self._with_mirrors())


@PIPELINES.register()
@dataclass
class TenCrop(_FixedCrops):
    """The four corners and the centre, each followed by its mirror image."""

    target_size: Size

    def _size(self) -> tuple[int, int]:
        return width_and_height(self.target_size)

    def _places(self, across: int, down: int) -> _Places:
        return [(across // 4 * x, down // 4 * y) for x, y in ((0, 0), (4, 0), (0, 4), (4, 4), (2, 2))]

    def _with_mirrors(self) -> bool:
        return True


@PIPELINES.register()
@dataclass
class GroupFullResSample(_FixedCrops):
    """Left, right and centre; with `flip`, each is followed by its mirror image."""

    crop_size: Size
    flip: bool = False

    def _size(self) -> tuple[int, int]:
        return width_and_height(self.crop_size)

    def _places(self, across: int, down: int) -> _Places:
        return [(across // 4 * x, down // 4 * 2) for x in (0, 4, 2)]

    def _with_mirrors(self) -> bool:
        return self.flip


@PIPELINES.register()
@dataclass
class UniformCrop(_FixedCrops):
    """The start, the end and the middle of the long side."""

    target_size: Size
    backend: Literal["pillow", "cv2"] = "cv2"

    def _size(self) -> tuple[int, int]:
        return width_and_height(self.target_size)

    def _places(self, across: int, down: int) -> _Places:
        x, y = across // 2, down // 2
        return [(x * step, y) if across >= down else (x, y * step) for step in (0, 2, 1)]


@PIPELINES.register()
@dataclass
class MultiCenterCrop(_FixedCrops):
    """Centre, left and right."""

    target_size: Size

    def _size(self) -> tuple[int, int]:
        return width_and_height(self.target_size)

    def _places(self, across: int, down: int) -> _Places:
        return [(left, down // 2) for left in (across // 2, 0, across)]


@PIPELINES.register()
@dataclass
class MultiCrop(GeometryOp):
    """SlowFast's crop: a random square, or in `test_mode` the dataset's `num_spatial_crops` along the long side."""

    target_size: Side
    default_crop_size: PositiveInt = 224
    short_cycle_factors: tuple[float, ...] = (0.5, 0.7071)
    test_mode: bool = False

    def outline(self, outline: Outline) -> None:
        outline.cut_to(self.target_size, self.target_size)

    def apply(self, draft: Draft) -> None:
        side = self.target_size
        if not self.test_mode:
            draft.crop(random_window(draft, side, side))
            return
        across, down = draft.room_for(side, side)
        if down > across:
            places = [(math.ceil(across / 2), top) for top in _steps(down, draft.spatial_views)]
        else:
            places = [(left, math.ceil(down / 2)) for left in _steps(across, draft.spatial_views)]
        draft.fan_out(Window(*place, side, side) for place in places)


def _steps(room: int, count: int) -> list[int]:
    if count == 1:
        return [math.ceil(room / 2)]
    return [min(step * math.ceil(room / (count - 1)), room) for step in range(count)]
