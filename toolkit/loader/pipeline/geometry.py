"""Ops that scale, crop or mirror every view alike."""

import math
from dataclasses import dataclass
from typing import Literal

from pydantic import NonNegativeInt, PositiveFloat, PositiveInt

from toolkit.loader.pipeline.draft import Draft
from toolkit.loader.pipeline.op import GeometryOp, Op, Outline, Probability, Share, Side, require_ascending
from toolkit.loader.pipeline.view import Filter, Window
from toolkit.registry import PIPELINES

Backend = Literal["pillow", "cv2"]
ScalingBackend = Literal["pillow", "cv2", "torchvision"]
Interpolation = Literal["bilinear", "bicubic"]

_PLACEMENT_ATTEMPTS = 10
# A MultiScaleCrop side this close to the target is cut at the target's size.
_SNAP_PIXELS = 3
# MultiScaleCrop's places, in quarters of the room that the crop has across and down.
_CORNERS_AND_CENTRE = ((0, 0), (4, 0), (0, 4), (4, 4), (2, 2))
_EDGES_AND_QUARTERS = ((0, 2), (4, 2), (2, 4), (2, 0), (1, 1), (3, 1), (1, 3), (3, 3))


def _filter(backend: str, interpolation: Interpolation) -> Filter:
    return Filter(backend in ("pillow", "torchvision"), interpolation == "bicubic", backend == "torchvision")


def _with_short_side(width: int, height: int, short: int, rounded: bool = False) -> tuple[int, int]:
    if rounded:
        factor = short / min(width, height)
        return int(width * factor + 0.5), int(height * factor + 0.5)
    return width * short // min(width, height), height * short // min(width, height)


def random_window(draft: Draft, width: int, height: int) -> Window:
    across, down = draft.room_for(width, height)
    return Window(draft.between(0, across), draft.between(0, down), width, height)


def random_patch(draft: Draft, areas: tuple[float, float], aspects: tuple[float, float]) -> Window | None:
    """A window with a random share of the area and a random width over height, unless none was found to fit."""
    width, height = draft.size
    for _ in range(_PLACEMENT_ATTEMPTS):
        area = draft.rng.uniform(*areas) * width * height
        aspect = math.exp(draft.rng.uniform(math.log(aspects[0]), math.log(aspects[1])))
        patch_width, patch_height = round(math.sqrt(area * aspect)), round(math.sqrt(area / aspect))
        if 0 < patch_width <= width and 0 < patch_height <= height:
            return random_window(draft, patch_width, patch_height)
    return None


