"""The layers that are worth quantising, what they are given, and how much rounding would disturb each."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import onnx
from onnx import NodeProto

from toolkit.exporting.int8.editor import Editor
from toolkit.inference.runners import INPUT, onnx_session

_STEPS = 255
_TINY = 1e-12
_STRENGTHS = np.linspace(0, 1, 9)


@dataclass(frozen=True)
class Channels:
    """What each channel of a layer's input held, over the calibration views."""

    low: np.ndarray
    high: np.ndarray
    mean: np.ndarray
    mean_square: np.ndarray

    @property
    def variance(self) -> np.ndarray:
        return np.maximum(self.mean_square - self.mean**2, 0)

    def rounding_variance(self, divisors: np.ndarray | float = 1.0) -> float:
        """Of the error that one step size for all channels adds to each, once they are divided."""
        span = max((self.high / divisors).max(), 0) - min((self.low / divisors).min(), 0)
        return float((span / _STEPS) ** 2 / 12)


def smooth(
    model: onnx.ModelProto, views: Sequence[np.ndarray], levels: int
) -> tuple[onnx.ModelProto, dict[str, float]]:
    """An equivalent float graph that rounds better, and for each layer the share of its output that would be noise.

    `levels` is the largest whole number that a weight may become.
    """
    measured, graph, noise = _measure(model, views), Editor(model), {}
    for node in graph.nodes:
        if channels := measured.get(node.name):
            if node.op_type == "Conv":
                noise[node.name] = _noise(graph, node, channels)
            else:
                noise[node.name] = _balance(graph, node, channels, levels)
                _as_gemm(graph, node)
    return graph.finish(), noise


def _measure(model: onnx.ModelProto, views: Sequence[np.ndarray]) -> dict[str, Channels]:
    """Of the convolutions, and of the linear layers that work on tokens.

    A layer that has one row or one pixel for each picture costs next to nothing, and stays in float. That covers the
    classifier, and the kernels of a no-config model, whose distances are small differences of large numbers.
    """
    graph, taps = Editor(model), {}
    for node in graph.nodes:
        if node.op_type not in ("Conv", "MatMul") or not graph.is_constant(node.input[1]):
            continue
        x, shape = node.input[0], graph.value(node.input[1]).shape
        if node.op_type == "MatMul" and len(shape) != 2:
            continue
        if node.op_type == "MatMul":
            rows, axes = graph.add("Reshape", [x, graph.constant(np.array([-1, shape[0]], np.int64))], node), [0]
        else:
            rows, axes = x, [0, *range(2, len(shape))]
        reductions = ("ReduceMin", "ReduceMax", "ReduceMean", "ReduceSumSquare")
        taps[node.name] = [graph.add(op, [rows], node, axes=axes, keepdims=0) for op in reductions]
        taps[node.name].append(graph.add("Shape", [x], node))
    if not taps:
        return {}
    tapped, names = graph.finish(), [name for outputs in taps.values() for name in outputs]
    tapped.graph.output.extend(onnx.ValueInfoProto(name=name) for name in names)
    session = onnx_session(tapped.SerializeToString())
    runs = [dict(zip(names, session.run(names, {INPUT: view[None, None]}), strict=True)) for view in views]
    measured = {}
    for node in (node for node in graph.nodes if node.name in taps):
        low, high, mean, squares, shapes = (np.array([run[name] for run in runs], float) for name in taps[node.name])
        places = shapes[:, 2:] if node.op_type == "Conv" else shapes[:, 1:-1]
        if places.prod(axis=1).max() > 1:
            mean_square = squares.sum(axis=0) * low.shape[1] / shapes.prod(axis=1).sum()
            measured[node.name] = Channels(low.min(axis=0), high.max(axis=0), mean.mean(axis=0), mean_square)
    return measured


def _noise(graph: Editor, conv: NodeProto, channels: Channels) -> float:
    """The mean over the output channels, since in a depthwise layer a weak input has no strong one to hide behind."""
    weights = graph.value(conv.input[1])
    groups = len(channels.low) // weights.shape[1]
    gains = np.square(weights, dtype=float).reshape(groups, len(weights) // groups, weights.shape[1], -1).sum(axis=3)
    signal = (gains * channels.variance.reshape(groups, 1, -1)).sum(axis=2)
    noise = gains.sum(axis=2) * channels.rounding_variance()
    return float(np.mean(noise / (signal + noise + _TINY)))


def _balance(graph: Editor, linear: NodeProto, channels: Channels, levels: int) -> float:
    """Shrinks the input's large channels and grows their weights to match (SmoothQuant; Xiao et al., 2023).

    A transformer has a few channels that dwarf the rest, and would leave those only a few of the 255 steps. Moving all
    of that into the weights would spoil them instead, so each layer takes the strength that adds the least noise.
    """
    weights = graph.value(linear.input[1])
    gains, reach = np.square(weights, dtype=float).sum(axis=1), np.maximum(channels.high, -channels.low)
    reach, norms = (np.maximum(sizes, 0.01 * sizes.mean() + _TINY) for sizes in (reach, np.sqrt(gains)))

    def noise(divisors: np.ndarray) -> float:
        steps = np.abs(weights * divisors[:, None]).max(axis=0) / levels
        of_weights = np.square(steps, dtype=float).sum() / 12 * (channels.mean_square / divisors**2).sum()
        return float(channels.rounding_variance(divisors) * (gains * divisors**2).sum() + of_weights)

    choices = [np.ones_like(reach), *(reach**strength / norms ** (1 - strength) for strength in _STRENGTHS)]
    divisors = min((choice.astype(np.float32) for choice in choices), key=noise)
    linear.input[1] = graph.constant(weights * divisors[:, None])
    source = graph.producer.get(linear.input[0])
    if source and source.op_type == "LayerNormalization" and _takes_factors(graph, source, len(divisors)):
        source.input[1:] = [graph.constant(graph.value(name) / divisors) for name in source.input[1:]]
    else:
        linear.input[0] = graph.add("Mul", [linear.input[0], graph.constant(1 / divisors)], linear)
    return noise(divisors) / float(gains @ channels.variance + _TINY)


def _takes_factors(graph: Editor, norm: NodeProto, width: int) -> bool:
    fixed = all(graph.is_constant(name) and graph.value(name).shape == (width,) for name in norm.input[1:])
    return fixed and len(graph.consumers[norm.output[0]]) == 1


def _as_gemm(graph: Editor, linear: NodeProto) -> None:
    """Takes in the bias and any fixed factor that follow, each of which would cost a pass over the output."""
    x, weights = linear.input[0], graph.value(linear.input[1])
    (inputs, outputs), last = weights.shape, linear
    bias = np.zeros(outputs, np.float32)
    for op in ("Add", "Mul"):
        step = graph.only_consumer(last.output[0], op)
        if step and graph.is_constant(step.input[1]) and (value := graph.value(step.input[1])).shape == (outputs,):
            weights, bias = (weights, value) if op == "Add" else (weights * value, bias * value)
            graph.remove(last)
            last = step
    rows = graph.add("Reshape", [x, graph.constant(np.array([-1, inputs], np.int64))], last)
    product = graph.add("Gemm", [rows, graph.constant(weights), graph.constant(bias)], last, name=linear.name)
    sizes = [graph.add("Shape", [x], last, end=-1), graph.constant(np.array([outputs], np.int64))]
    last.op_type, last.input[:] = "Reshape", [product, graph.add("Concat", sizes, last, axis=0)]
    last.name = f"{last.name}.tokens"
