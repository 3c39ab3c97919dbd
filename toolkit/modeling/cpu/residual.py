"""A whole ResNet as one operation, so that its activations stay channels-last from the first layer to the last."""

from collections.abc import Sequence

import numpy as np
import paddle
from paddle import Tensor, nn

from toolkit.modeling.cpu import ops
from toolkit.modeling.cpu.convolution import Conv2D
from toolkit.modeling.cpu.onednn import channels_last, copy, has_bfloat16
from toolkit.modeling.cpu.tape import Backward, Tape, differentiable, is_watched, suits, view
from toolkit.modeling.layers import Block, ConvBN, TemporalShift

_SLOPES = {"relu": 0.0, "leaky_relu": 0.01}
_KNOWN_LAYERS = (Block, ConvBN, TemporalShift, Conv2D, nn.Conv2D, nn.BatchNorm2D)


def can_run(net: nn.Layer, x: Tensor) -> bool:
    """False if someone has replaced a layer or is watching one, since then each must really be called."""
    # A lone 32 x 32 image ends as one value a channel, for which Paddle's BatchNorm has a rule of its own.
    if not suits(x) or (x.shape[0] == 1 and max(x.shape) <= 32):
        return False
    return suits(net.parameters()[0]) and all(map(_is_known, net.sublayers()))


def run(stem: Sequence[ConvBN], blocks: Sequence[Block], frames: Tensor, data_format: str, bfloat16: bool) -> Tensor:
    def channels_first(array: np.ndarray) -> np.ndarray:
        return array if data_format == "NCHW" else array.transpose(0, 3, 1, 2)

    def packed(array: np.ndarray) -> np.ndarray:
        return copy(channels_first(array), channels_last(channels_first(array).shape))

    def forward(tape: Tape) -> Tensor:
        tape.bfloat16 = bfloat16 and has_bfloat16()
        if tape.learns(frames):
            tape.steps.append(lambda dx: copy(dx, channels_first(tape.gradient(frames))))
        x = _layers(tape, stem, blocks, packed(view(frames)))
        features = paddle.empty(x.shape if data_format == "NCHW" else x.transpose(0, 2, 3, 1).shape, "float32")
        copy(x, channels_first(view(features)))
        tape.steps.append(packed)
        return features

    return differentiable(forward, [frames, *(weight for layer in (*stem, *blocks) for weight in layer.parameters())])


def _is_known(layer: nn.Layer) -> bool:
    if isinstance(layer, ConvBN) and layer.act and layer.act not in _SLOPES:
        return False
    return type(layer) in _KNOWN_LAYERS and not is_watched(layer)


def _layers(tape: Tape, stem: Sequence[ConvBN], blocks: Sequence[Block], x: np.ndarray) -> np.ndarray:
    """Nothing is recorded or kept before the first layer that learns, so frozen stages cost only their forward pass."""
    for layer in stem:
        x = _conv_bn(tape, tape.steps, layer, x, bool(tape.steps))
    x, backward = ops.max_pool(x)
    if tape.steps:
        tape.steps.append(backward)
    for block in blocks:
        x = _block(tape, block, x, bool(tape.steps))
    return x


def _conv_bn(tape: Tape, steps: list[Backward], layer: ConvBN, x: np.ndarray, to_input: bool) -> np.ndarray:
    conv, norm = layer.children()
    keep = to_input or tape.learns(conv.weight, norm.weight, norm.bias)
    slope = _SLOPES[layer.act] if layer.act else None
    y = channels_last(ops.convolved_shape(conv, x.shape))
    recorded = [ops.convolve(tape, conv, x, y, to_input)]
    y, backward = ops.normalise(tape, norm, y, relu=slope == 0, keep=keep)
    recorded.append(backward)
    if slope:
        recorded.append(ops.rectify(y, slope, None))
    if keep:
        steps += recorded
    return y


def _block(tape: Tape, block: Block, x: np.ndarray, to_input: bool) -> np.ndarray:
    branch: list[Backward] = []
    side: list[Backward] = []
    y = shortcut = x
    if block.pools:
        shortcut, unpool = ops.average_pool(x)
        side += [unpool] if to_input else []
    if block.short is not None:
        shortcut = _conv_bn(tape, side, block.short, shortcut, to_input)
    if block.shift is not None:
        frames, ratio = block.shift.num_seg, block.shift.ratio
        y = ops.shift_in_place(copy(x, channels_last(x.shape)), frames, ratio)
        branch += [lambda dy: ops.shift_in_place(dy, frames, ratio, reverse=True)] if to_input else []
    for layer in block.branch:
        y = _conv_bn(tape, branch, layer, y, bool(branch) or to_input)
    rectified = ops.rectify(y, _SLOPES[block.act], shortcut)

    def backward(dy: np.ndarray) -> np.ndarray | None:
        dy = rectified(dy)  # Both paths start with a step that leaves this unchanged.
        ends = [_unwind(path, dy) for path in (branch, side)]
        return ops.add(*ends) if to_input else None

    if branch or side:
        tape.steps.append(backward)
    return y


def _unwind(steps: list[Backward], gradient: np.ndarray) -> np.ndarray:
    while steps:
        gradient = steps.pop()(gradient)
    return gradient
