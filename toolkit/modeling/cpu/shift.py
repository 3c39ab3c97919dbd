"""The temporal shift on channels-last arrays."""

from typing import NamedTuple

import numpy as np

from toolkit.modeling.cpu.onednn import channels_last


class Move(NamedTuple):
    """Some channels go from these frames to those."""

    source: slice
    target: slice
    channels: slice


EVERYTHING = Move(slice(None), slice(None), slice(0, None))


def shift_moves(shape: tuple[int, ...], frames: int, ratio: float) -> list[Move]:
    """The first move covers every frame. What no move reaches is zero."""
    first, second = (int(np.float32(count * shape[1]) * np.float32(ratio)) for count in (1, 2))
    moves = [EVERYTHING._replace(channels=slice(second, None))]
    for start in range(0, shape[0], frames) if frames > 1 else ():
        early, late = slice(start, start + frames - 1), slice(start + 1, start + frames)
        pair = Move(early, late, slice(0, first)), Move(late, early, slice(first, second))
        moves += [move for move in pair if move.channels.start < move.channels.stop]
    return moves


def moved(x: np.ndarray, moves: list[Move], backward: bool = False) -> np.ndarray:
    y = channels_last(x.shape, x.dtype)
    y[:, : moves[0].channels.start] = 0
    for source, target, channels in moves:
        y[source if backward else target, channels] = x[target if backward else source, channels]
    return y
