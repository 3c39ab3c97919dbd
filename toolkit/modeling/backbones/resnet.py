"""One 2D ResNet for images, TSN, TSM, ResNet-D, ResNeXt, PP-TSN and PP-TSM."""

from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass
from functools import partial
from itertools import chain
from string import ascii_lowercase
from typing import Annotated, Any, Literal

import numpy as np
from paddle import Tensor, nn
from paddle.nn import functional as F
from pydantic import Field, NonNegativeFloat, PositiveInt

from toolkit.errors import ConfigError
from toolkit.modeling.cpu import residual, rounding
from toolkit.modeling.layers import Block, ConvBN, DataFormat, Rectifier, TemporalShift, freeze
from toolkit.modeling.weights.resnet_names import translate_resnet
from toolkit.registry import BACKBONES

Depth = Literal[18, 34, 50, 101, 152, 200]
STAGE_BLOCKS = {
    18: (2, 2, 2, 2),
    34: (3, 4, 6, 3),
    50: (3, 4, 6, 3),
    101: (3, 4, 23, 3),
    152: (3, 8, 36, 3),
    200: (3, 12, 48, 3),
}


@dataclass(frozen=True)
class Design:
    """What tells the registered ResNets apart. The first two come from ResNet-D (He et al., 2019)."""

    deep_stem: bool = False
    pooled_shortcut: bool = False
    numbered_blocks: bool = False  # State keys say bb_0_0 instead of res2a.
    act: Rectifier = "relu"
    norm_decay: bool = True


