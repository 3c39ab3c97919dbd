"""A whole ResNet as one operation, so that its activations stay channels-last from the first layer to the last."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import paddle
from paddle import Tensor, nn

from toolkit.modeling.cpu import ops
from toolkit.modeling.cpu.autograd import Backward, Gradients, differentiable, is_watched, suits, unwind, view
from toolkit.modeling.cpu.convolution import Conv2D
from toolkit.modeling.cpu.onednn import channels_last, copy, has_bfloat16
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
    """The stem, a max pool and the blocks."""

    def channels_first(array: np.ndarray) -> np.ndarray:
        return array if data_format == "NCHW" else array.transpose(0, 3, 1, 2)

    def packed(array: np.ndarray) -> np.ndarray:
        return copy(channels_first(array), channels_last(channels_first(array).shape))

    def forward(gradients: Gradients) -> tuple[Tensor, list[Backward]]:
        steps: list[Backward] = []
        if gradients.wanted(frames):
            steps.append(lambda dx: copy(dx, channels_first(gradients.of(frames))))
        x = _Pass(gradients, bfloat16 and has_bfloat16()).net(stem, blocks, packed(view(frames)), steps)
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
    bfloat16: bool

    def net(self, stem: Sequence[ConvBN], blocks: Sequence[Block], x: np.ndarray, steps: list[Backward]) -> np.ndarray:
        for layer in stem:
            x = self.conv_bn(layer, x, steps, to_input=bool(steps))
        x, unpool = ops.max_pool(x)
        steps += [unpool] if steps else []
        for block in blocks:
            x = self.block(block, x, steps)
        return x

    def conv_bn(self, layer: ConvBN, x: np.ndarray, steps: list[Backward], to_input: bool) -> np.ndarray:
        conv, norm = layer.children()
        keep = to_input or self.gradients.wanted(conv.weight, norm.weight, norm.bias)
        slope = _SLOPES[layer.act] if layer.act else None
        y = channels_last(ops.convolved_shape(conv, x.shape))
        convolved = ops.convolve(self.gradients, conv, x, y, to_input, self.bfloat16)
        y, normalised = ops.normalise(self.gradients, norm, y, relu=slope == 0, keep=keep)
        leaked = [ops.rectify(y, slope, None)] if slope else []
        steps += [convolved, normalised, *leaked] if keep else []
        return y

    def block(self, block: Block, x: np.ndarray, steps: list[Backward]) -> np.ndarray:
        branch: list[Backward] = []
        side: list[Backward] = []
        y, shortcut, to_input = x, x, bool(steps)
        if block.pools:
            shortcut, unpool = ops.average_pool(x)
            side += [unpool] if to_input else []
        if block.short is not None:
            shortcut = self.conv_bn(block.short, shortcut, side, to_input)
        if block.shift is not None:
            frames, ratio = block.shift.num_seg, block.shift.ratio
            y = ops.shift_in_place(copy(x, channels_last(x.shape)), frames, ratio)
            branch += [lambda dy: ops.shift_in_place(dy, frames, ratio, reverse=True)] if to_input else []
        for layer in block.branch:
            y = self.conv_bn(layer, y, branch, to_input or bool(branch))
        rectified = ops.rectify(y, _SLOPES[block.act], shortcut)

        def backward(dy: np.ndarray) -> np.ndarray | None:
            dy = rectified(dy)  # Both paths start with a step that leaves this unchanged.
            ends = unwind(branch, dy), unwind(side, dy)
            return ops.add(*ends) if to_input else None

        steps += [backward] if branch or side else []
        return y
