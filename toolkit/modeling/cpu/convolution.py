"""Any model's convolutions on oneDNN."""

from collections.abc import Callable
from typing import Any

import numpy as np
import paddle
from paddle import Tensor, nn

from toolkit.modeling.cpu import onednn, ops, unfolded, winograd
from toolkit.modeling.cpu.autograd import Backward, Gradients, differentiable, suits, view
from toolkit.modeling.cpu.rounding import factor_type


class Conv2D(nn.Conv2D):
    def forward(self, x: Tensor) -> Tensor:
        return _convolve(self, x) if _pays(self, x) else super().forward(x)


class Conv3D(nn.Conv3D):
    def forward(self, x: Tensor) -> Tensor:
        return _convolve(self, x) if _pays(self, x) else super().forward(x)


def accelerate_convolutions(model: nn.Layer) -> None:
    """Make each plain convolution a subclass with the same state, which is Paddle's own again in a static graph."""
    if onednn.library() is None or paddle.device.get_device() != "cpu":
        return
    for layer in model.sublayers():
        if type(layer) is nn.Conv2D and _is_plain(layer):
            layer.__class__ = Conv2D
        # In 3D, oneDNN has no kernel that trains narrow groups faster than Paddle does. With a stride in time, its
        # version 3.6 can get the filter's gradient wrong and write past its buffers.
        elif type(layer) is nn.Conv3D and _is_plain(layer) and layer.weight.shape[1] >= 32 and layer._stride[0] == 1:
            layer.__class__ = Conv3D


def training_method(
    gradients: Gradients, conv: nn.Layer, shape: tuple[int, ...], dtype: type
) -> Callable[..., Any] | None:
    """A `convolve` for channels-last arrays that trains this layer sooner than oneDNN's convolution kernels do."""
    if len(shape) != 4 or not gradients.wanted(conv.weight):
        return None
    if dtype is np.float32 and winograd.pays(conv, shape):
        return winograd.convolve
    return unfolded.convolve if unfolded.pays(conv, ops.convolved_shape(conv, shape)) else None


def _is_plain(conv: nn.Layer) -> bool:
    even_zeros = conv._padding_algorithm == "EXPLICIT" and len(conv._updated_padding) == len(conv._stride)
    return bool(even_zeros and conv._padding_mode == "zeros" and conv._channel_dim == 1)


def _pays(conv: nn.Layer, x: Tensor) -> bool:
    """A single pixel is cheaper in Paddle, which is also left to explain an input of the wrong shape."""
    if not (suits(x) and suits(conv.weight)) or x.ndim != conv.weight.ndim or x.shape[1] != conv._in_channels:
        return False
    sides = ops.convolved_shape(conv, tuple(x.shape))[2:]
    return min(sides) > 0 and max(sides) > 1


def _convolve(conv: nn.Layer, x: Tensor) -> Tensor:
    def forward(gradients: Gradients) -> tuple[Tensor, list[Backward]]:
        y, to_input = paddle.empty(ops.convolved_shape(conv, tuple(x.shape)), "float32"), gradients.wanted(x)
        dtype = factor_type()
        if (convolve := training_method(gradients, conv, tuple(x.shape), dtype)) is None:
            direct = ops.convolve(gradients, conv, view(x), view(y), to_input, dtype)
            return y, [lambda dy: direct(dy, gradients.of(x) if to_input else None)]

        def packed(array: np.ndarray) -> np.ndarray:
            return onednn.copy(array, onednn.channels_last(array.shape, dtype))

        result = onednn.channels_last(tuple(y.shape))
        backward = convolve(gradients, conv, packed(view(x)), result, to_input)
        onednn.copy(result, view(y))
        return y, [*[lambda dx: onednn.copy(dx, gradients.of(x))] * to_input, backward, packed]

    return differentiable(forward, [x, conv.weight, conv.bias])
