"""PP-LCNetV2, for images and, with one temporal shift and optional attention over frames, as PP-TSMv2."""

import re
from typing import Any, Literal, NamedTuple

import numpy as np
import paddle
from paddle import ParamAttr, Tensor, nn
from paddle.nn import functional as F
from paddle.regularizer import L2Decay
from pydantic import PositiveFloat, PositiveInt

from toolkit.modeling.argument_types import Rate
from toolkit.modeling.backbones.mobile_layers import ClipMean, Mobile, SqueezeExcite, conv_bn, pointwise, round_channels
from toolkit.modeling.layers import ConvBN, TemporalShift
from toolkit.registry import BACKBONES
from toolkit.runtime.transfer import to_device


class Design(NamedTuple):
    outputs: int
    branched: bool = False  # Parallel 5x5, 3x3 and 1x1 depthwise kernels in place of one 3x3.
    gated: bool = False  # Squeeze and excitation, and a pointwise step through half the channels.
    residual: bool = False


_STAGES = (Design(128), Design(256), Design(512, branched=True, gated=True), Design(1024, branched=True, residual=True))
_WIDEST_KERNEL = 5


class Block(nn.Layer):
    """A depthwise step, then a pointwise one."""

    def __init__(self, inputs: int, outputs: int, stride: int, design: Design) -> None:
        super().__init__()
        self.design = design
        self.stride = stride
        if design.branched:
            sides = (5, 3, 1) if stride == 1 else (5, 3)
            self.dw_conv_list = nn.LayerList([conv_bn(inputs, inputs, side, stride, inputs) for side in sides])
            # Checkpoints hold this slot for the merged kernel, but with stale values, so it is never read.
            self.dw_conv = nn.Conv2D(inputs, inputs, _WIDEST_KERNEL, groups=inputs)
            self.dw_conv.weight.trainable = self.dw_conv.bias.trainable = False
        else:
            self.dw_conv = conv_bn(inputs, inputs, 3, stride, inputs, act="relu")
        if design.gated:
            self.se = SqueezeExcite(inputs, F.sigmoid)
            self.pw_conv_1 = conv_bn(inputs, outputs // 2, 1, act="relu")
            self.pw_conv_2 = conv_bn(outputs // 2, outputs, 1, act="relu")
        else:
            self.pw_conv = conv_bn(inputs, outputs, 1, act="relu")

    def forward(self, x: Tensor) -> Tensor:
        y = F.relu(self._branches(x)) if self.design.branched else self.dw_conv(x)
        y = self.pw_conv_2(self.pw_conv_1(self.se(y))) if self.design.gated else self.pw_conv(y)
        return x + y if self.design.residual and self.stride == 1 else y

    def _branches(self, x: Tensor) -> Tensor:
        if self.dw_conv_list[0].bn.training:
            return paddle.add_n([branch(x) for branch in self.dw_conv_list])
        # With fixed statistics the branches are linear, and so add up to one convolution.
        folded = [_fold_norm(branch) for branch in self.dw_conv_list]
        kernel = paddle.add_n([kernel for kernel, _ in folded]).astype(x.dtype)
        bias = paddle.add_n([bias for _, bias in folded]).astype(x.dtype)
        return F.conv2d(x, kernel, bias, self.stride, _WIDEST_KERNEL // 2, groups=x.shape[1])


def _fold_norm(branch: ConvBN) -> tuple[Tensor, Tensor]:
    """The widest kernel and the bias that do what the branch does in evaluation."""
    norm, kernel = branch.bn, branch.conv.weight
    gain = norm.weight * paddle.rsqrt(norm._variance + norm._epsilon)
    margin = (_WIDEST_KERNEL - kernel.shape[-1]) // 2
    kernel = kernel.astype(gain.dtype) * gain.reshape([-1, 1, 1, 1])
    return F.pad(kernel, [margin] * 4) if margin else kernel, norm.bias - norm._mean * gain


class FrameAttention(nn.Layer):
    """Weighs each frame, from the mean activations of all the clip's frames."""

    def __init__(self, frames: int) -> None:
        super().__init__()
        self.frames = frames
        weight = ParamAttr(learning_rate=5.0, regularizer=L2Decay(1e-4))
        self.fc = nn.Linear(frames, frames, weight, ParamAttr(learning_rate=10.0, regularizer=L2Decay(0.0)))

    def set_clip_frames(self, frames: int) -> None:
        self.frames = frames

    def forward(self, x: Tensor) -> Tensor:
        levels = _stretch(x.mean([1, 2, 3]).reshape([-1, self.frames]), self.fc.weight.shape[0])
        return x * _stretch(F.sigmoid(self.fc(levels)), self.frames).reshape([-1, 1, 1, 1])


def _stretch(rows: Tensor, length: int) -> Tensor:
    """Resample along time to the nearest frame, for clips of another length than the layer was built for."""
    if rows.shape[1] == length:
        return rows
    nearest = [int((index + 0.5) * rows.shape[1] / length) for index in range(length)]
    return paddle.index_select(rows, to_device(nearest), axis=1)


@BACKBONES.register()
class PPLCNetV2(Mobile):
    """Takes [N * num_seg, C, H, W], and returns the class scores of each image or clip. `scale` sets the width."""

    def __init__(
        self,
        pretrained: str | None = None,
        class_num: PositiveInt = 1000,
        num_seg: PositiveInt = 1,
        use_temporal_att: bool = False,
        scale: PositiveFloat = 1.0,
        depths: tuple[PositiveInt, PositiveInt, PositiveInt, PositiveInt] = (2, 2, 6, 2),
        use_last_conv: bool = True,
        class_expand: PositiveInt = 1280,
        dropout_prob: Rate = 0.2,
        use_ssld: Literal[False] = False,
    ) -> None:
        super().__init__()
        self.pretrained = pretrained
        first, channels = round_channels(32 * scale), round_channels(64 * scale)
        self.stem = nn.Sequential(conv_bn(3, first, 3, stride=2, act="relu"), Block(first, channels, 1, Design(64)))
        self.stages = nn.LayerList()
        for design, depth in zip(_STAGES, depths, strict=True):
            outputs = round_channels(design.outputs * scale)
            repeats = (Block(outputs, outputs, 1, design) for _ in range(depth - 1))
            self.stages.append(nn.Sequential(Block(channels, outputs, 2, design), *repeats))
            channels = outputs
        self.last_conv = pointwise(channels, class_expand) if use_last_conv else None
        self.dropout = nn.Dropout(dropout_prob, mode="downscale_in_infer")
        self.pool = ClipMean(num_seg)
        self.fc = nn.Linear(class_expand if use_last_conv else channels, class_num)
        self.global_attention = FrameAttention(num_seg) if use_temporal_att else nn.Identity()
        self.shift = TemporalShift(num_seg)

    def forward(self, x: Tensor) -> Tensor:
        x = self.stages[1](self.stages[0](self.stem(x)))
        x = self.stages[3](self.stages[2](self.shift(self.global_attention(x))))
        if self.last_conv is not None:
            x = self.dropout(F.relu(self.last_conv(F.adaptive_avg_pool2d(x, 1))))
        return self.fc(self.pool(x))

    def starts_fresh(self, key: str) -> bool:
        return key.startswith("global_attention.")

    def translate(self, arrays: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        """Some versions of PaddleClas name the stages stage1 to stage4."""
        return {re.sub(r"^stage(\d)", lambda m: f"stages.{int(m[1]) - 1}", key): arrays[key] for key in arrays}


@BACKBONES.register(name="PPTSM_v2")
class VideoLCNetV2(PPLCNetV2):
    def __init__(self, class_num: PositiveInt = 400, num_seg: PositiveInt = 8, **kwargs: Any) -> None:
        super().__init__(class_num=class_num, num_seg=num_seg, **kwargs)
