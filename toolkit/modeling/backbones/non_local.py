"""The non-local block (Wang et al., 2018), and a ResNet with such blocks."""

from typing import Annotated, Any

import paddle
from paddle import ParamAttr, Tensor, nn
from paddle.nn import functional as F
from pydantic import Field, PositiveInt

from toolkit.modeling.backbones.resnet import ResNetTSM
from toolkit.registry import BACKBONES


class NonLocal(nn.Layer):
    """Adds to each place of `[N, C, T, H, W]` an attention-weighted sum over all places of all frames.

    This is the paper's embedded Gaussian, with keys and values pooled to a quarter. It starts as the identity, so it
    can be put into a trained network.
    """

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.inner = max(channels // 2, 1)
        start = nn.initializer.Normal(std=0.01)
        self.theta, self.phi, self.g = (nn.Conv3D(channels, self.inner, 1, weight_attr=start) for _ in range(3))
        self.out = nn.Conv3D(self.inner, channels, 1, weight_attr=start, bias_attr=False)
        self.norm = nn.BatchNorm3D(channels, weight_attr=ParamAttr(initializer=nn.initializer.Constant(0)))

    def forward(self, x: Tensor) -> Tensor:
        pooled = F.max_pool3d(x, (1, 2, 2), ceil_mode=True)
        queries = self.theta(x)
        likeness = paddle.matmul(queries.flatten(2), self.phi(pooled).flatten(2), transpose_x=True)
        mixed = paddle.matmul(self.g(pooled).flatten(2), F.softmax(likeness * self.inner**-0.5), transpose_y=True)
        return x + self.norm(self.out(mixed.reshape(queries.shape)))


class NonLocalOverFrames(NonLocal):
    """The same for a 2D network's `[N * num_seg, C, H, W]`."""

    def __init__(self, channels: int, num_seg: int) -> None:
        super().__init__(channels)
        self.num_seg = num_seg

    def set_clip_frames(self, frames: int) -> None:
        self.num_seg = frames

    def forward(self, x: Tensor) -> Tensor:
        clips = x.reshape([-1, self.num_seg, *x.shape[1:]]).transpose([0, 2, 1, 3, 4])
        return super().forward(clips).transpose([0, 2, 1, 3, 4]).flatten(0, 1)


@BACKBONES.register()
class ResNetNonLocal(ResNetTSM):
    """A non-local block follows every other block of `non_local_stages`: five in ResNet-50, as in the paper.

    Frames meet only in those blocks, unless `shift_ratio` adds TSM's shift.
    """

    def __init__(
        self,
        num_seg: PositiveInt = 8,
        non_local_stages: Annotated[tuple[PositiveInt, ...], Field(min_length=1)] = (2, 3),
        shift_ratio: Annotated[float, Field(ge=0, lt=0.5)] | None = 0,
        **kwargs: Any,
    ) -> None:
        super().__init__(num_seg=num_seg, shift_ratio=shift_ratio, **kwargs)
        if self.data_format != "NCHW" or max(non_local_stages) > len(self.stages):
            raise ValueError(f"it needs data_format NCHW, and non_local_stages from 1 to {len(self.stages)}.")
        for stage in sorted(set(non_local_stages)):
            for block in self.stages[stage - 1][::-2]:
                block.non_local = NonLocalOverFrames(block.branch[-1]._conv.weight.shape[0], num_seg)
                block.register_forward_post_hook(_attend)

    def starts_fresh(self, name: str) -> bool:
        return ".non_local." in name


def _attend(block: nn.Layer, inputs: tuple[Tensor], x: Tensor) -> Tensor:
    return block.non_local(x)
