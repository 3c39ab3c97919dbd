"""MobileNetV3 (Howard et al., ICCV 2019), for images and, with a temporal shift, for PP-TSM."""

from typing import Any, Literal, NamedTuple

from paddle import Tensor, nn
from paddle.nn import functional as F
from pydantic import PositiveFloat, PositiveInt

from toolkit.modeling.argument_types import Rate
from toolkit.modeling.backbones.mobile_layers import ClipMean, Mobile, SqueezeExcite, conv_bn, pointwise, round_channels
from toolkit.modeling.layers import TemporalShift
from toolkit.registry import BACKBONES


class Row(NamedTuple):
    side: int
    wide: int
    outputs: int
    stride: int = 1
    gated: bool = False
    swish: bool = False


_BLOCKS = {
    "large": (
        Row(3, 16, 16),
        Row(3, 64, 24, stride=2),
        Row(3, 72, 24),
        Row(5, 72, 40, stride=2, gated=True),
        *[Row(5, 120, 40, gated=True)] * 2,
        Row(3, 240, 80, stride=2, swish=True),
        *[Row(3, wide, 80, swish=True) for wide in (200, 184, 184)],
        *[Row(3, wide, 112, gated=True, swish=True) for wide in (480, 672)],
        Row(5, 672, 160, stride=2, gated=True, swish=True),
        *[Row(5, 960, 160, gated=True, swish=True)] * 2,
    ),
    "small": (
        Row(3, 16, 16, stride=2, gated=True),
        Row(3, 72, 24, stride=2),
        Row(3, 88, 24),
        Row(5, 96, 40, stride=2, gated=True, swish=True),
        *[Row(5, 240, 40, gated=True, swish=True)] * 2,
        *[Row(5, wide, 48, gated=True, swish=True) for wide in (120, 144)],
        Row(5, 288, 96, stride=2, gated=True, swish=True),
        *[Row(5, 576, 96, gated=True, swish=True)] * 2,
    ),
}


def _hard_sigmoid(x: Tensor) -> Tensor:
    return F.hardsigmoid(x, slope=0.2)  # The paper has 1/6; Paddle's checkpoints were trained with this.


class InvertedResidual(nn.Layer):
    def __init__(self, inputs: int, row: Row, scale: float, frames: int) -> None:
        super().__init__()
        wide, self.outputs = round_channels(row.wide * scale), round_channels(row.outputs * scale)
        act = "hardswish" if row.swish else "relu"
        self.residual = row.stride == 1 and inputs == self.outputs
        self.shift = TemporalShift(frames if self.residual else 1)
        self.expand_conv = conv_bn(inputs, wide, 1, act=act)
        self.bottleneck_conv = conv_bn(wide, wide, row.side, row.stride, groups=wide, act=act)
        self.mid_se = SqueezeExcite(wide, _hard_sigmoid) if row.gated else nn.Identity()
        self.linear_conv = conv_bn(wide, self.outputs, 1)

    def forward(self, x: Tensor) -> Tensor:
        branch = self.linear_conv(self.mid_se(self.bottleneck_conv(self.expand_conv(self.shift(x)))))
        return x + branch if self.residual else branch


@BACKBONES.register()
class MobileNetV3(Mobile):
    """Takes [N * num_seg, C, H, W], and returns the class scores of each image or clip. `scale` sets the width."""

    def __init__(
        self,
        pretrained: str | None = None,
        class_num: PositiveInt = 1000,
        num_seg: PositiveInt = 1,
        size: Literal["large", "small"] = "large",
        scale: PositiveFloat = 1.0,
        inplanes: PositiveInt = 16,
        class_expand: PositiveInt = 1280,
        dropout_prob: Rate | None = 0.2,
    ) -> None:
        super().__init__()
        self.pretrained = pretrained
        channels = round_channels(inplanes * scale)
        self.conv = conv_bn(3, channels, 3, stride=2, act="hardswish")
        self.blocks = nn.Sequential()
        for row in _BLOCKS[size]:
            block = InvertedResidual(channels, row, scale, num_seg)
            self.blocks.append(block)
            channels = block.outputs
        features = round_channels(_BLOCKS[size][-1].wide * scale)
        self.last_second_conv = conv_bn(channels, features, 1, act="hardswish")
        self.last_conv = pointwise(features, class_expand)
        self.dropout = nn.Dropout(dropout_prob or 0.0, mode="downscale_in_infer")
        self.pool = ClipMean(num_seg)
        self.fc = nn.Linear(class_expand, class_num)

    def forward(self, x: Tensor) -> Tensor:
        frames = F.adaptive_avg_pool2d(self.last_second_conv(self.blocks(self.conv(x))), 1)
        return self.fc(self.pool(self.dropout(F.hardswish(self.last_conv(frames)))))


@BACKBONES.register(name="PPTSM_MobileNetV3")
class VideoMobileNetV3(MobileNetV3):
    def __init__(self, class_num: PositiveInt = 400, num_seg: PositiveInt = 8, **kwargs: Any) -> None:
        super().__init__(class_num=class_num, num_seg=num_seg, **kwargs)
