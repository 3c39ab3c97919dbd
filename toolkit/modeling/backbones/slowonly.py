"""The 3D ResNet that PoseC3D runs on heat maps (Duan et al., 2022)."""

from typing import Annotated, Literal

from paddle import Tensor, nn
from paddle.nn import functional as F
from pydantic import Field, NonNegativeInt, PositiveInt

from toolkit.errors import ConfigError
from toolkit.modeling.argument_types import Triple
from toolkit.modeling.backbones.non_local import NonLocal
from toolkit.modeling.backbones.resnet import STAGE_BLOCKS
from toolkit.registry import BACKBONES

PerStage = tuple[PositiveInt, ...]
Switches = tuple[bool | tuple[bool, ...], ...]

_ONE = (1, 1, 1)


def _conv(source: int, out: int, kernel: Triple = _ONE, stride: Triple = _ONE, dilation: Triple = _ONE) -> nn.Layer:
    padding = [gap * (side - 1) // 2 for side, gap in zip(kernel, dilation, strict=True)]
    conv = nn.Conv3D(source, out, kernel, stride, padding, dilation, bias_attr=False)
    return nn.Sequential(("_conv", conv), ("_batch_norm", nn.BatchNorm3D(out)))


class _Bottleneck(nn.Layer):
    """`frames` says how many of them the first and the second convolution span."""

    def __init__(
        self, source: int, inner: int, stride: Triple, dilation: int, frames: tuple[int, int], attends: bool
    ) -> None:
        super().__init__()
        out = 4 * inner
        self.conv1 = _conv(source, inner, (frames[0], 1, 1))
        self.conv2 = _conv(inner, inner, (frames[1], 3, 3), stride, (1, dilation, dilation))
        self.conv3 = _conv(inner, out)
        self.downsample = nn.Identity() if source == out and stride == _ONE else _conv(source, out, stride=stride)
        self.non_local = NonLocal(out) if attends else nn.Identity()

    def forward(self, x: Tensor) -> Tensor:
        return self.non_local(F.relu(self.conv3(F.relu(self.conv2(F.relu(self.conv1(x))))) + self.downsample(x)))


@BACKBONES.register()
class ResNet3dSlowOnly(nn.Layer):
    """Takes `[N, in_channels, T, H, W]`. The lists have an entry for each stage.

    `inflate` lets a stage's blocks see three frames, and `non_local` adds a non-local block to each. An entry of either
    may also be a list, with a switch for each block.
    """

    pathways = 1

    def __init__(
        self,
        depth: Literal[50, 101, 152] = 50,
        stage_blocks: PerStage | None = None,
        in_channels: PositiveInt = 3,
        num_stages: Annotated[int, Field(ge=1, le=4)] = 4,
        base_channels: PositiveInt = 64,
        out_indices: tuple[NonNegativeInt] | None = None,
        spatial_strides: PerStage = (1, 2, 2, 2),
        temporal_strides: PerStage = (1, 1, 1, 1),
        dilations: PerStage = (1, 1, 1, 1),
        conv1_kernel: Triple = (3, 7, 7),
        conv1_stride_s: PositiveInt = 2,
        conv1_stride_t: PositiveInt = 1,
        pool1_stride_s: PositiveInt = 2,
        pool1_stride_t: PositiveInt = 1,
        with_pool1: bool = True,
        with_pool2: bool = True,
        inflate: Switches = (True, True, True, True),
        inflate_style: Literal["3x1x1", "3x3x3"] = "3x1x1",
        non_local: Switches = (False, False, False, False),
        pretrained: str | None = None,
    ) -> None:
        super().__init__()
        counts = stage_blocks or STAGE_BLOCKS[depth]
        if min(map(len, (counts, spatial_strides, temporal_strides, dilations, inflate, non_local))) < num_stages:
            raise ValueError(f"each of its lists needs an entry for each of the {num_stages} stages.")
        if out_indices not in (None, (num_stages - 1,)):
            raise ValueError(f"the head takes the last stage, so out_indices must be [{num_stages - 1}].")
        self.pretrained, self.in_channels, self.out_channels = pretrained, in_channels, base_channels
        self.conv1 = _conv(in_channels, base_channels, conv1_kernel, (conv1_stride_t, conv1_stride_s, conv1_stride_s))
        pool = nn.MaxPool3D((1, 3, 3), (pool1_stride_t, pool1_stride_s, pool1_stride_s), (0, 1, 1))
        self.steps = [self.add_sublayer("maxpool", pool)] if with_pool1 else []
        for stage, count in enumerate(counts[:num_stages]):
            blocks, inner = [], base_channels << stage
            stride = temporal_strides[stage], spatial_strides[stage], spatial_strides[stage]
            for inflated, attends in zip(_each(inflate[stage], count), _each(non_local[stage], count), strict=True):
                frames = {"3x1x1": (3, 1), "3x3x3": (1, 3)}[inflate_style] if inflated else (1, 1)
                blocks.append(_Bottleneck(self.out_channels, inner, stride, dilations[stage], frames, attends))
                self.out_channels, stride = 4 * inner, _ONE
            self.steps.append(self.add_sublayer(f"layer{stage + 1}", nn.Sequential(*blocks)))
            if stage == 0 and with_pool2:
                self.steps.append(self.add_sublayer("pool2", nn.MaxPool3D((2, 1, 1))))

    def forward(self, x: Tensor) -> Tensor:
        if x.shape[1] != self.in_channels:
            raise ConfigError(f"MODEL.backbone.in_channels is {self.in_channels}, but PIPELINE gives {x.shape[1]}.")
        x = F.relu(self.conv1(x))
        for step in self.steps:
            x = step(x)
        return x

    def starts_fresh(self, name: str) -> bool:
        return ".non_local." in name


def _each(switch: bool | tuple[bool, ...], count: int) -> tuple[bool, ...]:
    if isinstance(switch, tuple) and len(switch) != count:
        raise ValueError(f"a list within inflate or non_local has {len(switch)} switches for {count} blocks.")
    return switch if isinstance(switch, tuple) else (switch,) * count