@PIPELINES.register()
@dataclass
class Scale(GeometryOp):
    """Scale the short side to `short_size`. The long side becomes 4/3 of it unless `fixed_ratio` is off."""

    short_size: Side
    fixed_ratio: bool | None = None
    keep_ratio: bool | None = None
    do_round: bool = False
    backend: ScalingBackend = "pillow"
    interpolation: Interpolation = "bilinear"

    def __post_init__(self) -> None:
        if self.fixed_ratio and self.keep_ratio:
            raise ValueError("fixed_ratio stretches to 4:3 and keep_ratio forbids that; set only one of them.")

    @property
    def _stretches(self) -> bool:
        return not self.keep_ratio if self.fixed_ratio is None else self.fixed_ratio

    @property
    def _squares(self) -> bool:
        return self.keep_ratio is False and not self._stretches

    def outline(self, outline: Outline) -> None:
        known = outline.size or ((1, 1) if self._squares else None)
        outline.scale_to(self.short_size, self.short_size, self._scaled(*known) if known else None)
        if not outline.floats:
            outline.container = "arrays" if self.backend == "cv2" and self.keep_ratio is not None else "images"

    def apply(self, draft: Draft) -> None:
        draft.resize(*self._scaled(*draft.size), _filter(self.backend, self.interpolation))

    def _scaled(self, width: int, height: int) -> tuple[int, int]:
        short = self.short_size
        if self._squares:
            return short, short
        if self._stretches and min(width, height) != short:
            return (short, short * 4 // 3) if width <= height else (short * 4 // 3, short)
        return _with_short_side(width, height, short, self.do_round)


@PIPELINES.register()
@dataclass
class ScaleTo(GeometryOp):
    """Stretch to `width` x `height`."""

    width: Side
    height: Side
    backend: ScalingBackend = "pillow"
    interpolation: Interpolation = "bilinear"

    def outline(self, outline: Outline) -> None:
        outline.scale_to(min(self.width, self.height), max(self.width, self.height), (self.width, self.height))

    def apply(self, draft: Draft) -> None:
        draft.resize(self.width, self.height, _filter(self.backend, self.interpolation))


@PIPELINES.register()
@dataclass
class JitterScale(GeometryOp):
    """Scale the short side to a random size from `min_size` to `max_size`, keeping the aspect ratio."""

    min_size: Side
    max_size: Side
    short_cycle_factors: tuple[float, ...] = (0.5, 0.7071)
    default_min_size: PositiveInt = 256

    def __post_init__(self) -> None:
        require_ascending("min_size to max_size", (self.min_size, self.max_size))
        self._filter = Filter(antialiased=True)

    def outline(self, outline: Outline) -> None:
        self._filter = Filter(antialiased=outline.backend != "pyav")
        known = outline.size if self.min_size == self.max_size else None
        outline.scale_to(self.min_size, self.max_size, _with_short_side(*known, self.min_size) if known else None)

    def apply(self, draft: Draft) -> None:
        # Multigrid shrinks the finished clip by `zoom`. The paper lowers only the least size with the crop.
        largest = self.max_size / min(draft.zoom, 1) if self.max_size > self.min_size else self.max_size
        short = round(draft.rng.uniform(self.min_size, largest))
        draft.resize(*_with_short_side(*draft.size, short), self._filter)


@PIPELINES.register()
@dataclass
class RandomCrop(GeometryOp):
    """Cut a square at a random place."""

    target_size: Side

    def outline(self, outline: Outline) -> None:
        outline.cut_to(self.target_size, self.target_size)

    def apply(self, draft: Draft) -> None:
        draft.crop(random_window(draft, self.target_size, self.target_size))


@PIPELINES.register()
@dataclass
class CenterCrop(GeometryOp):
    """Cut the middle square."""

    target_size: Side
    do_round: bool = True
    backend: Backend = "pillow"

    def outline(self, outline: Outline) -> None:
        outline.cut_to(self.target_size, self.target_size)

    def apply(self, draft: Draft) -> None:
        side = self.target_size
        left, top = (round(room / 2) if self.do_round else room // 2 for room in draft.room_for(side, side))
        draft.crop(Window(left, top, side, side))


@PIPELINES.register()
@dataclass
class RandomResizedCrop(GeometryOp):
    """Cut a random share of the area at a random aspect ratio. Given `target_size`, scale it to that square."""

    area_range: tuple[Share, Share] = (0.08, 1.0)
    aspect_ratio_range: tuple[PositiveFloat, PositiveFloat] = (3 / 4, 4 / 3)
    target_size: Side | None = None
    backend: Literal["pillow", "cv2", "pyav"] = "cv2"
    interpolation: Interpolation = "bilinear"

    def __post_init__(self) -> None:
        require_ascending("area_range", self.area_range)
        require_ascending("aspect_ratio_range", self.aspect_ratio_range)

    def outline(self, outline: Outline) -> None:
        narrowest = min(self.aspect_ratio_range[0], 1 / self.aspect_ratio_range[1])
        outline.cut_share(math.sqrt(self.area_range[0] * narrowest))
        if side := self.target_size:
            outline.scale_to(side, side, (side, side))

    def apply(self, draft: Draft) -> None:
        width, height = draft.size
        short = min(width, height)
        middle = Window((width - short) // 2, (height - short) // 2, short, short)
        draft.crop(random_patch(draft, self.area_range, self.aspect_ratio_range) or middle)
        if side := self.target_size:
            draft.resize(side, side, _filter(self.backend, self.interpolation))


@PIPELINES.register()
@dataclass
class MultiScaleCrop(GeometryOp):
    """TSN's crop: each side is one of `scales` times the short side, and the result is scaled to a square."""

    target_size: Side
    scales: tuple[Share, ...] | None = None
    max_distort: NonNegativeInt = 1
    fix_crop: bool = True
    allow_duplication: bool = False
    more_fix_crop: bool = True
    backend: Backend = "pillow"
    interpolation: Interpolation = "bilinear"

    def __post_init__(self) -> None:
        scales = self.scales or (1, 0.875, 0.75, 0.66)
        self._scale_pairs = [
            (across, down)
            for i, down in enumerate(scales)
            for j, across in enumerate(scales)
            if abs(i - j) <= self.max_distort
        ]

    def outline(self, outline: Outline) -> None:
        outline.cut_share(min(map(min, self._scale_pairs)))
        outline.scale_to(self.target_size, self.target_size, (self.target_size, self.target_size))

    def apply(self, draft: Draft) -> None:
        scales = self._scale_pairs[draft.between(0, len(self._scale_pairs) - 1)]
        width, height = (self._side(min(draft.size), scale) for scale in scales)
        draft.crop((self._fixed_window if self.fix_crop else random_window)(draft, width, height))
        draft.resize(self.target_size, self.target_size, _filter(self.backend, self.interpolation))

    def _side(self, short: int, scale: float) -> int:
        side = max(int(short * scale), 1)
        return self.target_size if abs(side - self.target_size) < _SNAP_PIXELS and self.target_size <= short else side

    def _fixed_window(self, draft: Draft, width: int, height: int) -> Window:
        across, down = draft.room_for(width, height)

        def places(quarters: tuple[tuple[int, int], ...]) -> list[tuple[int, int]]:
            return [(round(across * x / 4), round(down * y / 4)) for x, y in quarters]

        choices = places(_CORNERS_AND_CENTRE)
        if not self.allow_duplication:
            choices = list(dict.fromkeys(choices))
        if self.more_fix_crop:
            choices += places(_EDGES_AND_QUARTERS)
        return Window(*choices[draft.between(0, len(choices) - 1)], width, height)


@PIPELINES.register()
@dataclass
class RandomFlip(Op):
    """Mirror left and right with probability `p`."""

    p: Probability = 0.5

    def apply(self, draft: Draft) -> None:
        if draft.rng.random() < self.p:
            draft.flip()
