"""The layers of graph networks, on `[N, C, frames, joints]`. Their state keys are those of PaddleVideo's checkpoints.

A graph is `[3, joints, joints]`, a matrix for each of three kinds of neighbour. Reshapes keep the batch with 0 and the
frames with -1, so that an export leaves both free.
"""

import numpy as np
import paddle
from paddle import Tensor, nn
from paddle.nn import functional as F

SUBSETS = 3


def over_time(source: int, out: int, kernel: int = 1, stride: int = 1, dilation: int = 1) -> nn.Conv2D:
    return nn.Conv2D(source, out, (kernel, 1), (stride, 1), (dilation * (kernel - 1) // 2, 0), (dilation, 1))


def normalised(conv: nn.Conv2D, names: tuple[str, str] = ("0", "1")) -> nn.Sequential:
    return nn.Sequential((names[0], conv), (names[1], nn.BatchNorm2D(conv.weight.shape[0])))


def _stacked_joints(x: Tensor, split: list[int], order: list[int]) -> Tensor:
    """Splits the channels, of which there is a set for each subset, and reorders the five axes."""
    return x.reshape([0, *split, -1, x.shape[3]]).transpose(order)


class FixedGraph(nn.Layer):
    """ST-GCN's: each joint sums its neighbours, with other weights for each subset."""

    def __init__(self, source: int, out: int) -> None:
        super().__init__()
        self.out, self.conv = out, over_time(source, SUBSETS * out)

    def forward(self, x: Tensor, graph: Tensor) -> Tensor:
        x = _stacked_joints(self.conv(x), [SUBSETS, self.out], [0, 2, 3, 1, 4])
        return paddle.matmul(x.flatten(3), graph.flatten(0, 1))


class LearntGraph(nn.Layer):
    """AGCN's: the graph is the weight of a convolution across joints."""

    def __init__(self, source: int, out: int, joints: int) -> None:
        super().__init__()
        self.out, self.conv1, self.conv2 = out, over_time(source, SUBSETS * out), over_time(SUBSETS * joints, joints)

    def forward(self, x: Tensor) -> Tensor:
        x = _stacked_joints(self.conv1(x), [self.out, SUBSETS], [0, 2, 4, 1, 3])
        return self.conv2(x.flatten(1, 2)).transpose([0, 2, 3, 1])


class _ResidualGraph(nn.Layer):
    """Sums what `subset` makes of the input for each subset, and adds the input."""

    def __init__(self, source: int, out: int) -> None:
        super().__init__()
        self.down = nn.Identity() if source == out else normalised(over_time(source, out))
        self.bn = nn.BatchNorm2D(out)

    def forward(self, x: Tensor) -> Tensor:
        return F.relu(self.bn(self.subset(x, 0) + self.subset(x, 1) + self.subset(x, 2)) + self.down(x))


class AttendedGraph(_ResidualGraph):
    """2s-AGCN's: the skeleton's graph, plus a learnt one, plus the attention between this sample's joints."""

    def __init__(self, source: int, out: int, graph: np.ndarray) -> None:
        super().__init__(source, out)
        self.register_buffer("graph", paddle.to_tensor(graph), persistable=False)
        self.PA = self.create_parameter(graph.shape)
        self.conv_a, self.conv_b, self.conv_d = (
            nn.LayerList([over_time(source, width) for _ in range(SUBSETS)]) for width in (out // 4, out // 4, out)
        )

    def subset(self, x: Tensor, index: int) -> Tensor:
        first, second = self.conv_a[index](x).flatten(1, 2), self.conv_b[index](x).flatten(1, 2)
        attention = F.softmax(paddle.matmul(first, second, transpose_x=True) / first.shape[1], axis=1)
        mixed = paddle.matmul(x.flatten(1, 2), attention + self.graph[index] + self.PA[index])
        return self.conv_d[index](mixed.reshape([0, x.shape[1], -1, x.shape[3]]))


class RefinedGraph(_ResidualGraph):
    """CTR-GCN's: a shared graph, which each channel refines from the differences between this sample's joints."""

    def __init__(self, source: int, out: int, graph: np.ndarray, learns: bool) -> None:
        super().__init__(source, out)
        self.graph_key = "PA" if learns else "A"
        start = paddle.ParamAttr(initializer=nn.initializer.Assign(graph), trainable=learns)
        self.add_parameter(self.graph_key, self.create_parameter(graph.shape, start))
        self.alpha = self.create_parameter([1], default_initializer=nn.initializer.Constant(0))
        self.convs = nn.LayerList([_Refinement(source, out) for _ in range(SUBSETS)])

    def subset(self, x: Tensor, index: int) -> Tensor:
        return self.convs[index](x, self._parameters[self.graph_key][index], self.alpha)


class _Refinement(nn.Layer):
    def __init__(self, source: int, out: int) -> None:
        super().__init__()
        inner = 8 if source < 8 or source == 9 else source // 8  # So few channels are coordinates, not features.
        self.conv1, self.conv2 = over_time(source, inner), over_time(source, inner)
        self.conv3, self.conv4 = over_time(source, out), over_time(inner, out)

    def forward(self, x: Tensor, graph: Tensor, strength: Tensor) -> Tensor:
        usual = x.mean(axis=2, keepdim=True)
        differences = paddle.tanh(self.conv1(usual).transpose([0, 1, 3, 2]) - self.conv2(usual))
        return paddle.matmul(self.conv3(x), self.conv4(differences) * strength + graph, transpose_y=True)


class TimeScales(nn.Layer):
    """CTR-GCN's four views of time, side by side: two dilations, a maximum, and the frame itself."""

    def __init__(self, channels: int, stride: int) -> None:
        super().__init__()
        width = channels // 4

        def narrowed(*layers: nn.Layer) -> nn.Sequential:
            return nn.Sequential(over_time(channels, width), nn.BatchNorm2D(width), nn.ReLU(), *layers)

        self.branches = nn.LayerList(
            [
                *(narrowed(normalised(over_time(width, width, 5, stride, gap), ("conv", "bn"))) for gap in (1, 2)),
                narrowed(nn.MaxPool2D((3, 1), (stride, 1), (1, 0)), nn.BatchNorm2D(width)),
                normalised(over_time(channels, width, stride=stride)),
            ]
        )

    def forward(self, x: Tensor) -> Tensor:
        return paddle.concat([branch(x) for branch in self.branches], axis=1)


class GraphBlock(nn.Layer):
    """`relu(in_time(across_joints(x)) + shortcut(x))`. Each part is given with its state key.

    The shortcut is a chain of layers, which may be empty, or None for a block without one.
    """

    def __init__(
        self,
        across_joints: tuple[str, nn.Layer],
        in_time: tuple[str, nn.Layer],
        shortcut: list[tuple[str, nn.Layer]] | None,
    ) -> None:
        super().__init__()
        self.parts = [self.add_sublayer(*part) for part in (across_joints, in_time, *(shortcut or []))]
        self.adds_input = shortcut is not None

    def forward(self, x: Tensor, *graph: Tensor) -> Tensor:
        y = self.parts[1](self.parts[0](x, *graph))
        for layer in self.parts[2:]:
            x = layer(x)
        return F.relu(y + x if self.adds_input else y)
