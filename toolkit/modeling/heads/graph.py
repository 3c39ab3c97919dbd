"""Heads for graph networks, whose features are `[N, C, 1, 1]`."""

from typing import Any

from paddle import Tensor, nn
from pydantic import PositiveInt

from toolkit.modeling.argument_types import ClassCount, Rate
from toolkit.modeling.heads.base import BaseHead
from toolkit.registry import HEADS

_GROWTH = 4  # From its first block to its last, a graph network multiplies the channels by this.


@HEADS.register()
class STGCNHead(BaseHead):
    def __init__(self, in_channels: PositiveInt = 256, num_classes: ClassCount = 10, **kwargs: Any) -> None:
        super().__init__(num_classes, in_channels, **kwargs)
        self.fcn = nn.Conv2D(in_channels, num_classes, 1, weight_attr=nn.initializer.Normal(std=0.02))

    def forward(self, x: Tensor) -> Tensor:
        return self.fcn(x).flatten(1)


@HEADS.register()
class CTRGCNHead(BaseHead):
    """`in_channels` is the backbone's `base_channel`."""

    def __init__(
        self, in_channels: PositiveInt = 64, num_classes: ClassCount = 10, drop_out: Rate = 0.0, **kwargs: Any
    ) -> None:
        super().__init__(num_classes, _GROWTH * in_channels, **kwargs)
        self.dropout, self.fc = nn.Dropout(drop_out), nn.Linear(self.in_channels, num_classes)

    def forward(self, x: Tensor) -> Tensor:
        return self.fc(self.dropout(x.flatten(1)))


@HEADS.register()
class AGCN2sHead(CTRGCNHead):
    """The backbone has averaged over people already, so their number `M` is not needed."""

    def __init__(self, M: PositiveInt = 2, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        nn.initializer.Normal(std=(2 / self.fc.weight.shape[1]) ** 0.5)(self.fc.weight)
