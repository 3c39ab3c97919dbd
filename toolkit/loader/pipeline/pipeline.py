"""A list of ops, what is known of its clips in advance, and how it runs on one sample."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from toolkit.errors import ConfigError, DataError, ReelkitError
from toolkit.loader.media.choices import say_once
from toolkit.loader.media.record import as_kind
from toolkit.loader.media.source import ArraySource, FrameSource
from toolkit.loader.pipeline.by_moment import MomentOp
from toolkit.loader.pipeline.draft import Draft
from toolkit.loader.pipeline.inputs import Clip, ClipShape, Inputs, Pixels
from toolkit.loader.pipeline.op import GeometryOp, Op, Outline, PixelOp
from toolkit.loader.pipeline.user_op import UserOp
from toolkit.loader.pipeline.view import Filter, View

# Blank videos of these sizes show what a user's op does to the shape of a clip.
_TRIAL_SHAPES = ((64, 256, 340, 3), (64, 360, 288, 3))
_MOST_VIEW_PIXELS = 2**28


class _Product(NamedTuple):
    frames: int
    size: tuple[int, int] | None
    inputs: Inputs


@dataclass
class _FitToShape(Op):
    """Multigrid's crop. It folds into the views like any other resize, so it suits every chain and costs nothing."""

    def apply(self, draft: Draft) -> None:
        if draft.shape is not None:
            width, height = draft.size
            draft.resize(max(round(width * draft.shape.crop / height), 1), draft.shape.crop, Filter())


def _may_resize(op: Op) -> bool:
    return isinstance(op, GeometryOp) or (isinstance(op, UserOp) and not op.before_sampling)


def _require_one_kind(ops: Sequence[Op], where: str) -> None:
    kinds = {op.works_on: op.name for op in ops if not isinstance(op, UserOp)}
    if len(kinds) > 1:
        uses = " and ".join(f"{name} works on {kind}" for kind, name in kinds.items())
        raise ConfigError(f"{where}: {uses}. Keep the ops of one kind.")


