"""Heads for backbones that keep a time axis: their features are [N, C, T, H, W]."""

from typing import Any, Literal

import numpy as np
import paddle
from paddle import ParamAttr, Tensor, nn
from paddle.nn import functional as F
from pydantic import NonNegativeFloat, PositiveInt

from toolkit.errors import ConfigError
from toolkit.modeling.argument_types import ClassCount, Rate, Triple
from toolkit.modeling.heads.base import BaseHead
from toolkit.registry import HEADS

_SLOWFAST_GROWTH = 32  # From its stem to its end, SlowFast multiplies the channels and divides the side by this.


@HEADS.register()
class I3DHead(BaseHead):
    """Classifies the mean feature, at ten times the learning rate. With no `spatial_type`, it takes all features."""

    def __init__(
        self,
        num_classes: ClassCount,
        in_channels: PositiveInt,
        spatial_type: Literal["avg"] | None = "avg",
        drop_ratio: Rate = 0.5,
        std: NonNegativeFloat = 0.01,
        **kwargs: Any,
    ) -> None:
        super().__init__(num_classes, in_channels, **kwargs)
        self.pools = spatial_type == "avg"
        self.dropout = nn.Dropout(drop_ratio)
        weight = ParamAttr(initializer=nn.initializer.Normal(std=std), learning_rate=10.0)
        self.fc = nn.Linear(in_channels, num_classes, weight, ParamAttr(learning_rate=10.0))

    def forward(self, x: Tensor) -> Tensor:
        return self.fc(self.dropout(x.mean([2, 3, 4]) if self.pools else x.flatten(1)))


@HEADS.register()
class SlowFastHead(BaseHead):
    """Classifies the two pathways' mean features.

    In a test it slides a window of the training size, `num_frames` x `crop_size` x `crop_size`, over a larger input and
    averages the probabilities. With `multigrid_short` the window is the whole input.
    """

    def __init__(
        self,
        width_per_group: PositiveInt,
        alpha: PositiveInt,
        beta: PositiveInt,
        num_classes: ClassCount,
        num_frames: PositiveInt,
        crop_size: PositiveInt,
        dropout_rate: Rate = 0.5,
        pool_size_ratio: tuple[Triple, Triple] = ((1, 1, 1), (1, 1, 1)),
        multigrid_short: bool = False,
        loss_cfg: dict[str, Any] | None = None,
        ls_eps: Rate = 0.0,
    ) -> None:
        slow_channels = width_per_group * _SLOWFAST_GROWTH
        super().__init__(num_classes, slow_channels + slow_channels // beta, loss_cfg, ls_eps)
        side = crop_size // _SLOWFAST_GROWTH
        self.slides = not multigrid_short
        slow_size = (num_frames // alpha, side, side)
        self.window = [max(1, length // ratio) for length, ratio in zip(slow_size, pool_size_ratio[0], strict=True)]
        self.dropout = nn.Dropout(dropout_rate)
        self.projection = nn.Linear(self.in_channels, num_classes, nn.initializer.Normal(std=0.01))

    def forward(self, pathways: list[Tensor]) -> Tensor:
        return self._project(paddle.concat([x.mean([2, 3, 4]) for x in pathways], 1))

    def probabilities(self, pathways: list[Tensor]) -> Tensor:
        if not self.slides:
            return F.softmax(self(pathways))
        # The slow pathway decides how far the window can move, so that both have the same positions.
        steps = np.subtract(pathways[0].shape[2:], self.window).clip(min=0)
        pooled = [F.avg_pool3d(x, (x.shape[2:] - steps).tolist(), stride=1) for x in pathways]
        return F.softmax(self._project(paddle.concat(pooled, 1).flatten(2).transpose([0, 2, 1]))).mean(1)

    def _project(self, features: Tensor) -> Tensor:
        if features.shape[-1] != self.in_channels:
            raise ConfigError(
                f"MODEL.head expects {self.in_channels} channels, but the backbone gives {features.shape[-1]}. "
                "Give both the same width_per_group and beta."
            )
        return self.projection(self.dropout(features))
