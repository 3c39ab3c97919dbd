"""Layers that several families share."""

from functools import partial
from typing import Literal

from paddle import ParamAttr, Tensor, nn
from paddle.nn import functional as F
from paddle.regularizer import L2Decay

DataFormat = Literal["NCHW", "NHWC"]
Rectifier = Literal["relu", "leaky_relu"]
ACTIVATIONS = {f.__name__: f for f in (F.relu, F.relu6, F.leaky_relu, F.swish, F.hardswish, F.sigmoid, F.softmax)}


class ConvBN(nn.Layer):
    """A convolution that keeps the size at stride 1, BatchNorm, and one of the `ACTIVATIONS`.

    `names` are the two layers' state keys, on which released checkpoints disagree.
    """

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: int,
        stride: int = 1,
        groups: int = 1,
        act: str | None = None,
        *,
        names: tuple[str, str] = ("_conv", "_batch_norm"),
        norm_decay: bool = True,
        lr_factor: float = 1.0,
        data_format: DataFormat = "NCHW",
    ) -> None:
        super().__init__()
        self.act = act
        conv = nn.Conv2D(
            in_channels,
            out_channels,
            kernel_size,
            stride,
            padding=(kernel_size - 1) // 2,
            groups=groups,
            weight_attr=ParamAttr(learning_rate=lr_factor, initializer=nn.initializer.KaimingNormal()),
            bias_attr=False,
            data_format=data_format,
        )
        attr = partial(ParamAttr, learning_rate=lr_factor, regularizer=None if norm_decay else L2Decay(0.0))
        norm = nn.BatchNorm2D(out_channels, weight_attr=attr(), bias_attr=attr(), data_format=data_format)
        self.add_sublayer(names[0], conv)
        self.add_sublayer(names[1], norm)

    def forward(self, x: Tensor) -> Tensor:
        conv, norm = self.children()
        x = norm(conv(x))
        return ACTIVATIONS[self.act](x) if self.act else x


class Block(nn.Layer):
    """`act(branch(shift(x)) + short(pool(x)))`, where the shift, `short` and the pool are optional."""

    def __init__(
        self, branch: list[ConvBN], short: ConvBN | None, pools: bool, act: Rectifier, data_format: DataFormat
    ) -> None:
        super().__init__()
        self.branch = [self.add_sublayer(f"conv{index}", layer) for index, layer in enumerate(branch)]
        self.short, self.pools, self.act, self.data_format = short, pools, act, data_format
        self.shift: TemporalShift | None = None

    def forward(self, x: Tensor) -> Tensor:
        shortcut = F.avg_pool2d(x, 2, ceil_mode=True, data_format=self.data_format) if self.pools else x
        if self.short is not None:
            shortcut = self.short(shortcut)
        if self.shift is not None:
            x = self.shift(x)
        for layer in self.branch:
            x = layer(x)
        return ACTIVATIONS[self.act](x + shortcut)


class TemporalShift(nn.Layer):
    """Gives each frame `ratio` of its channels from the frame before, and as many from the frame after.

    The input is `[N * num_seg, ...]`. The ratio defaults to `1 / num_seg`, and stays put when multigrid changes the
    frame count, since each channel has learnt its direction.
    """

    def __init__(self, num_seg: int, ratio: float | None = None, data_format: DataFormat = "NCHW") -> None:
        super().__init__()
        if ratio is None:
            # One frame has no neighbours, and with two, 1 / num_seg would leave a frame nothing of its own.
            ratio = {1: 0.0, 2: 0.25}.get(num_seg, 1 / num_seg)
        self.num_seg, self.ratio, self.data_format = num_seg, ratio, data_format

    def set_clip_frames(self, frames: int) -> None:
        self.num_seg = frames

    def forward(self, x: Tensor) -> Tensor:
        if not self.ratio:
            return x
        return F.temporal_shift(x, self.num_seg, self.ratio, data_format=self.data_format)


def freeze(layer: nn.Layer) -> None:
    """Fix a layer's weights, and make its BatchNorms use their stored statistics in training too."""
    for parameter in layer.parameters():
        parameter.trainable = False
    freeze_statistics(layer)


def freeze_statistics(layer: nn.Layer) -> None:
    for sublayer in layer.sublayers(include_self=True):
        if "_use_global_stats" in vars(sublayer):
            sublayer._use_global_stats = True
