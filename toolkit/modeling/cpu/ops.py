"""Paddle's layers as oneDNN kernels. Each function gives its output and its backward step."""

from collections.abc import Callable
from typing import Any

import numpy as np
from paddle import nn

from toolkit.modeling.cpu.autograd import Backward, Gradients, view
from toolkit.modeling.cpu.onednn import Arg, Layout, Spec, channels_last, copy, kernel, layout

_TRAINING, _INFERENCE, _BACKWARD = 64, 96, 128
_DIRECT, _RELU_BY_OUTPUT, _MAX, _MEAN_OF_REAL_PIXELS, _ADD = 0x1, 0x100, 0x1FF, 0x3FF, 0x1FFF0
_GIVEN_STATISTICS, _SCALE_AND_SHIFT, _THEN_RELU = 1, 2 | 4, 8
_RELU = 0x20
_VECTOR = 16


def convolved_shape(conv: nn.Layer, shape: tuple[int, ...]) -> tuple[int, ...]:
    geometry = zip(shape[2:], conv._kernel_size, conv._stride, conv._dilation, conv._updated_padding, strict=True)
    sides = [(side + 2 * pad - gap * (size - 1) - 1) // step + 1 for side, size, step, gap, pad in geometry]
    return shape[0], conv._out_channels, *sides


def convolve(
    gradients: Gradients, conv: nn.Layer, x: np.ndarray, y: np.ndarray, to_input: bool, factors: type
) -> Callable[..., Any]:
    """Write `conv(x)` into `y`, multiplying in the type `factors`. The backward step may be given `dx` to fill."""

    def grouped(weights: np.ndarray) -> np.ndarray:
        return weights.reshape(conv._groups, -1, *weights.shape[1:]) if conv._groups > 1 else weights

    def factor(array: np.ndarray) -> np.ndarray:
        # Converted once here, since two kernels read it.
        return array if array.dtype == factors else copy(array, channels_last(array.shape, factors))

    def chosen(array: np.ndarray) -> Layout:
        # With channels-last arrays whose channels do not fill its vectors, oneDNN 3.6 can overrun its scratch memory.
        # Left to choose, it pads them. Groups and channels-first arrays have to be converted anyway.
        whole_vectors = all(channels % _VECTOR == 0 for channels in weights.shape[:2])
        ready = array.strides[1] == array.itemsize and conv._groups == 1 and whole_vectors
        wanted = layout(array) if ready else layout(array)._replace(strides=None)
        return wanted._replace(itemsize=4) if factors == np.float32 else wanted

    weights, bias = grouped(view(conv.weight)), {} if conv.bias is None else {Arg.BIAS: view(conv.bias)}
    factors, given_type = factors if _suits_bfloat16(conv, x.shape) else np.float32, x.dtype
    source, target, x = chosen(x), chosen(y), factor(x)
    filters, offsets = Layout(weights.shape), Layout(y.shape[1:2]) if bias else None
    # Sums are float32 inside a kernel, whatever it multiplies and whatever it stores.
    source_in, filters_in, target_in = (part._replace(itemsize=x.itemsize) for part in (source, filters, target))
    window = tuple(conv._stride), tuple(gap - 1 for gap in conv._dilation), *[tuple(conv._updated_padding)] * 2
    forward = Spec("convolution_forward", (_TRAINING, _DIRECT, source_in, filters_in, offsets, target, *window))
    kernel(forward)({Arg.SRC: x, Arg.WEIGHTS: weights, **bias}, {Arg.DST: y})

    def backward(dy: np.ndarray, dx: np.ndarray | None = None) -> np.ndarray | None:
        dy = factor(dy)
        if gradients.wanted(conv.weight, conv.bias):
            arguments = _DIRECT, source_in, filters, offsets, target_in, *window, forward
            bias_gradient = {Arg.DIFF_BIAS: gradients.of(conv.bias)} if bias else {}
            outputs = {Arg.DIFF_WEIGHTS: grouped(gradients.of(conv.weight)), **bias_gradient}
            kernel(Spec("convolution_backward_weights", arguments))({Arg.SRC: x, Arg.DIFF_DST: dy}, outputs)
        if not to_input:
            return None
        dx = channels_last(x.shape, given_type) if dx is None else dx
        spec = Spec("convolution_backward_data", (_DIRECT, source, filters_in, target_in, *window, forward))
        kernel(spec)({Arg.DIFF_DST: dy, Arg.WEIGHTS: weights}, {Arg.DIFF_SRC: dx})
        return dx

    return backward


def _suits_bfloat16(conv: nn.Layer, shape: tuple[int, ...]) -> bool:
    """oneDNN 3.6 is slow with most groups, and miscomputes a filter's gradient on a picture smaller than it."""
    geometry = zip(shape[2:], conv._kernel_size, conv._dilation, conv._stride, strict=True)
    return conv._groups == 1 and all(side > max(gap * (size - 1), step - 1) for side, size, gap, step in geometry)


def normalise(
    gradients: Gradients, norm: nn.Layer, x: np.ndarray, relu: bool, keep: bool
) -> tuple[np.ndarray, Backward]:
    """BatchNorm, and ReLU if asked. Without `keep` there will be no backward pass."""
    stored = not norm.training if norm._use_global_stats is None else norm._use_global_stats
    running = {Arg.MEAN: view(norm._mean), Arg.VARIANCE: view(norm._variance)}
    statistics = running if stored else {role: np.empty_like(array) for role, array in running.items()}
    flags = _SCALE_AND_SHIFT | _GIVEN_STATISTICS * stored | _THEN_RELU * relu
    data, epsilon, mode = layout(x), float(norm._epsilon), _TRAINING if keep or not stored else _INFERENCE
    forward = Spec("batch_normalization_forward", (mode, data, data, epsilon, flags))
    # In place, the kernel is up to 25 times as slow, since its stores bypass the cache.
    y, mask = channels_last(x.shape, x.dtype), {Arg.WORKSPACE: kernel(forward).buffer(Arg.WORKSPACE)}
    inputs = {Arg.SRC: x, Arg.SCALE: view(norm.weight)}
    given, found = (statistics, {}) if stored else ({}, statistics)
    kernel(forward)({**inputs, Arg.SHIFT: view(norm.bias), **given}, {Arg.DST: y, **mask, **found})
    for role, value in found.items():
        running[role] *= norm._momentum
        running[role] += (1 - norm._momentum) * value

    def backward(dy: np.ndarray) -> np.ndarray:
        dx = channels_last(x.shape, x.dtype)
        outputs = {Arg.DIFF_SCALE: gradients.of(norm.weight), Arg.DIFF_SHIFT: gradients.of(norm.bias)}
        spec = Spec("batch_normalization_backward", (_BACKWARD, data, data, data, epsilon, flags, forward))
        kernel(spec)({**inputs, **statistics, **mask, Arg.DIFF_DST: dy}, {Arg.DIFF_SRC: dx, **outputs})
        return dx

    return y, backward


def add(x: np.ndarray, other: np.ndarray, then_relu: float | None = None) -> np.ndarray:
    """In place. `then_relu` is a leaky ReLU's slope."""
    then = () if then_relu is None else ((_RELU, then_relu),)
    spec = Spec("binary", (_ADD, layout(x), layout(other), layout(x)), then)
    kernel(spec)({Arg.SRC: x, Arg.SRC_1: other}, {Arg.DST: x})
    return x


def rectify(x: np.ndarray, slope: float, residual: np.ndarray | None) -> Backward:
    """Leaky ReLU of `x + residual`, in place in both directions."""
    data = layout(x)
    forward = Spec("eltwise_forward", (_TRAINING, _RELU_BY_OUTPUT, data, data, slope, 0.0))
    if residual is None:
        kernel(forward)({Arg.SRC: x}, {Arg.DST: x})
    else:
        add(x, residual, slope)

    def backward(dy: np.ndarray) -> np.ndarray:
        spec = Spec("eltwise_backward", (_RELU_BY_OUTPUT, data, data, data, slope, 0.0, forward))
        kernel(spec)({Arg.DST: x, Arg.DIFF_DST: dy}, {Arg.DIFF_SRC: dy})
        return dy

    return backward


def max_pool(x: np.ndarray) -> tuple[np.ndarray, Backward]:
    """3x3 at stride 2, padded."""
    return _halve(x, _MAX, 3, 1)


def average_pool(x: np.ndarray) -> tuple[np.ndarray, Backward]:
    """2x2 at stride 2. An odd last row or column is averaged alone."""
    return _halve(x, _MEAN_OF_REAL_PIXELS, 2, 0)


def _halve(x: np.ndarray, algorithm: int, size: int, padding: int) -> tuple[np.ndarray, Backward]:
    shape, sides = x.shape, x.shape[2:]
    y = channels_last((*shape[:2], *((side + 1) // 2 for side in sides)), x.dtype)
    overhang = tuple(size - padding - 2 + side % 2 for side in sides)
    arguments: tuple[Any, ...] = (
        algorithm,
        layout(x),
        layout(y),
        (2, 2),
        (size, size),
        (0, 0),
        (padding, padding),
        overhang,
    )
    forward = Spec("pooling_forward", (_TRAINING, *arguments))
    winners = {Arg.WORKSPACE: kernel(forward).buffer(Arg.WORKSPACE)}
    kernel(forward)({Arg.SRC: x}, {Arg.DST: y, **winners})

    def backward(dy: np.ndarray) -> np.ndarray:
        dx = channels_last(shape, dy.dtype)
        kernel(Spec("pooling_backward", (*arguments, forward)))({Arg.DIFF_DST: dy, **winners}, {Arg.DIFF_SRC: dx})
        return dx

    return y, backward
