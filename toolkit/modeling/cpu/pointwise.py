"""A 1x1 convolution of channels-last arrays, as matrix products.

They read the weights as Paddle holds them, and find the weights' gradient sooner than a convolution kernel does. They
also take slices, so a temporal shift before the convolution and a sum after its gradient cost no pass over memory.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from paddle import nn

from toolkit.modeling.cpu.autograd import Gradients, view
from toolkit.modeling.cpu.matrices import as_type, multiply, pixels
from toolkit.modeling.cpu.onednn import channels_last, copy
from toolkit.modeling.cpu.shift import Move

_MOST_UNPACKED = 256  # With so few channels on one side, oneDNN multiplies the matrices where they lie.
_COLLIDING_CHANNELS, _CACHE_LINE = 512, 16


def is_pointwise(conv: nn.Layer) -> bool:
    return bool(max(*conv._kernel_size, *conv._stride, conv._groups) == 1 and conv.bias is None)


def convolve(
    gradients: Gradients, conv: nn.Layer, x: np.ndarray, y: np.ndarray, to_input: bool, moves: list[Move]
) -> Callable[..., Any]:
    """Write `conv(moved(x, moves))` into `y`. The backward step can add the input's gradient `onto` another."""
    weights = as_type(view(conv.weight)[:, :, 0, 0], x.dtype)
    for number, (source, target, channels) in enumerate(moves):
        multiply(pixels(x[source])[:, channels], weights[:, channels].T, pixels(y[target]), add=number > 0)

    def backward(dy: np.ndarray, onto: np.ndarray | None = None) -> np.ndarray | None:
        if gradients.wanted(conv.weight):
            total = gradients.of(conv.weight)[:, :, 0, 0]
            total[:, : moves[0].channels.start] = 0
            left, right = (_spaced(dy), _spaced(x)) if min(weights.shape) <= _MOST_UNPACKED else (dy, x)
            for number, (source, target, channels) in enumerate(moves):
                multiply(pixels(left[target]).T, pixels(right[source])[:, channels], total[:, channels], add=number > 0)
        if not to_input:
            return None
        dx = channels_last(x.shape, x.dtype) if onto is None else onto
        if onto is None:
            dx[:, : moves[0].channels.start] = 0
        for source, target, channels in moves:
            multiply(pixels(dy[target]), weights[:, channels], pixels(dx[source])[:, channels], add=onto is not None)
        return dx

    return backward


def _spaced(pictures: np.ndarray) -> np.ndarray:
    """Pixels that lie a multiple of 2 KB apart evict each other from the cache, which halves a product's speed."""
    count, channels, *sides = pictures.shape
    if pictures.dtype != np.float32 or channels % _COLLIDING_CHANNELS:
        return pictures
    return copy(pictures, channels_last((count, channels + _CACHE_LINE, *sides))[:, :channels])
