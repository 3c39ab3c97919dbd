"""Finds the tensors that share their channels, such as a ResNet stage's sums, and rescales them together."""

from collections.abc import Collection
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from onnx import NodeProto

from toolkit.exporting.int8.editor import Editor
from toolkit.exporting.int8.nodes import attribute, filters_of, is_shift, set_filters

# A positive factor on a channel of the input comes out as the same factor on the output.
_KEEP_FACTORS = ("Relu", "LeakyRelu", "MaxPool", "AveragePool")


class _Place(NamedTuple):
    """Where a tensor has its channels."""

    width: int
    axis: int
    rank: int


@dataclass(eq=False)
class Stream:
    """Convolutions that `write` it, and layers that `read` it. With no writer, it is one layer's input alone."""

    tensors: dict[str, _Place]
    write: list[NodeProto] = field(default_factory=list)
    read: list[NodeProto] = field(default_factory=list)

    def divide(self, graph: Editor, divisors: np.ndarray) -> None:
        """Divides its channels, and makes up for that wherever they are used."""
        for conv in self.write:
            for at, name in enumerate(conv.input[1:], 1):
                conv.input[at] = graph.constant((graph.value(name).T / divisors).T)
        for layer in self.read:
            filters = filters_of(graph, layer)
            set_filters(graph, layer, filters * divisors.reshape(len(filters), 1, -1, 1))
        inside = {*self.tensors, *(layer.output[0] for layer in self.read)}
        for name, place in self.tensors.items():
            factors = divisors.reshape(-1, *[1] * (place.rank - place.axis - 1))
            if not self.write:
                _divide_input(graph, self.read[0], factors)
                continue
            for node in graph.consumers[name]:
                if node.output[0] not in inside:
                    restored = graph.add("Mul", [name, graph.constant(factors)], node)
                    node.input[:] = [restored if each == name else each for each in node.input]


def find_streams(graph: Editor, layers: Collection[str]) -> list[Stream]:
    """Those that the named layers read."""
    streams: dict[str, Stream] = {}
    lone = []
    for node in graph.nodes:
        if node.name in layers:
            filters, rank = filters_of(graph, node), graph.value(node.input[1]).ndim
            stream, is_conv = streams.get(node.input[0]), node.op_type == "Conv"
            if stream and is_conv and stream.tensors[node.input[0]].axis == 1:
                stream.read.append(node)
            elif not stream and (not (source := graph.producer.get(node.input[0])) or source.op_type != "Clip"):
                # After a ReLU6, a factor would take the chain out of bytes.
                place = _Place(filters.shape[0] * filters.shape[2], 1, rank)
                lone.append(Stream({node.input[0]: place}, read=[node]))
            if is_conv:
                streams[node.output[0]] = Stream(
                    {node.output[0]: _Place(len(filters) * filters.shape[1], 1, rank)}, [node]
                )
        elif node.input and node.input[0] in streams and (onward := _onward(graph, node, streams)):
            stream = streams[node.output[0]] = streams[node.input[0]]
            stream.tensors[node.output[0]] = onward
            if node.op_type == "Add" and (other := streams[node.input[1]]) is not stream:
                stream.tensors |= other.tensors
                stream.write += other.write
                stream.read += other.read
                streams |= dict.fromkeys(other.tensors, stream)
    return [stream for stream in dict.fromkeys(streams.values()) if stream.read] + lone


def _onward(graph: Editor, node: NodeProto, streams: dict[str, Stream]) -> _Place | None:
    """Where the node's output has its input's channels, if it keeps their factors."""
    place = streams[node.input[0]].tensors[node.input[0]]
    if node.op_type == "Add":
        return place if node.input[1] in streams and streams[node.input[1]].tensors[node.input[1]] == place else None
    if node.op_type == "Transpose" and (order := attribute(node, "perm")):
        return place._replace(axis=order.index(place.axis))
    if node.op_type == "Reshape" and place.axis == place.rank - 1 and graph.is_constant(node.input[1]):
        shape = graph.value(node.input[1])
        return _Place(place.width, len(shape) - 1, len(shape)) if shape[-1] == place.width else None
    return place if place.axis == 1 and (node.op_type in _KEEP_FACTORS or is_shift(graph, node)) else None


def _divide_input(graph: Editor, layer: NodeProto, divisors: np.ndarray) -> None:
    source = graph.producer.get(layer.input[0])
    if source and source.op_type == "LayerNormalization" and _takes_factors(graph, source, divisors.shape):
        source.input[1:] = [graph.constant(graph.value(name) / divisors) for name in source.input[1:]]
    else:
        layer.input[0] = graph.add("Mul", [layer.input[0], graph.constant(1 / divisors)], layer)


def _takes_factors(graph: Editor, norm: NodeProto, shape: tuple[int, ...]) -> bool:
    fixed = all(graph.is_constant(name) and graph.value(name).shape == shape for name in norm.input[1:])
    return fixed and len(graph.consumers[norm.output[0]]) == 1