@BACKBONES.register()
class ResNet(nn.Layer):
    """He et al., 2016, with the stride on the 3x3 convolution. Maps `[N, 3, H, W]` to `[N, out_channels, H/32, W/32]`.

    `width` is the first stage's channel count, and `blocks` replaces the depth's block count for each stage.
    `frozen_stages: n` fixes the stem and the first n stages. `lr_mult_list` has a factor for the stem and each stage.
    `project_first_block` gives depths 18 and 34 the extra shortcut convolution of PaddleClas's checkpoints.
    `cpu_bfloat16` trains this backbone in bfloat16 on a CPU that has the instructions, as `--amp` does.
    """

    def __init__(
        self,
        depth: Depth = 50,
        pretrained: str | None = None,
        data_format: DataFormat = "NCHW",
        width: Annotated[int, Field(ge=2)] = 64,
        blocks: Annotated[list[PositiveInt], Field(min_length=1, max_length=4)] | None = None,
        groups: PositiveInt = 1,
        group_width: PositiveInt | None = None,
        frozen_stages: Annotated[int, Field(ge=0, le=4)] = 0,
        lr_mult_list: Annotated[list[NonNegativeFloat], Field(min_length=5, max_length=5)] | None = None,
        project_first_block: bool | None = None,
        cpu_bfloat16: bool = False,
    ) -> None:
        super().__init__()
        self.pretrained, self.data_format, self.bottleneck = pretrained, data_format, depth >= 50
        if not self.bottleneck and (groups > 1 or group_width):
            raise ValueError(
                f"groups and group_width need bottleneck blocks, which depth {depth} lacks. Use 50 or more."
            )
        self.design, self.cpu_bfloat16 = self._design(), cpu_bfloat16
        self.width, self.groups, self.inner_width = width, groups, groups * (group_width or max(1, width // groups))
        self.project_first_block = self.design.deep_stem if project_first_block is None else project_first_block
        factors = lr_mult_list or [1.0] * 5
        self.out_channels = width
        self.stem = self._add_stem(factors[0])
        self.stages = [
            self._add_stage(stage, count, factors[stage + 1])
            for stage, count in enumerate(blocks or STAGE_BLOCKS[depth])
        ]
        if frozen_stages:
            for layer in chain(self.stem, *self.stages[:frozen_stages]):
                freeze(layer)

    def forward(self, x: Tensor) -> Tensor:
        if x.shape[1 if self.data_format == "NCHW" else 3] != 3:
            raise ConfigError(
                f"The backbone's data_format is {self.data_format}, but its frames have shape {list(x.shape[1:])}. "
                "Make MODEL.backbone.data_format and the pipeline's layout agree."
            )
        blocks = [block for stage in self.stages for block in stage]
        if residual.can_run(self, x):
            with rounding.bfloat16() if self.cpu_bfloat16 and self.training else nullcontext():
                return residual.run(self.stem, blocks, x, self.data_format)
        for layer in self.stem:
            x = layer(x)
        x = F.max_pool2d(x, 3, stride=2, padding=1, data_format=self.data_format)
        for block in blocks:
            x = block(x)
        return x

    def translate(self, arrays: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        names = {id(layer): name for name, layer in self.named_children()}
        stem = [names[id(layer)] for layer in self.stem]
        return translate_resnet(arrays, stem, [[names[id(block)] for block in stage] for stage in self.stages])

    def _design(self) -> Design:
        return Design()

    def _conv(self, lr_factor: float) -> Callable[..., ConvBN]:
        design = self.design
        return partial(
            ConvBN, act=design.act, norm_decay=design.norm_decay, lr_factor=lr_factor, data_format=self.data_format
        )

    def _add_stem(self, lr_factor: float) -> list[ConvBN]:
        conv, width, half = self._conv(lr_factor), self.width, self.width // 2
        if not self.design.deep_stem:
            return [self.add_sublayer("conv", conv(3, width, 7, 2))]
        layers = conv(3, half, 3, 2), conv(half, half, 3), conv(half, width, 3)
        return [self.add_sublayer(f"conv1_{number}", layer) for number, layer in enumerate(layers, 1)]

    def _add_stage(self, stage: int, count: int, lr_factor: float) -> list[Block]:
        return [
            self.add_sublayer(self._block_name(stage, index, count), self._block(stage, index, self._conv(lr_factor)))
            for index in range(count)
        ]

    def _block_name(self, stage: int, index: int, count: int) -> str:
        if self.design.numbered_blocks:
            return f"bb_{stage}_{index}"
        # Caffe's names: the long third stage of the deep nets counts a, b1, b2, and the others a, b, c.
        counted = index and (count > len(ascii_lowercase) or (stage == 2 and count >= 23))
        return f"res{stage + 2}{f'b{index}' if counted else ascii_lowercase[index]}"

    def _block(self, stage: int, index: int, conv: Callable[..., ConvBN]) -> Block:
        stride = 2 if stage and not index else 1
        source, inner, out = self.out_channels, self.inner_width << stage, self.width << stage
        if self.bottleneck:
            out *= 4
            branch = [conv(source, inner, 1), conv(inner, inner, 3, stride, self.groups), conv(inner, out, 1, act=None)]
        else:
            branch = [conv(source, out, 3, stride), conv(out, out, 3, act=None)]
        pools = stride > 1 and self.design.pooled_shortcut
        projects = source != out or (self.project_first_block and not index)
        self.out_channels = out
        short = conv(source, out, 1, 1 if pools else stride, act=None) if projects else None
        return Block(branch, short, pools, self.design.act, self.data_format)


@BACKBONES.register()
class ResNeXt(ResNet):
    """Xie et al., 2017; 32x4d by default."""

    def __init__(
        self, depth: Depth = 50, groups: PositiveInt = 32, group_width: PositiveInt = 4, **kwargs: Any
    ) -> None:
        super().__init__(depth, groups=groups, group_width=group_width, **kwargs)


@BACKBONES.register()
class ResNetD(ResNet):
    """Three 3x3 convolutions as the stem, and shortcuts that pool instead of skipping pixels: PaddleClas's "vd"."""

    def _design(self) -> Design:
        return Design(deep_stem=True, pooled_shortcut=True, numbered_blocks=True, norm_decay=False)


@BACKBONES.register()
class ResNetTweaksTSN(ResNetD):
    """PP-TSN's backbone: ResNet-D, whose depth PaddleVideo calls `layers`."""

    def __init__(self, layers: Depth = 50, depth: Depth | None = None, **kwargs: Any) -> None:
        super().__init__(depth or layers, **kwargs)


@BACKBONES.register()
class ResNetTSM(ResNet):
    """Lin et al., 2019: each block's branch starts with a temporal shift. Takes `[N * num_seg, 3, H, W]`."""

    def __init__(
        self,
        depth: Depth = 50,
        num_seg: PositiveInt = 8,
        shift_ratio: Annotated[float, Field(ge=0, lt=0.5)] | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(depth, **kwargs)
        if shift_ratio != 0:
            for stage in self.stages:
                for block in stage:
                    block.shift = TemporalShift(num_seg, shift_ratio, self.data_format)

    def _design(self) -> Design:
        return Design(norm_decay=False)


@BACKBONES.register()
class ResNetTweaksTSM(ResNetTSM):
    """PP-TSM's backbone: ResNet-D with the shift and leaky ReLU."""

    def _design(self) -> Design:
        # PaddleVideo's depths 18 and 34 keep the plain net's shortcuts and names.
        deep = self.bottleneck
        return Design(deep_stem=True, pooled_shortcut=deep, numbered_blocks=deep, act="leaky_relu", norm_decay=False)
