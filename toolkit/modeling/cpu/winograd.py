"""A float32 3x3 convolution of channels-last arrays in a quarter of the multiplications (Lavin and Gray, 2016).

Pictures are cut into tiles of 4 x 4 outputs. Tiles and filters are taken as polynomials and evaluated at 6 x 6 points,
where convolving is one matrix product a point. Every step is linear, so the backward pass is the same steps transposed.
"""

import math
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from paddle import nn

from toolkit.modeling.cpu import onednn
from toolkit.modeling.cpu.autograd import Gradients, view
from toolkit.modeling.cpu.matrices import multiply
from toolkit.modeling.cpu.onednn import channels_last, copy

_TILE, _POINTS = 4, 6
# Evaluating a picture costs in proportion to its side, and convolving to its channels.
_FEWEST_CHANNELS, _CHANNELS_PER_SIDE = 128, 4


def _powers(count: int) -> np.ndarray:
    """Evaluates a polynomial of `count` terms. The last point is infinity; the others keep rounding errors small."""
    return np.vstack([np.vander([0, 2 / 3, -2 / 3, 3 / 2, -3 / 2], count, increasing=True), np.eye(count)[-1]])


# Points are ordered by their place across, and then down.
_FILTER = np.einsum("dr,ac->adrc", _powers(3), _powers(3)).reshape(-1, 9).astype(np.float32)


def pays(conv: nn.Layer, shape: tuple[int, ...]) -> bool:
    plain = list(conv._kernel_size) == [3, 3] and max(*conv._stride, *conv._dilation, conv._groups) == 1
    if not plain or list(conv._updated_padding) != [1, 1] or conv.bias is not None:
        return False
    repays_filters = shape[0] * math.prod(shape[2:]) >= conv.weight.shape[0]
    fewest_channels = max(_FEWEST_CHANNELS, _CHANNELS_PER_SIDE * max(shape[2:]))
    return repays_filters and min(conv.weight.shape[:2]) >= fewest_channels


def convolve(gradients: Gradients, conv: nn.Layer, x: np.ndarray, y: np.ndarray, to_input: bool) -> Callable[..., Any]:
    """Write `conv(x)` into `y`, and give the backward step."""
    shape, weights = x.shape, view(conv.weight)
    filters = _empty(_POINTS**2, *weights.shape[:2])
    multiply(_FILTER, weights.reshape(-1, 9).T, filters.reshape(_POINTS**2, -1))
    tiles = _to_points(x, _for_input)
    _from_points(_products(tiles, filters.transpose(0, 2, 1)), _for_output, y)

    def backward(dy: np.ndarray) -> np.ndarray | None:
        outputs = _to_points(dy, _for_output)
        if gradients.wanted(conv.weight):
            at_points = _products(outputs.transpose(0, 2, 1), tiles).reshape(_POINTS**2, -1)
            multiply(at_points.T, _FILTER, gradients.of(conv.weight).reshape(-1, 9))
        return _from_points(_products(outputs, filters), _for_input, channels_last(shape)) if to_input else None

    return backward


@cache
def _for_input(side: int) -> np.ndarray:
    return _tiled(np.linalg.inv(_powers(_POINTS)).T, side, padding=1)


@cache
def _for_output(side: int) -> np.ndarray:
    return _tiled(_powers(_TILE), side, padding=0)


def _tiled(matrix: np.ndarray, side: int, padding: int) -> np.ndarray:
    """`[points * tiles, side]`, which applies `matrix` to every tile of a line. Beyond the line's ends are zeros."""
    starts = range(0, side, _TILE)
    whole = np.zeros((_POINTS, len(starts), side + _POINTS), np.float32)
    for tile, start in enumerate(starts):
        whole[:, tile, start : start + matrix.shape[1]] = matrix
    return np.ascontiguousarray(whole[..., padding : padding + side]).reshape(-1, side)


def _to_points(pictures: np.ndarray, matrix_for: Callable[[int], np.ndarray]) -> np.ndarray:
    """`[points, tiles, channels]`."""
    count, channels, height, width = pictures.shape
    down, across = matrix_for(height), matrix_for(width)
    rows = _empty(height, width, count, channels)
    copy(pictures, rows.transpose(2, 3, 0, 1))
    halfway = _products(_each(across, height), rows.reshape(height, width, -1))
    points = _products(_each(down, _POINTS), halfway.reshape(height, _POINTS, -1).transpose(1, 0, 2))
    return points.reshape(_POINTS**2, -1, channels)


def _from_points(points: np.ndarray, matrix_for: Callable[[int], np.ndarray], pictures: np.ndarray) -> np.ndarray:
    """The transpose of `_to_points`, written into `pictures`."""
    count, channels, height, width = pictures.shape
    down, across = matrix_for(height), matrix_for(width)
    halfway = _empty(height, len(across), count * channels)
    by_point = halfway.reshape(height, _POINTS, -1).transpose(1, 0, 2)
    _products(_each(down.T, _POINTS), points.reshape(_POINTS, len(down), -1), by_point)
    rows = _products(_each(across.T, height), halfway)
    return copy(rows.reshape(height, width, count, channels).transpose(2, 3, 0, 1), pictures)


def _products(lefts: np.ndarray, rights: np.ndarray, targets: np.ndarray | None = None) -> np.ndarray:
    targets = _empty(*lefts.shape[:2], rights.shape[2]) if targets is None else targets
    for left, right, target in zip(lefts, rights, targets, strict=True):
        multiply(left, right, target)
    return targets


def _each(matrix: np.ndarray, times: int) -> np.ndarray:
    return np.broadcast_to(matrix, (times, *matrix.shape))


def _empty(*shape: int) -> np.ndarray:
    return onednn.aligned(4 * math.prod(shape)).view(np.float32).reshape(shape)
