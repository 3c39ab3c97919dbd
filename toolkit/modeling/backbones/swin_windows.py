"""The geometry of shifted windows over a [N, T, H, W, C] grid of tokens."""

import math
from collections.abc import Sequence

import numpy as np
import paddle
from paddle import Tensor

from toolkit.runtime.transfer import to_device

_APART = -100.0  # Added to the attention logit of two tokens that only the cyclic shift made neighbours.
_GRID_AXES = (1, 2, 3)


def pad_to_multiple(x: Tensor, multiples: Sequence[int], first_axis: int = 1) -> Tensor:
    """Add zeros at the far end of each axis until its length is a multiple."""
    for axis, multiple in enumerate(multiples, first_axis):
        missing = -x.shape[axis] % multiple
        if missing:
            edge = paddle.zeros_like(paddle.slice(x, [axis], [0], [1]))
            x = paddle.concat([x, *[edge] * missing], axis)
    return x


def offset_rows(window: Sequence[int], tokens: int) -> Tensor:
    """For each pair of a window's first `tokens` tokens, the row of their offset in the bias table."""
    spans = [2 * side - 1 for side in window]
    places = np.arange(math.prod(spans)).reshape(spans)[: window[0], : window[1], : window[2]].ravel()
    chosen = to_device(places[:tokens], dtype="int64")
    return chosen.unsqueeze(1) - chosen.unsqueeze(0) + int(places[-1])


class Windows:
    """Cuts a grid into windows and puts it together again. An axis that fits one window is not shifted."""

    def __init__(self, grid: Sequence[int], window: Sequence[int], *, shifted: bool) -> None:
        sides = np.minimum(grid, window)
        counts = np.ceil(grid / sides).astype(int)
        self.grid, self.sides, self.counts = list(grid), sides.tolist(), counts.tolist()
        self.shift = (sides // 2 * (counts > 1) * shifted).tolist()
        self.padded = (counts * sides).tolist()
        self.nested = np.stack([counts, sides], axis=1).ravel().tolist()  # Each axis as (windows, side).
        self.tokens = math.prod(self.sides)
        self.mask = self._mask() if any(self.shift) else None

    def split(self, x: Tensor) -> Tensor:
        """[N, T, H, W, C] to [N * windows, tokens, C]."""
        width = x.shape[-1]
        x = self._roll(pad_to_multiple(x, self.sides), -1)
        x = x.reshape([-1, *self.nested, width]).transpose([0, 1, 3, 5, 2, 4, 6, 7])
        return x.reshape([-1, self.tokens, width])

    def join(self, x: Tensor) -> Tensor:
        """The inverse of `split`."""
        width = x.shape[-1]
        x = x.reshape([-1, *self.counts, *self.sides, width]).transpose([0, 1, 4, 2, 5, 3, 6, 7])
        x = self._roll(x.reshape([-1, *self.padded, width]), 1)
        return x if self.padded == self.grid else paddle.slice(x, _GRID_AXES, [0, 0, 0], self.grid)

    def _roll(self, x: Tensor, direction: int) -> Tensor:
        return paddle.roll(x, [direction * step for step in self.shift], _GRID_AXES) if any(self.shift) else x

    def _mask(self) -> Tensor:
        """[windows, 1, tokens, tokens]. Only the region numbers are constants, which keeps an export small."""
        t, h, w = [np.arange(self.padded[axis])[::-1] < self.shift[axis] for axis in range(3)]
        regions = 4 * t[:, None, None] + 2 * h[:, None] + w
        regions = regions.reshape(self.nested).transpose(0, 2, 4, 1, 3, 5).reshape(-1, 1, self.tokens)
        numbers = to_device(regions.astype("float32"))
        return (numbers.unsqueeze(2) - numbers.unsqueeze(3)).abs().clip(max=1.0) * _APART
