"""Rescales a graph's channels so that they round better, and tells how much noise is left in each layer.

A few channels often dwarf the rest, and would leave those only a few of the 255 steps. Shrinking them and growing their
weights to match keeps the graph's function (SmoothQuant; Xiao et al., 2023). Moving all of the difference into the
weights would spoil those instead, so each stream takes the strength that adds the least noise.
"""

import numpy as np

from toolkit.exporting.int8.editor import Editor
from toolkit.exporting.int8.measuring import Channels
from toolkit.exporting.int8.nodes import filters_of
from toolkit.exporting.int8.streams import find_streams

_STEPS = 255
_TINY = 1e-12
_STRENGTHS = np.linspace(0, 1, 9)
# A channel that was nearly silent in the calibration need not be so on other samples.
_LEAST_SHARE_OF_MEAN = 0.25


class _Layer:
    def __init__(self, filters: np.ndarray, channels: Channels, levels: int) -> None:
        self._peaks, self._window, self._channels, self._levels = (
            np.abs(filters).max(axis=3),
            filters.shape[3],
            channels,
            levels,
        )
        self.gains = np.square(filters).sum(axis=(1, 3), dtype=float)

    def noise(self, divisors: np.ndarray) -> float:
        """The share of its output that rounding its input and weights would make.

        It is a mean over the groups, since in a depthwise layer a weak channel has no strong one to hide behind.
        """
        x, by_group = self._channels.divided(divisors), divisors.reshape(self.gains.shape)
        gains, squares = self.gains * by_group**2, x.mean_square.reshape(by_group.shape)
        input_step = (max(x.high.max(), 0) - min(x.low.min(), 0)) / _STEPS
        weight_steps = (self._peaks * by_group[:, None]).max(axis=2) / self._levels
        of_weights = np.square(weight_steps, dtype=float).sum(axis=1) * self._window * squares.sum(axis=1)
        noise = (input_step**2 * gains.sum(axis=1) + of_weights) / 12
        signal = (gains * np.maximum(squares - x.mean.reshape(by_group.shape) ** 2, 0)).sum(axis=1)
        return float(np.mean(noise / (signal + noise + _TINY)))


def smooth(graph: Editor, inputs: dict[str, Channels], levels: int) -> dict[str, float]:
    """Changes the graph and its layers' `inputs`. `levels` is the largest whole number that a weight may become."""
    for stream in find_streams(graph, inputs):
        layers = [_Layer(filters_of(graph, node), inputs[node.name], levels) for node in stream.read]
        reach = np.max([np.maximum(inputs[node.name].high, -inputs[node.name].low) for node in stream.read], axis=0)
        norms = np.sqrt(np.sum([layer.gains.ravel() for layer in layers], axis=0))
        reach, norms = (np.maximum(sizes / (sizes.mean() + _TINY), _LEAST_SHARE_OF_MEAN) for sizes in (reach, norms))
        choices = np.array(
            [np.ones_like(reach), *(reach**each / norms ** (1 - each) for each in _STRENGTHS)], np.float32
        )
        divisors = choices[np.argmin([sum(layer.noise(choice) for layer in layers) for choice in choices])]
        if (divisors != 1).any():
            stream.divide(graph, divisors)
            inputs |= {node.name: inputs[node.name].divided(divisors) for node in stream.read}
    return {
        node.name: _Layer(filters_of(graph, node), x, levels).noise(np.ones(len(x.low), np.float32))
        for node in graph.nodes
        if (x := inputs.get(node.name))
    }
