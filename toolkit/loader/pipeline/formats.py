"""Ops that say how a model wants its pixels. They fill in the `Pixels`, which the device applies to a whole batch."""

from dataclasses import dataclass, replace
from typing import Annotated, Literal

import numpy as np
from pydantic import Field, PositiveFloat, PositiveInt

from toolkit.loader.pipeline.draft import Draft
from toolkit.loader.pipeline.op import Op, Outline
from toolkit.registry import PIPELINES


class _FormatOp(Op):
    def apply(self, draft: Draft) -> None:
        pass


@PIPELINES.register()
@dataclass
class Image2Array(_FormatOp):
    """Order the axes as `data_format`, or leave the channels last if `transpose` is off."""

    transpose: bool = True
    data_format: Literal["tchw", "cthw"] = "tchw"

    def outline(self, outline: Outline) -> None:
        outline.layout = replace(outline.layout, axes=self.data_format if self.transpose else "thwc")
        outline.arranged = True
        if outline.backend != "pyav" or outline.container in ("images", "arrays"):
            outline.container, outline.floats = "array", True


@PIPELINES.register()
@dataclass
class Normalization(_FormatOp):
    """Divide by 255, subtract `mean` and divide by `std`. With `inplace` the first division is left out."""

    mean: Annotated[tuple[float, ...], Field(min_length=3, max_length=3)]
    std: Annotated[tuple[PositiveFloat, ...], Field(min_length=3, max_length=3)]
    tensor_shape: tuple[int, ...] = (3, 1, 1)
    inplace: bool = False

    def outline(self, outline: Outline) -> None:
        before = outline.layout
        unit = np.multiply(before.std, 1 if self.inplace else 255)
        mean, std = unit * self.mean + before.mean, unit * self.std
        outline.layout = replace(before, mean=tuple(mean.tolist()), std=tuple(std.tolist()))
        outline.container = "tensor" if outline.backend == "pyav" and not self.inplace else "array"
        outline.floats = True


@PIPELINES.register()
@dataclass
class PackOutput(_FormatOp):
    """SlowFast's two inputs: one frame in `alpha`, then all of them, each with its channels first."""

    alpha: PositiveInt

    def outline(self, outline: Outline) -> None:
        outline.layout = replace(outline.layout, axes="cthw", slow_alpha=self.alpha)
        outline.arranged, outline.container, outline.floats = True, "array", True
