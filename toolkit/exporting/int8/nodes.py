"""Tells the kinds of node apart, and reads and writes a layer's weights in one form for all."""

from typing import Any

import numpy as np
from onnx import NodeProto, helper

from toolkit.exporting.int8.editor import Editor


def attribute(node: NodeProto, name: str, default: Any = None) -> Any:
    return next((helper.get_attribute_value(each) for each in node.attribute if each.name == name), default)


def has_weights(graph: Editor, node: NodeProto) -> bool:
    if node.op_type not in ("Conv", "MatMul") or not all(map(graph.is_constant, node.input[1:])):
        return False
    if node.op_type == "MatMul":
        return graph.value(node.input[1]).ndim == 2
    return not is_shift(graph, node) and not _makes_tokens(node)


def is_shift(graph: Editor, node: NodeProto) -> bool:
    """A convolution that only moves each channel's values about."""
    if node.op_type != "Conv" or len(node.input) > 2 or not graph.is_constant(node.input[1]):
        return False
    rows = (weights := graph.value(node.input[1])).reshape(len(weights), -1)
    is_depthwise = weights.shape[:2] == (attribute(node, "group", 1), 1)
    return bool(is_depthwise and (rows.max(axis=1) == 1).all() and np.count_nonzero(rows) == len(rows))


def _makes_tokens(conv: NodeProto) -> bool:
    """A transformer's first layer, whose patches do not overlap. It is little work, and all else builds on it."""
    sides = attribute(conv, "kernel_shape", [1])
    return bool(max(sides) > 1 and sides == attribute(conv, "strides"))


def filters_of(graph: Editor, layer: NodeProto) -> np.ndarray:
    """`[groups, outputs of a group, inputs of a group, window]`."""
    weights, groups = graph.value(layer.input[1]), attribute(layer, "group", 1)
    if layer.op_type != "Conv":
        return weights.T[None, :, :, None]
    return weights.reshape(groups, len(weights) // groups, weights.shape[1], -1)


def set_filters(graph: Editor, layer: NodeProto, filters: np.ndarray) -> None:
    weights = filters.reshape(graph.value(layer.input[1]).shape) if layer.op_type == "Conv" else filters[0, :, :, 0].T
    layer.input[1] = graph.constant(weights.astype(np.float32))


def as_gemm(graph: Editor, linear: NodeProto) -> None:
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


def as_leaky_relu(graph: Editor, node: NodeProto) -> None:
    """Tracing writes it as a PRelu, which has no kernel for bytes."""
    if node.op_type == "PRelu" and graph.is_constant(node.input[1]) and graph.value(node.input[1]).size == 1:
        node.op_type = "LeakyRelu"
        node.attribute.append(helper.make_attribute("alpha", graph.value(node.input.pop()).item()))
