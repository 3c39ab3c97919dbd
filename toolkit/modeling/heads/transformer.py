"""Heads that classify a transformer's class token with one linear layer."""

from typing import Any

from paddle import ParamAttr, Tensor, nn
from paddle.regularizer import L2Decay
from pydantic import NonNegativeFloat, PositiveInt

from toolkit.modeling.argument_types import ClassCount, Rate
from toolkit.modeling.heads.base import BaseHead
from toolkit.registry import HEADS


@HEADS.register()
class TimeSformerHead(BaseHead):
    """Takes `[N, C]`, or `[N, T, C]` with a token for each frame."""

    def __init__(
        self,
        num_classes: ClassCount,
        in_channels: PositiveInt,
        loss_cfg: dict[str, Any] | None = None,
        std: NonNegativeFloat = 0.02,
        ls_eps: Rate = 0.0,
    ) -> None:
        super().__init__(num_classes, in_channels, loss_cfg, ls_eps)
        self.fc = nn.Linear(in_channels, num_classes, ParamAttr(initializer=nn.initializer.Normal(std=std)))

    def forward(self, x: Tensor) -> Tensor:
        return self.fc(x.mean(axis=1) if x.ndim == 3 else x)


@HEADS.register(name="ppTimeSformerHead")
class PPTimeSformerHead(TimeSformerHead):
    """Its bias does not decay."""

    def __init__(self, num_classes: ClassCount, in_channels: PositiveInt, **kwargs: Any) -> None:
        super().__init__(num_classes, in_channels, **kwargs)
        self.fc.bias.regularizer = L2Decay(0.0)


@HEADS.register()
class TokenShiftHead(TimeSformerHead):
    """Takes `[N, T, C]`, or `[N * num_seg, C]` from a backbone written for PaddleVideo."""

    def __init__(
        self,
        num_classes: ClassCount,
        in_channels: PositiveInt,
        num_seg: PositiveInt = 8,
        ls_eps: Rate = 0.01,
        **kwargs: Any,
    ) -> None:
        super().__init__(num_classes, in_channels, ls_eps=ls_eps, **kwargs)
        self.num_seg = num_seg

    def forward(self, x: Tensor) -> Tensor:
        return super().forward(x.reshape([-1, self.num_seg, x.shape[1]]) if x.ndim == 2 else x)
