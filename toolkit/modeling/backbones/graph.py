"""One graph network for ST-GCN, AGCN, 2s-AGCN and CTR-GCN, which differ in how a block mixes joints and frames."""

from collections.abc import Callable
from itertools import pairwise
from typing import Annotated, Any, Literal

import numpy as np
import paddle
from paddle import Tensor, nn
from pydantic import Field, PositiveInt

from toolkit.config.skeletons import LAYOUTS, NTU, Layout
from toolkit.modeling.argument_types import Rate
from toolkit.modeling.backbones.graph_layers import (
    AttendedGraph,
    FixedGraph,
    GraphBlock,
    LearntGraph,
    RefinedGraph,
    TimeScales,
    normalised,
    over_time,
)
from toolkit.modeling.layers import freeze
from toolkit.registry import BACKBONES

Width = Annotated[int, Field(gt=0, multiple_of=4)]
GraphArguments = dict[Literal["labeling_mode"], Literal["spatial"]]

_GROWTH = (1, 1, 1, 1, 2, 2, 2, 4, 4, 4)
_FRAMES_SEEN = 9


def _links(layout: Layout) -> np.ndarray:
    """1 at [parent, joint]."""
    links = np.zeros((len(layout.parents),) * 2, np.float32)
    for joint, parent in (*enumerate(layout.parents), *layout.links):
        links[parent, joint] = joint != parent
    return links


def _shared_out(links: np.ndarray) -> np.ndarray:
    return np.asarray(links / np.maximum(links.sum(axis=0), 1))


def directed_graph(layout: Layout) -> np.ndarray:
    """A joint itself, its parent, and its children."""
    links = _links(layout)
    return np.stack([np.eye(len(links), dtype=np.float32), _shared_out(links), _shared_out(links.T)])


def centred_graph(layout: Layout) -> np.ndarray:
    """A joint itself, its neighbours that are no nearer the centre, and the nearer ones.

    PaddleVideo's weights depend on its way to measure: all joints past the centre's neighbours are equally far.
    """
    links = _links(layout)
    links, own = links + links.T, np.eye(len(links), dtype=np.float32)
    centre = next(joint for joint, parent in enumerate(layout.parents) if joint == parent)
    distances = 2 - links[centre] - 2 * own[centre]
    nearer = distances[:, None] < distances
    return np.stack([own, links * ~nearer, links * nearer]) * _shared_out(links + own)


class GraphNetwork(nn.Layer):
    """Ten blocks on each person, from `[N, coordinates, frames, joints, people]` to the mean `[N, channels, 1, 1]`.

    `block` is given the channels in and out, the stride in time, and whether the block has a shortcut. Where a subclass
    has `data_bn`, that normalises each coordinate of each joint, and with `people` that of each person apart.
    """

    def __init__(
        self, in_channels: int, width: int, block: Callable[[int, int, int, bool], GraphBlock], pretrained: str | None
    ) -> None:
        super().__init__()
        self.pretrained, self.out_channels = pretrained, width * _GROWTH[-1]
        self.people, self.normalises = 1, True
        sizes = pairwise([in_channels, *(width * factor for factor in _GROWTH)])
        self.blocks = [
            block(source, out, 2 if number and source != out else 1, number > 0)
            for number, (source, out) in enumerate(sizes)
        ]

    def forward(self, x: Tensor) -> Tensor:
        samples, coordinates, joints = x.shape[0], x.shape[1], x.shape[3]
        x = x.transpose([0, 4, 3, 1, 2])
        if self.normalises:
            rows = x.flatten(1, 3) if self.people > 1 else x.flatten(0, 1).flatten(1, 2)
            x = self.data_bn(rows).reshape([0, self.people, joints, coordinates, -1])
        x = x.flatten(0, 1).transpose([0, 2, 3, 1])
        for number, block in enumerate(self.blocks):
            x = block(x, *self.graph_for(number))
        return x.mean(axis=[2, 3]).reshape([samples, -1, self.out_channels]).mean(axis=1).unsqueeze([2, 3])

    def graph_for(self, block: int) -> list[Tensor]:
        """Most blocks hold their own."""
        return []


def _in_time(channels: int, kernel: int, stride: int, *last: nn.Layer) -> nn.Sequential:
    conv = over_time(channels, channels, kernel, stride)
    return nn.Sequential(nn.BatchNorm2D(channels), nn.ReLU(), conv, nn.BatchNorm2D(channels), *last)


def _shortcut(source: int, out: int, stride: int, names: tuple[str, str]) -> list[tuple[str, nn.Layer]]:
    return [("residual", normalised(over_time(source, out, stride=stride), names))] if source != out else []


