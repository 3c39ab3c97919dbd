"""Heads that average frame features over space and time, and classify the mean."""

from typing import Any

from paddle import ParamAttr, Tensor, nn
from paddle.regularizer import L2Decay
from pydantic import NonNegativeFloat, PositiveInt

from toolkit.modeling.argument_types import ClassCount, Rate
from toolkit.modeling.heads.base import BaseHead
from toolkit.modeling.layers import DataFormat
from toolkit.registry import HEADS


@HEADS.register(name="ImageHead")
@HEADS.register()
class TSNHead(BaseHead):
    """Takes `[N * num_seg, C, H, W]` (or NHWC, or already pooled `[N * num_seg, C]`)."""

    drops_per_frame = False

    def __init__(
        self,
        num_classes: ClassCount,
        in_channels: PositiveInt,
        loss_cfg: dict[str, Any] | None = None,
        drop_ratio: Rate = 0.4,
        std: NonNegativeFloat = 0.01,
        data_format: DataFormat = "NCHW",
        ls_eps: Rate = 0.0,
    ) -> None:
        super().__init__(num_classes, in_channels, loss_cfg, ls_eps)
        self.data_format = data_format
        self.dropout = nn.Dropout(drop_ratio)
        self.fc = nn.Linear(in_channels, num_classes, ParamAttr(initializer=nn.initializer.Normal(std=std)))

    def forward(self, x: Tensor, num_seg: int = 1) -> Tensor:
        if x.ndim == 4:
            x = x.mean(axis=[2, 3] if self.data_format == "NCHW" else [1, 2])
        frames = x.reshape([-1, num_seg, x.shape[1]])
        return self.fc(self.dropout(frames).mean(axis=1) if self.drops_per_frame else self.dropout(frames.mean(axis=1)))

    def _use_tsm_policy(self, faster: bool = True) -> None:
        """The new classifier learns faster than the pretrained layers below it, and decays by its own rule."""
        for parameter, factor, decay in ((self.fc.weight, 5.0, 1e-4), (self.fc.bias, 10.0, 0.0)):
            parameter.optimize_attr["learning_rate"] = factor if faster else 1.0
            parameter.regularizer = L2Decay(decay)


@HEADS.register()
class TSMHead(TSNHead):
    drops_per_frame = True

    def __init__(
        self,
        num_classes: ClassCount,
        in_channels: PositiveInt,
        drop_ratio: Rate = 0.5,
        std: NonNegativeFloat = 0.001,
        **kwargs: Any,
    ) -> None:
        super().__init__(num_classes, in_channels, drop_ratio=drop_ratio, std=std, **kwargs)
        self._use_tsm_policy()


@HEADS.register(name="ppTSMHead")
class PPTSMHead(TSMHead):
    """`num_seg` serves only a direct call: a recognizer passes the clip's own frame count."""

    def __init__(
        self,
        num_classes: ClassCount,
        in_channels: PositiveInt,
        drop_ratio: Rate = 0.8,
        std: NonNegativeFloat = 0.01,
        num_seg: PositiveInt = 8,
        **kwargs: Any,
    ) -> None:
        super().__init__(num_classes, in_channels, drop_ratio, std, **kwargs)
        self.default_frames = num_seg

    def forward(self, x: Tensor, num_seg: int | None = None) -> Tensor:
        return super().forward(x, num_seg or self.default_frames)


@HEADS.register(name="ppTSNHead")
class PPTSNHead(TSNHead):
    def __init__(self, num_classes: ClassCount, in_channels: PositiveInt, fclr5: bool = True, **kwargs: Any) -> None:
        super().__init__(num_classes, in_channels, **kwargs)
        self._use_tsm_policy(faster=fclr5)
