"""MoViNet-A0 (Kondratyuk et al., CVPR 2021)."""

from dataclasses import dataclass
from typing import Literal

import paddle
from paddle import Tensor, nn
from paddle.nn import functional as F
from pydantic import PositiveInt

from toolkit.errors import ConfigError
from toolkit.modeling.backbones.mobile_layers import round_channels
from toolkit.registry import BACKBONES

# Expanded and output channels, the kernel's frames and side, stride, and whether space is padded.
_A0_BLOCKS = (
    (24, 8, 1, 5, 2, True),
    (80, 32, 3, 3, 2, False),
    (80, 32, 3, 3, 1, True),
    (80, 32, 3, 3, 1, True),
    (184, 56, 5, 3, 2, False),
    (112, 56, 3, 3, 1, True),
    (184, 56, 3, 3, 1, True),
    (184, 56, 5, 3, 1, True),
    (184, 56, 3, 3, 1, True),
    (184, 56, 3, 3, 1, True),
    (184, 56, 3, 3, 1, True),
    (384, 104, 5, 3, 2, True),
    (280, 104, 1, 5, 1, True),
    (280, 104, 1, 5, 1, True),
    (344, 104, 1, 5, 1, True),
)
_STEM_CHANNELS = 8
_LAST_CHANNELS = 480
_LEAST_SIDE = 25  # The unpadded blocks leave nothing of a smaller frame.


@dataclass(frozen=True)
class Style:
    causal: bool  # A frame sees only itself and earlier frames.
    factored: bool  # 2+1D: 2D convolutions in space and then in time, with the hard activations of mobile devices.

    def activation(self) -> nn.Layer:
        return nn.Hardswish() if self.factored else nn.Swish()


class Conv(nn.Layer):
    """A convolution over [N, C, T, H, W] that keeps the frame count; then BatchNorm, or else a bias."""

    def __init__(
        self,
        style: Style,
        inputs: int,
        outputs: int,
        *,
        span: int = 1,
        side: int = 1,
        stride: int = 1,
        padded: bool = True,
        groups: int = 1,
        norm: bool = True,
        activate: bool = False,
    ) -> None:
        super().__init__()
        conv, batch_norm = (nn.Conv2D, nn.BatchNorm2D) if style.factored else (nn.Conv3D, nn.BatchNorm3D)

        def unit(kernel: list[int], strides: list[int], padding: list[int]) -> nn.Sequential:
            layer = conv(inputs, outputs, kernel, strides, padding, groups=groups, bias_attr=not norm)
            after = batch_norm(outputs) if norm else nn.Identity()
            return nn.Sequential(layer, after, style.activation() if activate else nn.Identity())

        self.factored = style.factored
        self.history = span - 1 if style.causal else 0
        in_time, in_space = 0 if style.causal else span // 2, side // 2 if padded else 0
        if style.factored:
            self.conv_1 = unit([side, side], [stride, stride], [in_space, in_space])
            self.conv_2 = unit([span, 1], [1, 1], [in_time, 0]) if span > 1 else None
        else:
            self.conv_1 = unit([span, side, side], [1, stride, stride], [in_time, in_space, in_space])

    def forward(self, x: Tensor) -> Tensor:
        if not self.factored:
            return self.conv_1(self._with_history(x))
        _, channels, frames, height, width = x.shape
        x = self.conv_1(x.transpose([0, 2, 1, 3, 4]).reshape([-1, channels, height, width]))
        x = x.reshape([-1, frames, *x.shape[1:]]).transpose([0, 2, 1, 3, 4])
        if self.conv_2 is None:
            return x
        return self.conv_2(self._with_history(x).flatten(3)).reshape([-1, *x.shape[1:]])

    def _with_history(self, x: Tensor) -> Tensor:
        return F.pad(x, [0, 0, 0, 0, self.history, 0], data_format="NCDHW") if self.history else x


class Gate(nn.Layer):
    """Squeeze and excitation: from the whole clip, or if causal from each frame and the mean of those so far."""

    def __init__(self, style: Style, channels: int) -> None:
        super().__init__()
        self.causal = style.causal
        summaries = 2 if style.causal else 1
        hidden = round_channels(channels // 4 * summaries)
        self.fc1 = Conv(style, channels * summaries, hidden, norm=False, activate=True)
        self.fc2 = Conv(style, hidden, channels, norm=False)
        self.squash = nn.Hardsigmoid() if style.factored else nn.Sigmoid()

    def forward(self, x: Tensor) -> Tensor:
        if self.causal:
            now = x.mean([3, 4], keepdim=True)
            seen = paddle.arange(1, x.shape[2] + 1).astype(now.dtype).reshape([-1, 1, 1])
            summary = paddle.concat([now.cumsum(2) / seen, now], 1)
        else:
            summary = x.mean([2, 3, 4], keepdim=True)
        return x * self.squash(self.fc2(self.fc1(summary)))


class Block(nn.Layer):
    def __init__(
        self, style: Style, inputs: int, wide: int, outputs: int, span: int, side: int, stride: int, padded: bool
    ) -> None:
        super().__init__()
        self.alpha = self.create_parameter([1])
        self.expand = Conv(style, inputs, wide, activate=True)
        self.deep = Conv(
            style, wide, wide, span=span, side=side, stride=stride, padded=padded, groups=wide, activate=True
        )
        self.se = Gate(style, wide)
        self.project = Conv(style, wide, outputs)
        self.res = nn.Identity()
        if stride > 1:
            pool = nn.AvgPool3D((1, 3, 3), (1, stride, stride), (0, int(padded), int(padded)))
            self.res = nn.Sequential(pool, Conv(style, inputs, outputs))

    def forward(self, x: Tensor) -> Tensor:
        return self.res(x) + self.alpha * self.project(self.se(self.deep(self.expand(x))))


@BACKBONES.register()
class MoViNet(nn.Layer):
    """Takes whole clips as [N, C, T, H, W], and returns class scores. It keeps no state between calls."""

    def __init__(
        self,
        model_type: Literal["A0"] = "A0",
        hidden_dim: PositiveInt = 2048,
        causal: bool = True,
        num_classes: PositiveInt = 400,
        conv_type: Literal["3d", "2plus1d"] = "3d",
        pretrained: str | None = None,
    ) -> None:
        super().__init__()
        self.pretrained = pretrained
        style = Style(causal, factored=conv_type == "2plus1d")
        self.conv1 = Conv(style, 3, _STEM_CHANNELS, side=3, stride=2, activate=True)
        widths = [_STEM_CHANNELS, *(row[1] for row in _A0_BLOCKS)]
        self.blocks = nn.Sequential(*(Block(style, widths[index], *row) for index, row in enumerate(_A0_BLOCKS)))
        self.conv7 = Conv(style, widths[-1], _LAST_CHANNELS, activate=True)
        self.classifier = nn.Sequential(
            Conv(style, _LAST_CHANNELS, hidden_dim, norm=False),
            nn.Swish(),
            nn.Dropout(0.2),
            Conv(style, hidden_dim, num_classes, norm=False),
        )

    @property
    def classifier_layer(self) -> nn.Layer:
        return self.classifier[3].conv_1[0]

    def forward(self, x: Tensor) -> Tensor:
        if min(x.shape[3:]) < _LEAST_SIDE:
            raise ConfigError(f"MoViNet got frames of {x.shape[3:]}. Crop to at least {_LEAST_SIDE} pixels a side.")
        features = self.conv7(self.blocks(self.conv1(x)))
        return self.classifier(features.mean([2, 3, 4], keepdim=True)).flatten(1)
