"""The model of a fit: descriptors, their likeness to stored training samples, and a linear layer."""

from collections.abc import Sequence
from typing import Annotated, Any

import numpy as np
import paddle
from paddle import Tensor, nn
from pydantic import Field

from toolkit.errors import ConfigError
from toolkit.fitting.descriptors.base import Descriptor, NetworkDescriptor, build_descriptors
from toolkit.fitting.frozen import frozen_network
from toolkit.fitting.kernels import MOST_LANDMARKS, Kernel
from toolkit.modeling.recognizer_base import Recognizer
from toolkit.registry import BACKBONES, RECOGNIZERS


class _Kernel(nn.Layer):
    """`Kernel.likeness`, times the channel's share of the model."""

    def __init__(self, length: int, landmarks: int) -> None:
        super().__init__()
        shapes = {"centre": [length], "scale": [length], "landmarks": [landmarks, length], "offsets": [landmarks]}
        for name, shape in (shapes | {"share": [1]}).items():
            self.register_buffer(name, paddle.zeros(shape))

    def adopt(self, kernel: Kernel, share: float) -> None:
        offsets = np.square(kernel.landmarks).sum(axis=1)
        values = kernel.centre, kernel.scale, kernel.landmarks, offsets, [share]
        for buffer, value in zip(self.buffers(), values, strict=True):
            buffer.set_value(np.asarray(value, np.float32))

    def forward(self, x: Tensor) -> Tensor:
        points = (x - self.centre) * self.scale
        products = paddle.matmul(points, self.landmarks, transpose_y=True)
        return self.share * paddle.exp(2 * products - (points * points).sum(axis=1, keepdim=True) - self.offsets)


def moment_networks_of(descriptors: Sequence[Descriptor]) -> list[NetworkDescriptor]:
    """The op DescribeMoments pools what these see of single moments, so they run apart from the rest of the model."""
    return [each.base for each in descriptors if each.base is not each and isinstance(each.base, NetworkDescriptor)]


@BACKBONES.register()
class Kernels(nn.Layer):
    """From the arrays of the op Describe to each sample's likeness to `landmarks` training samples.

    `channels` names, for each descriptor, those that are compared. The default is all.
    """

    def __init__(
        self,
        descriptors: Annotated[list[dict[str, Any]], Field(min_length=1, max_length=100)],
        landmarks: Annotated[int, Field(gt=0, le=MOST_LANDMARKS)],
        channels: list[list[str]] | None = None,
    ) -> None:
        super().__init__()
        self.descriptors, self.out_channels = build_descriptors(descriptors, "MODEL.backbone.descriptors"), landmarks
        self.networks = nn.LayerList(
            [
                frozen_network(each) if isinstance(each, NetworkDescriptor) else nn.Identity()
                for each in self.descriptors
            ]
        )
        self.moment_networks = nn.LayerList([frozen_network(each) for each in moment_networks_of(self.descriptors)])
        offered = [(place, name) for place, each in enumerate(self.descriptors) for name in each.channels]
        used = [(place, name) for place, names in enumerate(channels) for name in names] if channels else offered
        if unknown := [name for place, name in used if (place, name) not in offered]:
            raise ValueError(f"channels names '{unknown[0]}', which its descriptor lacks.")
        self._lengths = [self.descriptors[place].channels[name] for place, name in offered]
        self._used = [offered.index(channel) for channel in dict.fromkeys(used)]
        self.kernels = nn.LayerList([_Kernel(self._lengths[place], landmarks) for place in self._used])

    def forward(self, arrays: Sequence[Tensor]) -> Tensor:
        return self.likeness(paddle.concat([self.networks[place](array) for place, array in enumerate(arrays)], axis=1))

    def likeness(self, rows: Tensor) -> Tensor:
        """`rows` holds all channels end to end."""
        channels = rows.split(self._lengths, axis=1) if len(self._lengths) > 1 else [rows]
        return sum([self.kernels[number](channels[place]) for number, place in enumerate(self._used)])


@RECOGNIZERS.register()
class RecognizerKernels(Recognizer):
    """The backbone Kernels and a head. LINEAR_FIT fills both."""

    fixed_shape = True

    def __init__(self, backbone: dict[str, Any], head: dict[str, Any]) -> None:
        super().__init__(backbone, head)
        if not isinstance(self.backbone, Kernels):
            raise ConfigError("MODEL.backbone.name must be Kernels for this framework.")
        self.array_names = [str(each) for each in self.backbone.descriptors]
        self.input_count = len(self.array_names)

    def see(self, pictures: Sequence[Tensor]) -> Tensor:
        return paddle.concat(
            [self.backbone.moment_networks[place](each) for place, each in enumerate(pictures)], axis=1
        )

    def train_step(self, batch: Sequence[Tensor]) -> dict[str, Tensor]:
        if len(self.backbone.moment_networks):
            raise ConfigError(
                "A model whose networks see single moments cannot be trained by descent. Keep LINEAR_FIT."
            )
        if not any(kernel.share.item() for kernel in self.backbone.kernels):
            raise ConfigError(
                "RecognizerKernels has no landmarks yet. Keep LINEAR_FIT, or give fitted weights with -w."
            )
        return super().train_step(batch)

    def _inputs(self, batch: Sequence[Tensor]) -> list[Tensor]:
        return list(batch[: self.input_count])
