"""A convolution of small pictures as one matrix product, over a copy of every window.

There the filters outweigh the pictures, and a convolution kernel spends its time on converting them to its own layout.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from paddle import nn

from toolkit.modeling.cpu.autograd import Gradients, view
from toolkit.modeling.cpu.matrices import as_type, multiply, pixels
from toolkit.modeling.cpu.onednn import channels_last, copy

_MOST_PIXELS_PER_FILTER = 2


def pays(conv: nn.Layer, output_shape: tuple[int, ...]) -> bool:
    count, filters, *sides = output_shape
    plain = max(*conv._dilation, conv._groups) == 1 and conv.bias is None
    return plain and count * math.prod(sides) <= _MOST_PIXELS_PER_FILTER * filters


def convolve(gradients: Gradients, conv: nn.Layer, x: np.ndarray, y: np.ndarray, to_input: bool) -> Callable[..., Any]:
    """Write `conv(x)` into `y`, and give the backward step."""
    (count, channels, height, width), (top, left) = x.shape, conv._updated_padding
    inside = np.s_[:, top : top + height, left : left + width]

    def padded(dtype: np.dtype | type) -> tuple[np.ndarray, np.ndarray]:
        """Zeros `[N, H, W, C]`, and a view of their windows in the order of Paddle's filters."""
        zeros = np.zeros((count, height + 2 * top, width + 2 * left, channels), dtype)
        windows = sliding_window_view(zeros, conv._kernel_size, axis=(1, 2), writeable=True)
        return zeros, windows[:, :: conv._stride[0], :: conv._stride[1]]

    pictures, windows = padded(x.dtype)
    pictures[inside] = x.transpose(0, 2, 3, 1)
    columns = np.empty(windows.shape, x.dtype)
    for row, column in np.ndindex(*conv._kernel_size):  # NumPy would copy the whole in runs of one filter row.
        columns[..., row, column] = windows[..., row, column]
    weights = as_type(view(conv.weight).reshape(y.shape[1], -1), x.dtype)
    columns = columns.reshape(-1, weights.shape[1])
    multiply(columns, weights.T, pixels(y))

    def backward(dy: np.ndarray) -> np.ndarray | None:
        if gradients.wanted(conv.weight):
            multiply(pixels(dy).T, columns, gradients.of(conv.weight).reshape(weights.shape))
        if not to_input:
            return None
        total, windows = padded(np.float32)
        parts = np.empty(windows.shape, np.float32)
        multiply(pixels(dy), weights, parts.reshape(columns.shape))
        for row, column in np.ndindex(*conv._kernel_size):
            windows[..., row, column] += parts[..., row, column]
        dx = np.ascontiguousarray(total[inside]).transpose(0, 3, 1, 2)
        return copy(dx, channels_last(dx.shape, dy.dtype))

    return backward
