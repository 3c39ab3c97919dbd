"""Descriptors from pretrained networks. Paddle loads only when a network is built."""

from __future__ import annotations

from dataclasses import KW_ONLY, dataclass
from typing import TYPE_CHECKING, Annotated, ClassVar, Literal

import numpy as np
from pydantic import Field

from toolkit.fitting.descriptors.base import NetworkDescriptor
from toolkit.fitting.descriptors.footage import Footage
from toolkit.fitting.descriptors.pictures import PICTURES, PicturesName
from toolkit.fitting.descriptors.views import SUBJECTS, ViewName, view_of
from toolkit.registry import DESCRIPTORS

if TYPE_CHECKING:
    from paddle import nn

_SHOWN = {
    "scenes": "the look of the whole frame",
    "action": "the action in {}",
    "close_ups": "the look of {}",
    "motion": "pictures of the motion of {}",
}


@dataclass(frozen=True)
class _OnPictures(NetworkDescriptor):
    pictures: PicturesName = "scenes"
    view: ViewName = "whole"
    count: Annotated[int, Field(ge=1, le=64)] = 1
    size: Annotated[int, Field(ge=32, le=1024)] = 224
    _: KW_ONLY
    bfloat16: bool = False
    """Whether the network may multiply in bfloat16, on a CPU that has the instructions."""

    @property
    def looks_at(self) -> str:
        return _SHOWN[self.pictures].format(SUBJECTS[self.view])

    @property
    def shape(self) -> tuple[int, ...]:
        return self.count, self.size, self.size, 3

    @property
    def gflops(self) -> float:
        return self._gflops_a_picture * self.count * (self.size / 224) ** 2

    @property
    def _gflops_a_picture(self) -> float:
        raise NotImplementedError

    def measure(self, footage: Footage) -> np.ndarray:
        return PICTURES[self.pictures](view_of(footage, self.view), self.count, self.size)

    def __str__(self) -> str:
        shown = self.pictures if self.pictures == "scenes" else f"{self.pictures} of {self.view}"
        return f"{self._name}({shown}, {self.count} x {self.size} px)"

    @property
    def _name(self) -> str:
        return type(self).__name__


@DESCRIPTORS.register()
@dataclass(frozen=True)
class Dino(_OnPictures):
    """DINOv2's class token, and the mean, deviation and maximum of its patch tokens."""

    variant: Literal["small", "base"] = "small"
    kind: ClassVar[str] = "dino"

    @property
    def channels(self) -> dict[str, int]:
        return dict.fromkeys(("class", "mean", "deviation", "maximum"), 384 if self.variant == "small" else 768)

    @property
    def _gflops_a_picture(self) -> float:
        return 12.3 if self.variant == "small" else 46.4

    @property
    def _name(self) -> str:
        return f"Dino-{self.variant}"

    def network(self) -> nn.Layer:
        from toolkit.fitting.descriptors.pooling import PooledDino

        return PooledDino(self.channels["class"], self.size, self.pretrained).for_inference(self.bfloat16)


@DESCRIPTORS.register()
@dataclass(frozen=True)
class ResNetFeatures(_OnPictures):
    """ResNet-50's last stage over the whole picture, or ResNet-18's third stage in each quarter of it."""

    depth: Literal[18, 50] = 50
    kind: ClassVar[str] = "resnet"

    @property
    def channels(self) -> dict[str, int]:
        return {"features": 4096 if self.depth == 50 else 2048}

    @property
    def _gflops_a_picture(self) -> float:
        return 8.2 if self.depth == 50 else 2.8

    @property
    def _name(self) -> str:
        return f"ResNet-{self.depth}"

    def network(self) -> nn.Layer:
        from toolkit.fitting.descriptors.pooling import PooledResNet18, PooledResNet50

        return (PooledResNet50 if self.depth == 50 else PooledResNet18)(self.pretrained).for_inference(self.bfloat16)


@DESCRIPTORS.register()
@dataclass(frozen=True)
class XClip(_OnPictures):
    """The class and patch tokens of X-CLIP, a network that has been trained on videos of people."""

    kind: ClassVar[str] = "xclip"

    @property
    def channels(self) -> dict[str, int]:
        return {"class": 768, "mean": 768}

    @property
    def _gflops_a_picture(self) -> float:
        return 9.0

    def network(self) -> nn.Layer:
        from toolkit.fitting.descriptors.pooling import PooledXClip

        return PooledXClip(self.count, self.size, self.pretrained).for_inference(self.bfloat16)