class Pipeline:
    """Makes the clip of a source. It holds no state, so threads may share it."""

    def __init__(self, ops: Sequence[Op], where: str = "PIPELINE") -> None:
        self._ops, self._where = list(ops), where
        outline = Outline()
        self._own_height: int | None = None
        _require_one_kind(ops, where)
        for op in ops:
            if op.stands_alone and len(ops) > 1:
                raise ConfigError(f"{where}: {op.name} reads the sample by itself, so remove the other ops.")
            try:
                op.outline(outline)
            except ValueError as error:
                raise ConfigError(f"{where}, {op.name}: {error}") from None
            self._own_height = outline.size[1] if outline.size else self._own_height
        self.gflops = outline.gflops
        self.example = outline.example
        """Makes up a sample from a seed, if samples are not pictures. All seeds above 0 give one shape."""
        self.reads = type(outline.example(0)) if outline.example else None
        """The kind of `Record` that it takes, or None for pictures."""
        if self.reads and outline.arrays is None:
            raise ConfigError(f"{where}: no op makes the model's input. After pose ops, add GeneratePoseTarget.")
        width, height = outline.size or (outline.short_side or 0,) * 2
        if outline.arrays is None and outline.frames * width * height > _MOST_VIEW_PIXELS:
            raise ConfigError(
                f"{where}: {outline.frames} frames of {width} x {height} are over the limit of {_MOST_VIEW_PIXELS:,} "
                "pixels a clip. Sample fewer frames, or scale or crop them to a smaller size."
            )
        self.layout: Pixels = outline.layout if outline.arranged else replace(outline.layout, axes="tchw")
        """The pixels as the built-in ops arrange them. `inputs` also allows for a user's ops, and for arrays."""
        self._arrays, size = outline.arrays, outline.size and (outline.size[1], outline.size[0])
        self._planned = _Product(outline.frames, size, self._arrays or self.layout)
        self.short_side = outline.useful_side
        """The longest short side of a source that still adds detail, if there is a limit."""
        self.pixel_ops = [op.name for op in ops if isinstance(op, PixelOp | UserOp)]
        """The ops that `plan` cannot describe."""
        self.by_moment: MomentOp | None = next((op for op in ops if isinstance(op, MomentOp)), None)
        end = max((place for place, op in enumerate(ops, 1) if _may_resize(op)), default=len(ops))
        self._samples = outline.sampled or any(isinstance(op, UserOp) and op.before_sampling for op in ops)
        self._steps = [*ops[:end], _FitToShape(), *ops[end:]]

    @property
    def frames(self) -> int:
        """The length of one view."""
        return self._product.frames

    @property
    def size(self) -> tuple[int, int] | None:
        """The height and width of every clip, or None if they follow the source's."""
        return self._product.size

    @property
    def inputs(self) -> Inputs:
        return self._product.inputs

    @property
    def view_shape(self) -> tuple[int | None, ...]:
        """None stands for a side that follows the source's."""
        return self._arrays.view_shape if self._arrays else (self.frames, *(self.size or (None, None)), 3)

    def describe(self) -> list[str]:
        """A line for each op, and one for what comes out."""
        size = f"{self.size[1]} x {self.size[0]}" if self.size else "a size that follows the source's"
        frames = "1 frame" if self.frames == 1 else f"{self.frames} frames"
        inputs = self.inputs
        made = f"{frames} of {size}, as {inputs.axes}" if isinstance(inputs, Pixels) else inputs.to_dict()["arrays"]
        return [*(op.describe() for op in self._ops), f"-> {made}"]

    def source_of(self, value: Any) -> FrameSource:
        """A sample that is in memory: an array, or for a record also the dict that its pickle would hold."""
        return self.reads.of(value, "<array>") if self.reads else ArraySource(value)

    def run(
        self,
        source: FrameSource,
        rng: np.random.Generator,
        *,
        shape: ClipShape | None = None,
        exact: bool = True,
        views: tuple[int, int] | None = None,
        label: int | None = None,
    ) -> Clip:
        """The clip of one sample. `exact=False` trades the config's filter for speed."""
        draft = self._draft(source, rng, shape, views)
        draft.exact, draft.label = exact, label
        self._apply(self._steps, draft)
        if self._arrays:
            try:
                return Clip(self._arrays.pack(draft.arrays), self._arrays)
            except DataError as error:
                raise DataError(f"{source.path}: {error}") from None
        if len(source) > 1 and not self._samples and not isinstance(source, ArraySource):
            say_once(
                source.path,
                "it has several frames or pages, and the pipeline has no sampler, so the middle one is used",
            )
        return Clip(draft.pixels(), draft.layout)

    def plan(
        self,
        source: FrameSource,
        rng: np.random.Generator,
        shape: ClipShape | None = None,
        *,
        views: tuple[int, int] | None = None,
    ) -> list[View]:
        """The views of one sample for another renderer, leaving out `pixel_ops`. It reads no frame."""
        draft = self._draft(source, rng, shape, views)
        self._apply([op for op in self._steps if not isinstance(op, PixelOp | UserOp)], draft)
        return draft.current_views()

    def _draft(
        self, source: FrameSource, rng: np.random.Generator, shape: ClipShape | None, views: tuple[int, int] | None
    ) -> Draft:
        source = as_kind(source, self.reads)
        zoom = shape.crop / self._own_height if shape and self._own_height else 1.0
        return Draft(source, rng, self.layout, shape, zoom, *(views or (1, 1)))

    def _apply(self, ops: Sequence[Op], draft: Draft) -> None:
        path = draft.source.path
        for op in ops:
            try:
                op.apply(draft)
            except ReelkitError as error:
                # An op that forces a render may meet the source's own error, which is no fault of the op.
                if str(error).startswith(path):
                    raise
                raise type(error)(f"{path}: {self._where}, {op.name}: {error}") from error

    @cached_property
    def _product(self) -> _Product:
        if self._arrays or not any(isinstance(op, UserOp) for op in self._ops):
            return self._planned
        blanks = [ArraySource(np.broadcast_to(np.uint8(0), shape)) for shape in _TRIAL_SHAPES]
        try:
            first, second = (self.run(blank, np.random.default_rng(0), exact=False, label=0) for blank in blanks)
        except ReelkitError:
            # The op needs a real sample; a real fault will show on the first one, with its path.
            return self._planned
        frames, height, width = first.pixels.shape[1:4]
        return _Product(frames, (height, width) if second.pixels.shape[2:4] == (height, width) else None, first.inputs)
