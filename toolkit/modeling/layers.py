"""Layers that several families share."""

from collections.abc import Callable
from typing import Literal

from paddle import ParamAttr, Tensor, nn
from paddle.nn import functional as F
from paddle.regularizer import L2Decay

DataFormat = Literal["NCHW", "NHWC"]


class ConvBN(nn.Layer):
    """A convolution that keeps the size at stride 1, BatchNorm, and an activation named in `paddle.nn.functional`.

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
        self.names, self.act = names, act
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
        scale, offset = (
            ParamAttr(learning_rate=lr_factor, regularizer=None if norm_decay else L2Decay(0.0)) for _ in "so"
        )
        self.add_sublayer(names[0], conv)
        self.add_sublayer(
            names[1], nn.BatchNorm2D(out_channels, weight_attr=scale, bias_attr=offset, data_format=data_format)
        )

    def forward(self, x: Tensor, residual: Tensor | None = None) -> Tensor:
        """`residual` is added before the activation."""
        x = self._sub_layers[self.names[1]](self._sub_layers[self.names[0]](x))
        return activation(self.act)(x if residual is None else x + residual)


def activation(name: str | None) -> Callable[[Tensor], Tensor]:
    return getattr(F, name) if name else _unchanged


def _unchanged(x: Tensor) -> Tensor:
    return x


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
    for sublayer in layer.sublayers(include_self=True):
        if hasattr(sublayer, "_use_global_stats"):
            sublayer._use_global_stats = True
