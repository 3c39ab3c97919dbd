"""MobileNetV2 (Sandler et al., CVPR 2018), for images and, with a temporal shift, for PP-TSM."""

from typing import Annotated, Any

from paddle import Tensor, nn
from pydantic import Field, PositiveInt

from toolkit.modeling.backbones.mobile_layers import ClipMean, Mobile
from toolkit.modeling.layers import ConvBN, TemporalShift
from toolkit.registry import BACKBONES

# Expansion, output channels, blocks, and the first block's stride.
_STAGES = ((1, 16, 1, 1), (6, 24, 2, 2), (6, 32, 3, 2), (6, 64, 4, 2), (6, 96, 3, 1), (6, 160, 3, 2), (6, 320, 1, 1))


class InvertedResidual(nn.Layer):
    def __init__(self, inputs: int, outputs: int, expansion: int, stride: int, residual: bool, frames: int) -> None:
        super().__init__()
        wide = inputs * expansion
        self.residual = residual
        self.shift = TemporalShift(frames if residual else 1)
        self._expand_conv = ConvBN(inputs, wide, 1, act="relu6")
        self._bottleneck_conv = ConvBN(wide, wide, 3, stride, groups=wide, act="relu6")
        self._linear_conv = ConvBN(wide, outputs, 1)

    def forward(self, x: Tensor) -> Tensor:
        branch = self._linear_conv(self._bottleneck_conv(self._expand_conv(self.shift(x))))
        return x + branch if self.residual else branch


@BACKBONES.register()
class MobileNetV2(Mobile):
    """Takes [N * num_seg, C, H, W], and returns the class scores of each image or clip. `scale` sets the width."""

    def __init__(
        self,
        pretrained: str | None = None,
        class_num: PositiveInt = 1000,
        num_seg: PositiveInt = 1,
        scale: Annotated[float, Field(ge=1 / 16)] = 1.0,
    ) -> None:
        super().__init__()
        self.pretrained = pretrained
        channels = int(32 * scale)
        self.conv1 = ConvBN(3, channels, 3, stride=2, act="relu6")
        for number, (expansion, width, blocks, stride) in enumerate(_STAGES, start=2):
            stage, outputs = self.add_sublayer(f"conv{number}", nn.Sequential()), int(width * scale)
            stage.add_sublayer("_first_block", InvertedResidual(channels, outputs, expansion, stride, False, num_seg))
            for block in range(2, blocks + 1):
                repeat = InvertedResidual(outputs, outputs, expansion, 1, True, num_seg)
                stage.add_sublayer(f"conv{number}_{block}", repeat)
            channels = outputs
        features = int(1280 * max(scale, 1))
        self.conv9 = ConvBN(channels, features, 1, act="relu6")
        self.pool = ClipMean(num_seg)
        self.out = nn.Linear(features, class_num)


@BACKBONES.register(name="PPTSM_MobileNetV2")
class VideoMobileNetV2(MobileNetV2):
    def __init__(self, class_num: PositiveInt = 400, num_seg: PositiveInt = 8, **kwargs: Any) -> None:
        super().__init__(class_num=class_num, num_seg=num_seg, **kwargs)
