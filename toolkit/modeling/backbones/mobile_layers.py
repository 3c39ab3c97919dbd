"""What the small networks share. Each of them ends in its own classifier, so its head is MoViNetHead."""

from collections.abc import Callable
from functools import partial

from paddle import Tensor, nn
from paddle.nn import functional as F

from toolkit.modeling.layers import ConvBN

# The names and decay of PaddleClas's later models, MobileNetV3 and PP-LCNetV2.
conv_bn = partial(ConvBN, names=("conv", "bn"), norm_decay=False)


def round_channels(channels: float) -> int:
    """The nearest multiple of eight, or the next one if that would lose over a tenth."""
    rounded = max(8, int(channels + 4) // 8 * 8)
    return rounded + 8 if rounded < 0.9 * channels else rounded


def pointwise(inputs: int, outputs: int, bias: bool = False) -> nn.Conv2D:
    return nn.Conv2D(inputs, outputs, 1, weight_attr=nn.initializer.KaimingNormal(), bias_attr=bias)


class Mobile(nn.Layer):
    """Runs its layers in order. Its one linear child is the classifier."""

    @property
    def classifier_layer(self) -> nn.Layer:
        return next(layer for layer in self.children() if isinstance(layer, nn.Linear))

    def forward(self, x: Tensor) -> Tensor:
        for layer in self.children():
            x = layer(x)
        return x


class SqueezeExcite(nn.Layer):
    """Scales each channel by a gate computed from the whole frame."""

    def __init__(self, channels: int, squash: Callable[[Tensor], Tensor]) -> None:
        super().__init__()
        self.conv1 = pointwise(channels, channels // 4, bias=True)
        self.conv2 = pointwise(channels // 4, channels, bias=True)
        self.squash = squash

    def forward(self, x: Tensor) -> Tensor:
        return x * self.squash(self.conv2(F.relu(self.conv1(F.adaptive_avg_pool2d(x, 1)))))


class ClipMean(nn.Layer):
    """[N * num_seg, C, H, W] to [N, C]."""

    def __init__(self, num_seg: int) -> None:
        super().__init__()
        self.num_seg = num_seg

    def set_clip_frames(self, frames: int) -> None:
        self.num_seg = frames

    def forward(self, x: Tensor) -> Tensor:
        return x.mean([2, 3]).reshape([-1, self.num_seg, x.shape[1]]).mean(1)
