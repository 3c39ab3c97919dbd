"""Tells ONNX Runtime's quantiser which nodes to take."""

import logging
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Literal

import numpy as np
import onnx
from onnx import NodeProto, TensorProto, helper, numpy_helper
from onnxruntime import quantization
from onnxruntime.quantization.calibrate import TensorsData

from toolkit.exporting.int8.editor import Editor
from toolkit.exporting.int8.measuring import layer_inputs, ranges
from toolkit.exporting.int8.nodes import as_gemm, as_leaky_relu, filters_of, is_shift
from toolkit.exporting.int8.smoothing import smooth
from toolkit.inference.runners import onnx_session

# These run on bytes too, so that nothing is converted between two convolutions.
_LINKS = ("Relu", "Clip", "LeakyRelu", "Add", "MaxPool", "AveragePool", "Concat", "Reshape", "Transpose")
# A term of a sum that is lower than the other is high changes nothing after a ReLU, and little after a leaky one.
_REACH_BELOW = {"Relu": 1, "LeakyRelu": 2}
_LEVELS = {7: 64, 8: 127}


class Quantiser:
    """`layers` names the graph's convolutions and linear layers, those that rounding disturbs most first."""

    def __init__(self, float_graph: Path, views: Sequence[np.ndarray]) -> None:
        self.weight_bits: Literal[7, 8] = 7 if sums_saturate() else 8
        graph = Editor(onnx.load(float_graph))
        for node in graph.nodes:
            as_leaky_relu(graph, node)
        self._inputs = layer_inputs(graph.model, views)
        noise = smooth(graph, self._inputs, _LEVELS[self.weight_bits])
        for node in graph.nodes:
            if node.op_type == "MatMul" and node.name in noise:
                as_gemm(graph, node)
        self._graph = Editor(graph.finish())
        self.layers = self._by_noise(noise)
        self._ranges = self._calibrate(views)

    def write(self, path: Path, layers: Collection[str]) -> None:
        graph = Editor(self._graph.finish())
        for node in graph.nodes:
            if node.name in layers:
                self._correct_bias(graph, node)
        nodes = self._nodes(layers)
        with _without_notes():
            quantiser = quantization.QDQQuantizer(
                onnx.shape_inference.infer_shapes(graph.finish()),
                per_channel=True,
                reduce_range=self.weight_bits == 7,
                weight_qType=quantization.QuantType.QInt8,
                activation_qType=quantization.QuantType.QUInt8,
                tensors_range=TensorsData(quantization.CalibrationMethod.MinMax, self._ranges),
                nodes_to_quantize=[node.name for node in nodes],
                nodes_to_exclude=[],
                op_types_to_quantize=sorted({node.op_type for node in nodes}),
                # A transformer's sums, norms and attention stay in float, so its linear layers give floats.
                extra_options={"OpTypesToExcludeOutputQuantization": ["Gemm"]},
            )
            onnx.save(quantiser.quantize_model(), path)

    def _calibrate(self, views: Sequence[np.ndarray]) -> dict[str, tuple[np.ndarray, np.ndarray]]:
        """Once, for every choice of layers. The quantiser's own pass would hold all of a clip's tensors at once."""
        nodes = self._nodes(self.layers)
        moving = [node for node in nodes if node.op_type in ("Reshape", "Transpose") or is_shift(self._graph, node)]
        names = {node.input[0] for node in nodes} | {node.output[0] for node in nodes if node.op_type != "Gemm"}
        found = ranges(self._graph.model, views, names - {node.output[0] for node in moving})
        for node in moving:  # With the same steps on both sides, they round nothing.
            found[node.output[0]] = found[node.input[0]].copy()
        for node in nodes:
            self._drop_negative_outliers(node, found)
        # ONNX Runtime 1.20 wants a range for every softmax, though none is quantised.
        found |= {
            node.output[0]: np.array([0, 1], np.float32) for node in self._graph.nodes if node.op_type == "Softmax"
        }
        return {name: (np.asarray(low), np.asarray(high)) for name, (low, high) in found.items()}

    def _drop_negative_outliers(self, node: NodeProto, found: dict[str, np.ndarray]) -> None:
        """Before a rectifier, a network's values can be a hundred times lower than any that it lets through."""
        reach = next((each for op, each in _REACH_BELOW.items() if self._graph.only_consumer(node.output[0], op)), 0)
        if not reach or node.op_type == "Gemm":
            return
        pairs = [node.input, node.input[::-1]] if node.op_type == "Add" else []
        for term, other in [*pairs, (node.output[0], node.output[0])]:
            if len(self._graph.consumers[term]) == 1 and found[other][1] > 0:
                found[term][0] = max(found[term][0], -reach * found[other][1])

    def _correct_bias(self, graph: Editor, layer: NodeProto) -> None:
        """Rounded weights shift each output by a fixed amount, since inputs are not centred (Nagel et al., 2019)."""
        if len(layer.input) < 3:
            return
        filters = filters_of(graph, layer)
        steps = np.maximum(np.abs(filters).max(axis=(2, 3), keepdims=True) / _LEVELS[self.weight_bits], 1e-30)
        errors = (np.round(filters / steps) * steps - filters).sum(axis=3)
        shifts = (errors * self._inputs[layer.name].mean.reshape(len(filters), 1, -1)).sum(axis=2).ravel()
        layer.input[2] = graph.constant((graph.value(layer.input[2]) - shifts).astype(np.float32))

    def _by_noise(self, noise: dict[str, float]) -> list[str]:
        """A convolution also rounds its output, so it answers for the noise in the convolutions that it feeds."""
        ahead: dict[str, float] = {}
        blamed = dict(noise)
        for node in reversed(self._graph.nodes):
            passed_on = ahead.get(node.output[0], 0.0)
            if node.op_type == "Conv" and node.name in noise:
                blamed[node.name], passed_on = max(noise[node.name], passed_on), noise[node.name]
            elif not self._is_link(node):
                continue
            ahead |= {name: max(ahead.get(name, 0.0), passed_on) for name in node.input}
        return sorted(blamed, key=lambda name: (-blamed[name], -noise[name]))

    def _is_link(self, node: NodeProto) -> bool:
        return node.op_type in _LINKS or is_shift(self._graph, node)

    def _nodes(self, layers: Collection[str]) -> list[NodeProto]:
        """The layers, the links that lead from their convolutions to another, and the rectifiers that follow one."""
        graph, chosen = self._graph, set(layers)
        convolutions = [node for node in graph.nodes if node.op_type == "Conv" and node.name in layers]
        as_bytes, wanted = {node.output[0] for node in convolutions}, {node.input[0] for node in convolutions}
        links = [node for node in graph.nodes if self._is_link(node)]
        for node in links:
            if as_bytes.issuperset(node.input if node.op_type in ("Add", "Concat") else node.input[:1]):
                as_bytes.update(node.output)
        for node in (node for node in reversed(links) if node.output[0] in as_bytes):
            rectifies = node.op_type in ("Relu", "Clip") and graph.producer[node.input[0]].op_type == "Conv"
            if rectifies or node.output[0] in wanted:
                chosen.add(node.name)
                wanted.update(node.input)
        return [node for node in graph.nodes if node.name in chosen]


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
    (sums,) = onnx_session(model.SerializeToString(), on_cpu=True).run(None, {"x": inputs})
    return bool((sums != 64 * 127 * 255).any())
