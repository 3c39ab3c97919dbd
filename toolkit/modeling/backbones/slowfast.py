"""SlowFast (Feichtenhofer et al., ICCV 2019): a wide ResNet on few frames, fed by a narrow one on many."""

import math
from typing import Literal

import paddle
from paddle import ParamAttr, Tensor, nn
from paddle.nn import functional as F
from paddle.regularizer import L2Decay
from pydantic import PositiveInt

from toolkit.errors import ConfigError
from toolkit.modeling.argument_types import Pair, Triple
from toolkit.registry import BACKBONES

_BLOCKS = {50: (3, 4, 6, 3), 101: (3, 4, 23, 3)}
_MOST_TEMPORAL_BLOCKS = 6
# Frames that a kernel spans, as (slow, fast): in the stem, and in each stage.
_STEM_SPANS = (1, 5)
_STAGE_SPANS = ((1, 3), (1, 3), (3, 3), (3, 3))


def _conv(inputs: int, outputs: int, kernel: Triple, stride: Triple = (1, 1, 1), groups: int = 1) -> nn.Conv3D:
    by_fan_out = nn.initializer.KaimingNormal(fan_in=outputs * math.prod(kernel))
    padding = [side // 2 for side in kernel]
    return nn.Conv3D(inputs, outputs, kernel, stride, padding, groups=groups, weight_attr=by_fan_out, bias_attr=False)


def _norm(channels: int, gain: float = 1.0) -> nn.BatchNorm3D:
    weight, bias = (ParamAttr(initializer=nn.initializer.Constant(v), regularizer=L2Decay(0.0)) for v in (gain, 0.0))
    return nn.BatchNorm3D(channels, weight_attr=weight, bias_attr=bias)


class Stem(nn.Layer):
    def __init__(self, inputs: int, outputs: int, span: int) -> None:
        super().__init__()
        self._conv = _conv(inputs, outputs, (span, 7, 7), (1, 2, 2))
        self._bn = _norm(outputs)

    def forward(self, x: Tensor) -> Tensor:
        return F.max_pool3d(F.relu(self._bn(self._conv(x))), (1, 3, 3), (1, 2, 2), (0, 1, 1))


class Bottleneck(nn.Layer):
    """A convolution in time, one in space, and a projection; it starts as the identity."""

    def __init__(self, inputs: int, inner: int, outputs: int, span: int, stride: int, groups: int) -> None:
        super().__init__()
        self.projects = inputs != outputs or stride != 1
        if self.projects:
            self.branch1 = _conv(inputs, outputs, (1, 1, 1), (1, stride, stride))
            self.branch1_bn = _norm(outputs)
        self.branch2 = nn.Sequential(
            ("a", _conv(inputs, inner, (span, 1, 1))),
            ("a_bn", _norm(inner)),
            ("a_relu", nn.ReLU()),
            ("b", _conv(inner, inner, (1, 3, 3), (1, stride, stride), groups)),
            ("b_bn", _norm(inner)),
            ("b_relu", nn.ReLU()),
            ("c", _conv(inner, outputs, (1, 1, 1))),
            ("c_bn", _norm(outputs, gain=0.0)),
        )

    def forward(self, x: Tensor) -> Tensor:
        shortcut = self.branch1_bn(self.branch1(x)) if self.projects else x
        return F.relu(shortcut + self.branch2(x))


class Pathways(nn.Layer):
    """Runs the layers named pathway0_* on the slow input, and pathway1_* on the fast one."""

    def add(self, pathway: int, name: str, layer: nn.Layer) -> None:
        self.add_sublayer(f"pathway{pathway}_{name}", layer)

    def forward(self, pair: list[Tensor]) -> list[Tensor]:
        slow, fast = pair
        for name, layer in self.named_children():
            if name.startswith("pathway0"):
                slow = layer(slow)
            else:
                fast = layer(fast)
        return [slow, fast]


class Lateral(nn.Layer):
    """Brings the fast features to the slow frame rate, and appends them to the slow ones."""

    def __init__(self, channels: int, ratio: int, span: int, alpha: int, activate: bool) -> None:
        super().__init__()
        self.activate = activate
        self._conv_f2s = _conv(channels, channels * ratio, (span, 1, 1), (alpha, 1, 1))
        self._bn = _norm(channels * ratio)  # Checkpoints hold it even where it is not used.
        self._bn.weight.trainable = self._bn.bias.trainable = activate

    def forward(self, pair: list[Tensor]) -> list[Tensor]:
        slow, fast = pair
        lateral = self._conv_f2s(fast)
        return [paddle.concat([slow, F.relu(self._bn(lateral)) if self.activate else lateral], 1), fast]


@BACKBONES.register()
class ResNetSlowFast(nn.Layer):
    """Takes and returns [slow, fast], each [N, C, T, H, W].

    The fast pathway has `alpha` times the frames and 1/`beta` of the channels.
    """

    def __init__(
        self,
        alpha: PositiveInt,
        beta: PositiveInt,
        bn_norm_type: str = "batchnorm",
        bn_num_splits: int = 1,
        num_pathways: Literal[2] = 2,
        depth: Literal[50, 101] = 50,
        num_groups: PositiveInt = 1,
        input_channel_num: Pair = (3, 3),
        width_per_group: PositiveInt = 64,
        fusion_conv_channel_ratio: PositiveInt = 2,
        fusion_kernel_sz: PositiveInt = 7,
        pool_size_ratio: tuple[Triple, Triple] = ((1, 1, 1), (1, 1, 1)),
        fuse_bn_relu: bool = True,
        spatial_strides: tuple[Pair, Pair, Pair, Pair] = ((1, 1), (2, 2), (2, 2), (2, 2)),
        use_pool_af_s2: bool = True,
        pretrained: str | None = None,
    ) -> None:
        super().__init__()
        _check_options(bn_norm_type, bn_num_splits, width_per_group, beta, fusion_kernel_sz)
        self.pretrained = pretrained
        self.alpha = alpha
        widths = (width_per_group, width_per_group // beta)
        self.s1, self.pool = Pathways(), Pathways()
        for pathway, width in enumerate(widths):
            self.s1.add(pathway, "stem", Stem(input_channel_num[pathway], width, _STEM_SPANS[pathway]))
            if use_pool_af_s2 and max(pool_size_ratio[pathway]) > 1:
                self.pool.add(pathway, "pool", nn.MaxPool3D(pool_size_ratio[pathway]))
        channels = list(widths)
        for index, blocks in enumerate(_BLOCKS[depth]):
            lateral = Lateral(channels[1], fusion_conv_channel_ratio, fusion_kernel_sz, alpha, fuse_bn_relu)
            self.add_sublayer(f"s{index + 1}_fuse", lateral)
            channels[0] += channels[1] * fusion_conv_channel_ratio
            stage = self.add_sublayer(f"s{index + 2}", Pathways())
            for pathway, width in enumerate(widths):
                inner, outputs = width * num_groups * 2**index, width * 4 * 2**index
                for number in range(blocks):
                    span = _STAGE_SPANS[index][pathway] if number < _MOST_TEMPORAL_BLOCKS else 1
                    stride = spatial_strides[index][pathway] if number == 0 else 1
                    block = Bottleneck(channels[pathway], inner, outputs, span, stride, num_groups)
                    stage.add(pathway, f"res{number}", block)
                    channels[pathway] = outputs

    def check_pathways(self, pair: list[Tensor]) -> None:
        slow_frames, fast_frames = pair[0].shape[2], pair[1].shape[2]
        if math.ceil(fast_frames / self.alpha) != slow_frames:
            raise ConfigError(
                f"MODEL.backbone.alpha is {self.alpha}, but the pipeline gives {slow_frames} slow and {fast_frames} "
                "fast frames. Give PackOutput the same alpha, and sample a multiple of it."
            )

    def forward(self, pair: list[Tensor]) -> list[Tensor]:
        self.check_pathways(pair)
        pair = self.pool(self.s2_fuse(self.s2(self.s1_fuse(self.s1(pair)))))
        return self.s5(self.s4_fuse(self.s4(self.s3_fuse(self.s3(pair)))))


def _check_options(norm: str, splits: int, width: int, beta: int, fusion_span: int) -> None:
    if norm != "batchnorm" or splits != 1:
        raise ConfigError(
            "bn_norm_type must be batchnorm and bn_num_splits 1. "
            "--multigrid splits BatchNorm by itself, as MULTIGRID.bn_base_size says."
        )
    if width % beta:
        raise ConfigError(f"width_per_group is {width}; it must be a multiple of beta, {beta}.")
    if fusion_span % 2 == 0:
        raise ConfigError(f"fusion_kernel_sz is {fusion_span}; it must be odd.")
