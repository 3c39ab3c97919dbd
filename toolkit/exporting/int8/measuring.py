"""Runs the calibration views through a float graph, and notes what its tensors hold."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import onnx

from toolkit.exporting.int8.editor import Editor
from toolkit.exporting.int8.nodes import filters_of, has_weights
from toolkit.inference.runners import INPUT, onnx_session


@dataclass(frozen=True)
class Channels:
    """What each channel of a layer's input held."""

    low: np.ndarray
    high: np.ndarray
    mean: np.ndarray
    mean_square: np.ndarray

    def divided(self, divisors: np.ndarray) -> "Channels":
        return Channels(self.low / divisors, self.high / divisors, self.mean / divisors, self.mean_square / divisors**2)


def layer_inputs(model: onnx.ModelProto, views: Sequence[np.ndarray]) -> dict[str, Channels]:
    """By name, for the convolutions and for the linear layers that work on tokens.

    A layer that has one row or one pixel for each picture costs next to nothing, and stays in float. That covers the
    classifier, and the kernels of a no-config model, whose distances are small differences of large numbers.
    """
    graph, taps = Editor(model), {}
    layers = [node for node in graph.nodes if has_weights(graph, node)]
    for node in layers:
        if node.op_type == "Conv":
            rows, axes = node.input[0], [0, *range(2, graph.value(node.input[1]).ndim)]
        else:
            shape = graph.constant(np.array([-1, filters_of(graph, node).shape[2]], np.int64))
            rows, axes = graph.add("Reshape", [node.input[0], shape], node), [0]
        reductions = ("ReduceMin", "ReduceMax", "ReduceMean", "ReduceSumSquare")
        taps[node.name] = [graph.add(op, [rows], node, axes=axes, keepdims=0) for op in reductions]
        taps[node.name].append(graph.add("Shape", [node.input[0]], node))
    found, measured = _run(graph, taps, views), {}
    for node in layers:
        low, high, mean, squares, shapes = found[node.name]
        places = shapes[:, 2:] if node.op_type == "Conv" else shapes[:, 1:-1]
        if places.prod(axis=1).max() > 1:
            mean_square = squares.sum(axis=0) * low.shape[1] / shapes.prod(axis=1).sum()
            measured[node.name] = Channels(low.min(axis=0), high.max(axis=0), mean.mean(axis=0), mean_square)
    return measured


def ranges(model: onnx.ModelProto, views: Sequence[np.ndarray], names: Collection[str]) -> dict[str, np.ndarray]:
    """The lowest and the highest value of each tensor."""
    graph = Editor(model)
    taps = {
        name: [graph.add(op, [name], graph.consumers[name][0], keepdims=0) for op in ("ReduceMin", "ReduceMax")]
        for name in names
    }
    return {
        name: np.array([low.min(), high.max()], np.float32) for name, (low, high) in _run(graph, taps, views).items()
    }


def _run(graph: Editor, taps: Mapping[str, list[str]], views: Sequence[np.ndarray]) -> dict[str, list[np.ndarray]]:
    """The value of each tap, with a leading axis of views."""
    if not taps:
        return {}
    tapped, names = graph.finish(), [name for outputs in taps.values() for name in outputs]
    tapped.graph.output.extend(onnx.ValueInfoProto(name=name) for name in names)
    session = onnx_session(tapped.SerializeToString(), in_order=True, on_cpu=True)
    runs = [dict(zip(names, session.run(names, {INPUT: view[None, None]}), strict=True)) for view in views]
    return {key: [np.array([run[name] for run in runs], float) for name in outputs] for key, outputs in taps.items()}
