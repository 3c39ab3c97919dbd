"""Tells ONNX Runtime's quantiser which nodes to take."""

import logging
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import onnx
from onnx import NodeProto, TensorProto, helper, numpy_helper
from onnxruntime import quantization
from onnxruntime.quantization.quant_utils import add_pre_process_metadata

from toolkit.exporting.int8.editor import Editor
from toolkit.exporting.int8.layers import smooth
from toolkit.inference.runners import INPUT, onnx_session

# These run on bytes too, so that nothing is converted between two convolutions.
_LINKS = ("Relu", "Clip", "LeakyRelu", "Add", "MaxPool", "AveragePool", "Concat", "Reshape", "Transpose")


class Quantiser:
    """`layers` names the graph's convolutions and linear layers, those that rounding disturbs most first."""

    def __init__(self, float_graph: Path, views: Sequence[np.ndarray]) -> None:
        self.weight_bits, self._views = 7 if sums_saturate() else 8, views
        self._model, noise = smooth(_with_leaky_relu(onnx.load(float_graph)), views, 2 ** (self.weight_bits - 1) - 1)
        add_pre_process_metadata(self._model)
        self._graph = Editor(self._model)
        self.layers = self._by_noise(noise)

    def write(self, path: Path, layers: Collection[str]) -> None:
        onnx.save(self._model, path)
        nodes = {node.name: node.op_type for node in self._graph.nodes if node.name in layers} | self._links(layers)
        with _without_notes():
            quantization.quantize_static(
                path,
                path,
                _Reader(self._views),
                op_types_to_quantize=sorted(set(nodes.values())),
                nodes_to_quantize=list(nodes),
                per_channel=True,
                reduce_range=self.weight_bits == 7,
                activation_type=quantization.QuantType.QUInt8,
                weight_type=quantization.QuantType.QInt8,
                # A transformer's sums, norms and attention stay in float, so its linear layers give floats.
                extra_options={"OpTypesToExcludeOutputQuantization": ["Gemm"]},
            )

    def _by_noise(self, noise: dict[str, float]) -> list[str]:
        """A convolution also rounds its output, so it answers for the noise in the convolutions that it feeds."""
        ahead: dict[str, float] = {}
        blamed = dict(noise)
        for node in reversed(self._graph.nodes):
            passed_on = ahead.get(node.output[0], 0.0)
            if node.op_type == "Conv" and node.name in noise:
                blamed[node.name], passed_on = max(noise[node.name], passed_on), noise[node.name]
            elif node.op_type not in _LINKS:
                continue
            ahead |= {name: max(ahead.get(name, 0.0), passed_on) for name in node.input}
        lone = {node.name for node in self._graph.nodes if self._makes_tokens(node)}
        return sorted(blamed.keys() - lone, key=lambda name: (-blamed[name], name))

    def _makes_tokens(self, node: NodeProto) -> bool:
        """A transformer's first layer, whose patches do not overlap. Its output has the outliers of all that follow."""
        window = {each.name: list(each.ints) for each in node.attribute}
        sides = window.get("kernel_shape", [1])
        return node.op_type == "Conv" and max(sides) > 1 and sides == window.get("strides")

    def _links(self, layers: Collection[str]) -> dict[str, str]:
        """The nodes that lead from quantised convolutions to another, and the rectifiers that follow one."""
        graph, links = self._graph, {}
        convolutions = [node for node in graph.nodes if node.op_type == "Conv" and node.name in layers]
        as_bytes, wanted = {node.output[0] for node in convolutions}, {node.input[0] for node in convolutions}
        for node in graph.nodes:
            operands = node.input if node.op_type in ("Add", "Concat") else node.input[:1]
            if node.op_type in _LINKS and as_bytes.issuperset(operands):
                as_bytes.update(node.output)
        for node in reversed(graph.nodes):
            if node.op_type not in _LINKS or node.output[0] not in as_bytes:
                continue
            rectifies = node.op_type in ("Relu", "Clip") and graph.producer[node.input[0]].op_type == "Conv"
            if rectifies or node.output[0] in wanted:
                links[node.name] = node.op_type
                wanted.update(node.input)
        return links


class _Reader(quantization.CalibrationDataReader):
    def __init__(self, views: Sequence[np.ndarray]) -> None:
        self._views = iter(views)

    def get_next(self) -> dict[str, np.ndarray] | None:
        return next(({INPUT: view[None, None]} for view in self._views), None)


@contextmanager
def _without_notes() -> Iterator[None]:
    """The quantiser logs a line for every dead channel, on the root logger."""
    root = logging.getLogger()
    before = root.level
    root.setLevel(logging.ERROR)
    try:
        yield
    finally:
        root.setLevel(before)


def sums_saturate() -> bool:
    """Whether this CPU adds pairs of products in 16 bits, as x86 does without VNNI. Only 7-bit weights fit in those."""
    weights, inputs = np.full((64, 64), 127, np.int8), np.full((64, 64), 255, np.uint8)
    x = helper.make_tensor_value_info("x", TensorProto.UINT8, inputs.shape)
    y = helper.make_tensor_value_info("y", TensorProto.INT32, inputs.shape)
    product = helper.make_node("MatMulInteger", ["x", "w"], ["y"])
    graph = helper.make_graph([product], "probe", [x], [y], [numpy_helper.from_array(weights, "w")])
    model = helper.make_model_gen_version(graph, opset_imports=[helper.make_opsetid("", 13)])
    (sums,) = onnx_session(model.SerializeToString()).run(None, {"x": inputs})
    return bool((sums != 64 * 127 * 255).any())


def _with_leaky_relu(model: onnx.ModelProto) -> onnx.ModelProto:
    """Tracing writes it as a PRelu, which has no kernel for bytes."""
    graph = Editor(model)
    for node in graph.nodes:
        if node.op_type == "PRelu" and graph.is_constant(node.input[1]) and graph.value(node.input[1]).size == 1:
            node.op_type = "LeakyRelu"
            node.attribute.append(helper.make_attribute("alpha", graph.value(node.input.pop()).item()))
    return graph.finish()