@BACKBONES.register()
class STGCN(GraphNetwork):
    """Yan et al., 2018: the skeleton's own graph, with a learnt importance for each edge in each block."""

    derived = ("A",)

    def __init__(
        self,
        in_channels: PositiveInt = 2,
        edge_importance_weighting: bool = True,
        data_bn: bool = True,
        layout: Literal["fsd10", "ntu-rgb+d", "coco_keypoint"] = "fsd10",
        strategy: Literal["spatial"] = "spatial",
        dropout: Rate = 0.0,
        base_channel: Width = 64,
        pretrained: str | None = None,
    ) -> None:
        def block(source: int, out: int, stride: int, adds: bool) -> GraphBlock:
            in_time = _in_time(out, _FRAMES_SEEN, stride, nn.Dropout(dropout * adds))
            shortcut = _shortcut(source, out, stride, ("0", "1")) if adds else None
            return GraphBlock(("gcn", FixedGraph(source, out)), ("tcn", in_time), shortcut)

        super().__init__(in_channels, base_channel, block, pretrained)
        self.register_buffer("A", paddle.to_tensor(centred_graph(LAYOUTS[layout])))
        self.normalises = data_bn
        self.data_bn = nn.BatchNorm1D(in_channels * self.A.shape[1]) if data_bn else None
        self.st_gcn_networks = nn.LayerList(self.blocks)
        weighed, ones = self.blocks if edge_importance_weighting else [], nn.initializer.Constant(1)
        self.edge_importance = nn.ParameterList([self.create_parameter(self.A.shape, ones) for _ in weighed])
        for layer in self.sublayers():
            if isinstance(layer, nn.Conv2D | nn.BatchNorm1D | nn.BatchNorm2D):
                nn.initializer.Normal(0.0 if isinstance(layer, nn.Conv2D) else 1.0, 0.02)(layer.weight)

    def graph_for(self, block: int) -> list[Tensor]:
        return [self.A * self.edge_importance[block] if len(self.edge_importance) else self.A]


@BACKBONES.register()
class AGCN(GraphNetwork):
    """PaddleVideo's simpler ST-GCN, which learns its graphs from nothing, and so takes any `vertex_nums` joints."""

    def __init__(
        self,
        in_channels: PositiveInt = 2,
        vertex_nums: PositiveInt = 25,
        temporal_size: Literal[1, 3, 5, 7, 9, 11, 13, 15] = 9,
        base_channel: Width = 64,
        pretrained: str | None = None,
    ) -> None:
        def block(source: int, out: int, stride: int, adds: bool) -> GraphBlock:
            shortcut = [("conv_res", over_time(source, out, stride=stride)), ("bn_res", nn.BatchNorm2D(out))]
            across, in_time = LearntGraph(source, out, vertex_nums), _in_time(out, temporal_size, stride)
            made = GraphBlock(("gcn", across), ("tcn", in_time), shortcut if adds else None)
            for name, unused in [] if adds else shortcut:
                freeze(made.add_sublayer(name, unused))
            return made

        super().__init__(in_channels, base_channel, block, pretrained)
        # Its checkpoints hold this layer and the first block's shortcut, and use neither.
        self.normalises, self.data_bn = False, nn.BatchNorm1D(50)
        freeze(self.data_bn)
        self.agcn = nn.LayerList(self.blocks)


class _AdaptiveNetwork(GraphNetwork):
    """Starts from NTU's graph, and adapts it to each sample. It takes exactly `num_person` people."""

    def __init__(
        self,
        num_point: Literal[25] = 25,
        num_person: PositiveInt = 2,
        graph: Literal["ntu_rgb_d"] = "ntu_rgb_d",
        graph_args: GraphArguments | None = None,
        in_channels: PositiveInt = 3,
        base_channel: Width = 64,
        pretrained: str | None = None,
    ) -> None:
        def block(source: int, out: int, stride: int, adds: bool) -> GraphBlock:
            across, in_time = self._halves(source, out, stride)
            shortcut = _shortcut(source, out, stride, ("conv", "bn")) if adds else None
            return GraphBlock(("gcn1", across), ("tcn1", in_time), shortcut)

        super().__init__(in_channels, base_channel, block, pretrained)
        self.people, self.data_bn = num_person, nn.BatchNorm1D(num_person * in_channels * num_point)
        for number, made in enumerate(self.blocks, 1):
            self.add_sublayer(f"l{number}", made)

    def _halves(self, source: int, out: int, stride: int) -> tuple[nn.Layer, nn.Layer]:
        raise NotImplementedError


@BACKBONES.register()
class AGCN2s(_AdaptiveNetwork):
    """Shi et al., 2019: one of its two streams."""

    def _halves(self, source: int, out: int, stride: int) -> tuple[nn.Layer, nn.Layer]:
        in_time = normalised(over_time(out, out, _FRAMES_SEEN, stride), ("conv", "bn"))
        return AttendedGraph(source, out, directed_graph(NTU)), in_time


@BACKBONES.register()
class CTRGCN(_AdaptiveNetwork):
    """Chen et al., 2021. Without `adaptive`, the shared graph stays NTU's."""

    def __init__(self, adaptive: bool = True, **kwargs: Any) -> None:
        self.adaptive = adaptive
        super().__init__(**kwargs)

    def _halves(self, source: int, out: int, stride: int) -> tuple[nn.Layer, nn.Layer]:
        return RefinedGraph(source, out, directed_graph(NTU), self.adaptive), TimeScales(out, stride)
