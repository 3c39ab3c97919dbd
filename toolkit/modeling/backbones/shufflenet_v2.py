"""ShuffleNetV2 (Ma et al., ECCV 2018)."""

from typing import Literal

import paddle
from paddle import Tensor, nn
from pydantic import PositiveInt

from toolkit.errors import ConfigError
from toolkit.modeling.backbones.mobile_layers import ClipMean, Mobile
from toolkit.modeling.layers import ConvBN
from toolkit.registry import BACKBONES

# By scale: the channels of the first stage, which each later stage doubles, and of the last convolution.
_CHANNELS = {0.25: (24, 512), 0.33: (32, 512), 0.5: (48, 1024), 1.0: (116, 1024), 1.5: (176, 1024), 2.0: (244, 2048)}
_STEM_CHANNELS = 24
_BLOCKS = (4, 8, 4)


def _interleave(left: Tensor, right: Tensor) -> Tensor:
    """Join and shuffle, so that each half of the result holds channels of both."""
    _, channels, height, width = left.shape
    return paddle.stack([left, right], 2).reshape([-1, 2 * channels, height, width])


class Unit(nn.Layer):
    """Transforms half of the channels, and passes the other half on."""

    def __init__(self, half: int, act: str) -> None:
        super().__init__()
        self._conv_pw = ConvBN(half, half, 1, act=act)
        self._conv_dw = ConvBN(half, half, 3, groups=half)
        self._conv_linear = ConvBN(half, half, 1, act=act)

    def forward(self, x: Tensor) -> Tensor:
        kept, changed = paddle.split(x, 2, axis=1)
        return _interleave(kept, self._conv_linear(self._conv_dw(self._conv_pw(changed))))


class DownUnit(nn.Layer):
    """Halves height and width, in two branches that each see every channel."""

    def __init__(self, inputs: int, half: int, act: str) -> None:
        super().__init__()
        self._conv_dw_1 = ConvBN(inputs, inputs, 3, stride=2, groups=inputs)
        self._conv_linear_1 = ConvBN(inputs, half, 1, act=act)
        self._conv_pw_2 = ConvBN(inputs, half, 1, act=act)
        self._conv_dw_2 = ConvBN(half, half, 3, stride=2, groups=half)
        self._conv_linear_2 = ConvBN(half, half, 1, act=act)

    def forward(self, x: Tensor) -> Tensor:
        left = self._conv_linear_1(self._conv_dw_1(x))
        return _interleave(left, self._conv_linear_2(self._conv_dw_2(self._conv_pw_2(x))))


@BACKBONES.register()
class ShuffleNetV2(Mobile):
    """Takes images as [N, C, H, W], and returns class scores. `scale` sets the width."""

    def __init__(
        self,
        pretrained: str | None = None,
        class_num: PositiveInt = 1000,
        scale: float = 1.0,
        act: Literal["relu", "swish"] = "relu",
    ) -> None:
        super().__init__()
        if scale not in _CHANNELS:
            raise ConfigError(f"scale is {scale}; it must be one of {', '.join(map(str, _CHANNELS))}.")
        self.pretrained = pretrained
        channels, (first, features) = _STEM_CHANNELS, _CHANNELS[scale]
        self._conv1 = ConvBN(3, channels, 3, stride=2, act=act)
        self.max_pool = nn.MaxPool2D(3, 2, 1)
        for index, blocks in enumerate(_BLOCKS):
            half = first * 2**index // 2
            units = [DownUnit(channels, half, act), *(Unit(half, act) for _ in range(blocks - 1))]
            for number, unit in enumerate(units, start=1):
                self.add_sublayer(f"{index + 2}_{number}", unit)
            channels = 2 * half
        self._last_conv = ConvBN(channels, features, 1, act=act)
        self.pool = ClipMean(1)
        self._fc = nn.Linear(features, class_num)
