"""A whole ResNet as one operation, so that its activations stay channels-last from the first layer to the last."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import paddle
from paddle import Tensor, nn

from toolkit.modeling.cpu import ops, pointwise
from toolkit.modeling.cpu.autograd import Backward, Gradients, differentiable, is_watched, suits, unwind, view
from toolkit.modeling.cpu.convolution import Conv2D, training_method
from toolkit.modeling.cpu.onednn import channels_last, copy
from toolkit.modeling.cpu.rounding import factor_type
from toolkit.modeling.cpu.shift import EVERYTHING, moved, shift_moves
from toolkit.modeling.layers import Block, ConvBN, TemporalShift

_SLOPES = {"relu": 0.0, "leaky_relu": 0.01}
_KNOWN_LAYERS = (Block, ConvBN, TemporalShift, Conv2D, nn.Conv2D, nn.BatchNorm2D)


def can_run(net: nn.Layer, x: Tensor) -> bool:
    """False if someone has replaced a layer or is watching one, since then each must really be called."""
    # A lone 32 x 32 image ends as one value a channel, for which Paddle's BatchNorm has a rule of its own.
    if not suits(x) or (x.shape[0] == 1 and max(x.shape) <= 32):
        return False
    return suits(net.parameters()[0]) and all(map(_is_known, net.sublayers()))


def run(stem: Sequence[ConvBN], blocks: Sequence[Block], frames: Tensor, data_format: str) -> Tensor:
    """Any stem with its max pool, and the blocks. Under `rounding.bfloat16`, activations are bfloat16 too."""
    stored = factor_type()

    def channels_first(array: np.ndarray) -> np.ndarray:
        return array if data_format == "NCHW" else array.transpose(0, 3, 1, 2)

    def packed(array: np.ndarray) -> np.ndarray:
        return copy(channels_first(array), channels_last(channels_first(array).shape, stored))

    def forward(gradients: Gradients) -> tuple[Tensor, list[Backward]]:
        steps: list[Backward] = []
        if gradients.wanted(frames):
            steps.append(lambda dx: copy(dx, channels_first(gradients.of(frames))))
        x = _Pass(gradients).net(stem, blocks, packed(view(frames)), steps)
        features = paddle.empty(x.shape if data_format == "NCHW" else x.transpose(0, 2, 3, 1).shape, "float32")
        copy(x, channels_first(view(features)))
        return features, [*steps, packed]

    layers: list[nn.Layer] = [*stem, *blocks]
    return differentiable(forward, [frames, *(weight for layer in layers for weight in layer.parameters())])


def _is_known(layer: nn.Layer) -> bool:
    if isinstance(layer, ConvBN) and layer.act and layer.act not in _SLOPES:
        return False
    return type(layer) in _KNOWN_LAYERS and not is_watched(layer)


@dataclass(frozen=True)
class _Pass:
    """Each method gives a layer's output, and adds its backward steps to `steps`.

    Nothing is added or kept before the first layer that learns, so frozen stages cost only their forward pass.
    """

    gradients: Gradients

    def net(self, stem: Sequence[ConvBN], blocks: Sequence[Block], x: np.ndarray, steps: list[Backward]) -> np.ndarray:
        for layer in stem:
            x = self.conv_bn(layer, x, steps, to_input=bool(steps))
        if stem:
            x, unpool = ops.max_pool(x)
            steps += [unpool] if steps else []
        for block in blocks:
            x = self.block(block, x, steps)
        return x

    def conv_bn(
        self, layer: ConvBN, x: np.ndarray, steps: list[Backward], to_input: bool, shift: TemporalShift | None = None
    ) -> np.ndarray:
        conv, norm = layer.children()
        keep = to_input or self.gradients.wanted(conv.weight, norm.weight, norm.bias)
        slope = _SLOPES[layer.act] if layer.act else None
        y = channels_last(ops.convolved_shape(conv, x.shape), x.dtype)
        convolved = self.convolve(conv, x, y, to_input, shift)
        y, normalised = ops.normalise(self.gradients, norm, y, relu=slope == 0, keep=keep)
        leaked = [ops.rectify(y, slope, None)] if slope else []
        steps += [convolved, normalised, *leaked] if keep else []
        return y

    def convolve(
        self, conv: nn.Layer, x: np.ndarray, y: np.ndarray, to_input: bool, shift: TemporalShift | None
    ) -> Callable[..., Any]:
        """Write `conv(shift(x))` into `y`. The backward step can add the input's gradient `onto` another."""
        moves = shift_moves(x.shape, shift.num_seg, shift.ratio) if shift else [EVERYTHING]
        if pointwise.is_pointwise(conv):
            return pointwise.convolve(self.gradients, conv, x, y, to_input, moves)
        x = moved(x, moves) if shift else x
        if method := training_method(self.gradients, conv, x.shape, x.dtype.type):
            convolved = method(self.gradients, conv, x, y, to_input)
        else:
            convolved = ops.convolve(self.gradients, conv, x, y, to_input, x.dtype.type)

        def backward(dy: np.ndarray, onto: np.ndarray | None = None) -> np.ndarray | None:
            if (dx := convolved(dy)) is None:
                return None
            dx = moved(dx, moves, backward=True) if shift else dx
            return dx if onto is None else ops.add(dx, onto)

        return backward

    def block(self, block: Block, x: np.ndarray, steps: list[Backward]) -> np.ndarray:
        branch: list[Backward] = []
        side: list[Backward] = []
        shortcut, to_input = x, bool(steps)
        if block.pools:
            shortcut, unpool = ops.average_pool(x)
            side += [unpool] if to_input else []
        if block.short is not None:
            shortcut = self.conv_bn(block.short, shortcut, side, to_input)
        y = self.conv_bn(block.branch[0], x, branch, to_input, block.shift)
        for layer in block.branch[1:]:
            y = self.conv_bn(layer, y, branch, bool(branch))
        rectified = ops.rectify(y, _SLOPES[block.act], shortcut)

        def backward(dy: np.ndarray) -> np.ndarray:
            dy = rectified(dy)  # Both paths start with a step that leaves this unchanged.
            from_side = unwind(side, dy)
            if to_input:
                branch[0] = partial(branch[0], onto=from_side)  # type: ignore[call-arg]
            return unwind(branch, dy)

        steps += [backward] if branch or side else []
        return y
