"""Video Swin Transformer (Liu et al., CVPR 2022)."""

import math

import cv2
import numpy as np
import paddle
from paddle import Tensor, nn
from paddle.distributed.fleet.utils import recompute
from paddle.nn import functional as F
from pydantic import PositiveFloat, PositiveInt

from toolkit.errors import ConfigError
from toolkit.modeling.argument_types import Rate, Triple
from toolkit.modeling.backbones.swin_windows import Windows, offset_rows, pad_to_multiple
from toolkit.modeling.backbones.transformer_layers import DropPath, Mlp, drop_path_rates, linear, small_normal
from toolkit.modeling.layers import freeze
from toolkit.registry import BACKBONES


class WindowAttention(nn.Layer):
    """Self-attention within each window, with a learnt bias for each offset in time and space."""

    def __init__(
        self, width: int, heads: int, window: Triple, bias: bool, scale: float | None, attn_drop: float, drop: float
    ) -> None:
        super().__init__()
        self.heads = heads
        self.window = window
        self.scale = scale or (width // heads) ** -0.5
        self.relative_position_bias_table = self.create_parameter(
            [math.prod(2 * side - 1 for side in window), heads], default_initializer=small_normal()
        )
        self.qkv = linear(width, 3 * width, bias=bias)
        self.proj = linear(width, width)
        self.attn_drop = nn.Dropout(attn_drop)
        self.drop = nn.Dropout(drop)

    def forward(self, x: Tensor, mask: Tensor | None) -> Tensor:
        _, tokens, width = x.shape
        qkv = self.qkv(x).reshape([-1, tokens, 3, self.heads, width // self.heads])
        query, key, value = qkv.transpose([2, 0, 3, 1, 4]).unbind()
        logits = paddle.matmul(query * self.scale, key, transpose_y=True) + self._offset_bias(tokens)
        if mask is not None:
            logits = logits.reshape([-1, mask.shape[0], self.heads, tokens, tokens]) + mask.astype(logits.dtype)
            logits = logits.reshape([-1, self.heads, tokens, tokens])
        mixed = paddle.matmul(self.attn_drop(F.softmax(logits)), value)
        return self.drop(self.proj(mixed.transpose([0, 2, 1, 3]).reshape([-1, tokens, width])))

    def _offset_bias(self, tokens: int) -> Tensor:
        # A grid smaller than the window takes the first tokens' offsets, whatever its shape: checkpoints rely on it.
        rows = offset_rows(self.window, tokens).flatten()
        bias = paddle.gather(self.relative_position_bias_table, rows)
        return bias.transpose([1, 0]).reshape([1, self.heads, tokens, tokens])


class Block(nn.Layer):
    def __init__(self, attn: WindowAttention, width: int, mlp_ratio: float, drop: float, drop_path: float) -> None:
        super().__init__()
        self.norm1 = nn.LayerNorm(width)
        self.attn = attn
        self.norm2 = nn.LayerNorm(width)
        self.mlp = Mlp(width, int(width * mlp_ratio), drop)
        self.drop_path = DropPath(drop_path)

    def forward(self, x: Tensor, windows: Windows) -> Tensor:
        attended = windows.join(self.attn(windows.split(self.norm1(x)), windows.mask))
        x = x + self.drop_path(attended).astype(x.dtype)
        return x + self.drop_path(self.mlp(self.norm2(x))).astype(x.dtype)


class PatchMerging(nn.Layer):
    """Halves height and width, and doubles the channels."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.reduction = linear(4 * width, 2 * width, bias=False)
        self.norm = nn.LayerNorm(4 * width)

    def forward(self, x: Tensor) -> Tensor:
        x = pad_to_multiple(x, (1, 2, 2))
        _, t, h, w, c = x.shape
        squares = x.reshape([-1, h // 2, 2, w // 2, 2, c]).transpose([0, 1, 3, 4, 2, 5])
        return self.reduction(self.norm(squares.reshape([-1, t, h // 2, w // 2, 4 * c])))


class Stage(nn.Layer):
    """Blocks on plain and shifted windows in turn."""

    def __init__(self, blocks: list[Block], window: Triple, downsample: nn.Layer, save_memory: bool) -> None:
        super().__init__()
        self.blocks = nn.LayerList(blocks)
        self.downsample = downsample
        self.window = window
        self.save_memory = save_memory

    def forward(self, x: Tensor) -> Tensor:
        layouts = [Windows(x.shape[1:4], self.window, shifted=shifted) for shifted in (False, True)]
        for index, block in enumerate(self.blocks):
            if self.save_memory and self.training and not x.stop_gradient:
                x = recompute(block, x, layouts[index % 2])
            else:
                x = block(x, layouts[index % 2])
        return self.downsample(x)


class PatchEmbed(nn.Layer):
    """[N, C, T, H, W] pixels to [N, T, H, W, C] tokens."""

    def __init__(self, patch: Triple, channels: int, width: int, normalise: bool) -> None:
        super().__init__()
        self.patch = patch
        self.proj = nn.Conv3D(channels, width, patch, stride=patch)
        self.norm = nn.LayerNorm(width) if normalise else nn.Identity()

    def forward(self, x: Tensor) -> Tensor:
        x = self.proj(pad_to_multiple(x, self.patch, first_axis=2))
        return self.norm(x.transpose([0, 2, 3, 4, 1]))


@BACKBONES.register()
class SwinTransformer3D(nn.Layer):
    """Takes clips of any size as [N, C, T, H, W], and returns features in the same order.

    `frozen_stages`: 0 freezes the patch embedding, and n also the first n stages.
    `use_checkpoint`: saves memory by computing each block again in the backward pass.
    """

    def __init__(
        self,
        pretrained: str | None = None,
        patch_size: Triple = (4, 4, 4),
        in_chans: PositiveInt = 3,
        embed_dim: PositiveInt = 96,
        depths: tuple[PositiveInt, ...] = (2, 2, 6, 2),
        num_heads: tuple[PositiveInt, ...] = (3, 6, 12, 24),
        window_size: Triple = (2, 7, 7),
        mlp_ratio: PositiveFloat = 4.0,
        qkv_bias: bool = True,
        qk_scale: PositiveFloat | None = None,
        drop_rate: Rate = 0.0,
        attn_drop_rate: Rate = 0.0,
        drop_path_rate: Rate = 0.2,
        patch_norm: bool = False,
        frozen_stages: int = -1,
        use_checkpoint: bool = False,
    ) -> None:
        super().__init__()
        _check_stages(embed_dim, depths, num_heads, frozen_stages)
        self.pretrained = pretrained
        self.window = window_size
        self.patch_embed = PatchEmbed(patch_size, in_chans, embed_dim, patch_norm)
        self.pos_drop = nn.Dropout(drop_rate if frozen_stages < 1 else 0.0)
        self.layers = nn.Sequential()
        path_rates = iter(drop_path_rates(drop_path_rate, sum(depths)))
        for index, (depth, heads) in enumerate(zip(depths, num_heads, strict=True)):
            width, blocks = embed_dim * 2**index, []
            for _ in range(depth):
                rates = (attn_drop_rate, drop_rate, next(path_rates))
                attn_drop, drop, drop_path = (0.0, 0.0, 0.0) if index < frozen_stages else rates
                attn = WindowAttention(width, heads, window_size, qkv_bias, qk_scale, attn_drop, drop)
                blocks.append(Block(attn, width, mlp_ratio, drop, drop_path))
            downsample = PatchMerging(width) if index < len(depths) - 1 else nn.Identity()
            self.layers.append(Stage(blocks, window_size, downsample, use_checkpoint))
        self.norm = nn.LayerNorm(width)
        for layer in [self.patch_embed, *self.layers][: frozen_stages + 1]:
            freeze(layer)

    def forward(self, x: Tensor) -> Tensor:
        tokens = self.layers(self.pos_drop(self.patch_embed(x)))
        return self.norm(tokens).transpose([0, 4, 1, 2, 3])

    def translate(self, arrays: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        """Read a Video Swin, or inflate an image Swin so that it sees a still clip as it saw the image."""
        own = {
            name.removeprefix("backbone."): array
            for name, array in arrays.items()
            if not name.startswith("head.") and not name.endswith(("relative_position_index", "attn_mask"))
        }
        kernel = own.get("patch_embed.proj.weight")
        if kernel is None or kernel.ndim != 4:
            return own
        frames = self.patch_embed.patch[0]
        own["patch_embed.proj.weight"] = np.repeat(kernel[:, :, None], frames, axis=2) / frames
        return own | {name: _inflate_table(own[name], self.window) for name in own if name.endswith("bias_table")}


def _inflate_table(table: np.ndarray, window: Triple) -> np.ndarray:
    """Resize a square table of offsets in space to the window's, and repeat it for each offset in time."""
    times, rows, columns = (2 * side - 1 for side in window)
    side = math.isqrt(len(table))
    if side * side != len(table):
        return table  # Not an image model's table; the loader reports its shape.
    planes = table.astype("float32").T.reshape(-1, side, side)
    resized = np.stack([cv2.resize(plane, (columns, rows), interpolation=cv2.INTER_CUBIC) for plane in planes], -1)
    return np.tile(resized.reshape(rows * columns, -1), (times, 1))


def _check_stages(width: int, depths: tuple[int, ...], heads: tuple[int, ...], frozen: int) -> None:
    if not depths or len(depths) != len(heads):
        raise ConfigError(f"depths has {len(depths)} entries and num_heads {len(heads)}; give each one for each stage.")
    if not -1 <= frozen <= len(depths):
        raise ConfigError(f"frozen_stages is {frozen}; it must be from -1 (none) to {len(depths)}.")
    for index, count in enumerate(heads):
        if (stage_width := width * 2**index) % count:
            raise ConfigError(f"num_heads.{index} is {count}; it must divide that stage's width, {stage_width}.")
