"""Looks things up in an ONNX graph, and changes it."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import count
from typing import Any

import numpy as np
import onnx
from onnx import NodeProto, helper, numpy_helper


class Editor:
    """`nodes`, `producer` and `consumers` describe the graph as it was given. `finish` writes the changes into it."""

    def __init__(self, model: onnx.ModelProto) -> None:
        self.model, self.nodes = model, list(model.graph.node)
        self._constants = {tensor.name: tensor for tensor in model.graph.initializer}
        self._added_before: dict[str, list[NodeProto]] = defaultdict(list)
        self._removed: set[str] = set()
        self._numbers = count(len(self.nodes) + len(self._constants))
        self.producer = {name: node for node in self.nodes for name in node.output}
        self.consumers: dict[str, list[NodeProto]] = defaultdict(list)
        for node in self.nodes:
            for name in node.input:
                self.consumers[name].append(node)

    def is_constant(self, name: str) -> bool:
        return name in self._constants

    def value(self, name: str) -> np.ndarray:
        return numpy_helper.to_array(self._constants[name])

    def constant(self, value: np.ndarray) -> str:
        """Always a new one, since nodes may share a constant."""
        name = self._new_name()
        self._constants[name] = numpy_helper.from_array(value, name)
        return name

    def only_consumer(self, name: str, op: str) -> NodeProto | None:
        nodes = self.consumers[name]
        return nodes[0] if len(nodes) == 1 and nodes[0].op_type == op else None

    def add(self, op: str, inputs: Sequence[str], before: NodeProto, name: str = "", **attributes: Any) -> str:
        """Gives the new node's output."""
        output = self._new_name()
        self._added_before[before.output[0]].append(
            helper.make_node(op, inputs, [output], name or output, **attributes)
        )
        return output

    def remove(self, node: NodeProto) -> None:
        self._removed.add(node.output[0])

    def finish(self) -> onnx.ModelProto:
        nodes = [each for node in self.nodes for each in (*self._added_before[node.output[0]], node)]
        nodes = [node for node in nodes if node.output[0] not in self._removed]
        used = {name for node in nodes for name in node.input}
        old, constants = self.model.graph, [tensor for name, tensor in self._constants.items() if name in used]
        graph = helper.make_graph(nodes, old.name, old.input, old.output, constants)
        return helper.make_model(graph, opset_imports=self.model.opset_import, ir_version=self.model.ir_version)

    def _new_name(self) -> str:
        while (name := f"reelkit.{next(self._numbers)}") in self._constants or name in self.producer:
            pass
        return name
