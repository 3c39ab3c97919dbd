"""Mixup and Cutmix. The loader draws what to mix, and the device does the mixing."""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Protocol, runtime_checkable

import numpy as np
from pydantic import Field, PositiveFloat

from toolkit.registry import PIPELINES
from toolkit.runtime.transfer import to_device

if TYPE_CHECKING:
    from paddle import Tensor


@dataclass(frozen=True, eq=False)
class Blend:
    """Sample i keeps `weight` of itself and takes the rest from `partners[i]`: in `patch`, or else everywhere."""

    partners: np.ndarray
    weight: float
    patch: tuple[slice, slice] | None = None

    def apply(self, clips: "Tensor") -> "Tensor":
        """Mix clips of shape [N, T, H, W, 3]."""
        import paddle

        own = clips.astype("float32")
        other = paddle.index_select(own, to_device(self.partners))
        if self.patch is None:
            return own * self.weight + other * (1 - self.weight)
        inside = np.zeros((*clips.shape[2:4], 1), bool)
        inside[self.patch] = True
        return paddle.where(to_device(inside), other, own)


@runtime_checkable
class Mix(Protocol):
    def draw(self, rng: np.random.Generator, samples: int, height: int, width: int) -> Blend: ...


@PIPELINES.register()
@dataclass(frozen=True)
class Mixup:
    alpha: PositiveFloat = 0.2

    def draw(self, rng: np.random.Generator, samples: int, height: int, width: int) -> Blend:
        weight = float(rng.beta(self.alpha, self.alpha))
        return Blend(rng.permutation(samples), weight)


@PIPELINES.register()
@dataclass(frozen=True)
class Cutmix:
    alpha: PositiveFloat = 0.2

    def draw(self, rng: np.random.Generator, samples: int, height: int, width: int) -> Blend:
        side = math.sqrt(1 - rng.beta(self.alpha, self.alpha))
        rows, columns = _span(rng, height, side), _span(rng, width, side)
        # The edge of the frame may cut the patch, so the weight comes from the area that is left.
        area = (rows.stop - rows.start) * (columns.stop - columns.start)
        return Blend(rng.permutation(samples), 1 - area / (height * width), (rows, columns))


@PIPELINES.register()
@dataclass(frozen=True)
class VideoMix:
    """Cutmix for a share of the batches, and Mixup for the others."""

    cutmix_prob: Annotated[float, Field(ge=0, le=1)] = 0.5
    mixup_alpha: PositiveFloat = 0.2
    cutmix_alpha: PositiveFloat = 1.0

    def draw(self, rng: np.random.Generator, samples: int, height: int, width: int) -> Blend:
        chosen = Cutmix(self.cutmix_alpha) if rng.random() < self.cutmix_prob else Mixup(self.mixup_alpha)
        return chosen.draw(rng, samples, height, width)


def _span(rng: np.random.Generator, extent: int, share: float) -> slice:
    centre, reach = int(rng.integers(extent)), int(extent * share) // 2
    return slice(max(centre - reach, 0), min(centre + reach, extent))
