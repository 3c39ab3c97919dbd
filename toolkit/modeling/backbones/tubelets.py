"""VideoMAE and V-JEPA 2: ViTs whose tokens are patches of several frames, with no class token."""

from dataclasses import replace
from typing import Any, Literal

import numpy as np
import paddle
from paddle import Tensor, nn
from pydantic import NonNegativeInt, PositiveFloat, PositiveInt

from toolkit.modeling.argument_types import Activation, Rate
from toolkit.modeling.backbones import vit_weights
from toolkit.modeling.backbones.transformer_layers import drop_path_rates, require_shape, small_normal
from toolkit.modeling.backbones.vit import PatchEmbed
from toolkit.modeling.backbones.vit_blocks import Block, BlockSettings, CrossAttention
from toolkit.modeling.layers import freeze
from toolkit.registry import BACKBONES

_LONGEST_WAVE = 10_000
_POOLER_NAMES = (
    (r"^pooler\.query_tokens", "pooler.probe"),
    (r"^pooler\.self_attention_layers", "pooler.blocks"),
    (r"^pooler\.cross_attention_layer", "pooler"),
)


class _TubeletTransformer(nn.Layer):
    """Takes clips `[N, 3, num_seg, img_size, img_size]`, and returns `[N, embed_dim]`."""

    fixed_shape = True
    derived: tuple[str, ...] = ()
    block = Block

    def __init__(
        self,
        pretrained: str | None = None,
        img_size: PositiveInt = 224,
        patch_size: PositiveInt = 16,
        num_seg: PositiveInt = 16,
        tubelet_size: PositiveInt = 2,
        embed_dim: PositiveInt = 768,
        depth: PositiveInt = 12,
        num_heads: PositiveInt = 12,
        mlp_ratio: PositiveFloat = 4,
        qkv_bias: bool = True,
        act: Activation = "gelu",
        epsilon: PositiveFloat = 1e-6,
        drop_rate: Rate = 0.0,
        attn_drop_rate: Rate = 0.0,
        drop_path_rate: Rate = 0.0,
        frozen_blocks: NonNegativeInt = 0,
    ) -> None:
        super().__init__()
        if embed_dim % num_heads:
            raise ValueError(f"embed_dim ({embed_dim}) must be a multiple of num_heads ({num_heads}).")
        if img_size < patch_size or num_seg < tubelet_size:
            raise ValueError("img_size and num_seg must be at least patch_size and tubelet_size.")
        if frozen_blocks > depth:
            raise ValueError(f"frozen_blocks is {frozen_blocks}, but depth is {depth}. Freeze at most that many.")
        self.pretrained, self.out_channels = pretrained, embed_dim
        self._clip, self._tubelet = [num_seg, img_size, img_size], tubelet_size
        self._grid = num_seg // tubelet_size, img_size // patch_size, img_size // patch_size
        self._settings = BlockSettings(
            embed_dim, num_heads, mlp_ratio, qkv_bias, None, drop_rate, attn_drop_rate, epsilon, None, act
        )
        # With a tubelet's frames stacked as channels, its 3D convolution is a 2D one, which runs faster.
        self.patch_embed = PatchEmbed(3 * tubelet_size, embed_dim, patch_size)
        self.blocks = nn.LayerList(
            [self.block(self._settings, rate) for rate in drop_path_rates(drop_path_rate, depth)]
        )
        for layer in (self.patch_embed, *self.blocks[:frozen_blocks]) if frozen_blocks else ():
            freeze(layer)

    def translate(self, arrays: vit_weights.Arrays) -> vit_weights.Arrays:
        own = vit_weights.in_own_names(arrays, _POOLER_NAMES)
        kernel = own["patch_embed.proj.weight"]
        own["patch_embed.proj.weight"] = kernel.reshape(len(kernel), -1, *kernel.shape[-2:])
        return {name: array for name, array in own.items() if name not in self.derived}

    def _tokens(self, clips: Tensor) -> Tensor:
        require_shape(clips, self._clip)
        (steps, rows, columns), side = self._grid, self._clip[1]
        tubelets = clips[:, :, : steps * self._tubelet].reshape([-1, 3, steps, self._tubelet * side * side])
        pictures = tubelets.transpose([0, 2, 1, 3]).reshape([-1, 3 * self._tubelet, side, side])
        return self.patch_embed(pictures).reshape([-1, steps * rows * columns, self.out_channels])


@BACKBONES.register()
class VideoMAE(_TubeletTransformer):
    """Tong et al., 2022. Places are fixed sines, and the result is the mean of the tokens, or the `first`."""

    derived = ("pos_embed",)

    def __init__(self, pooling: Literal["mean", "first"] = "mean", **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.pooling, width = pooling, self.out_channels
        self.norm = nn.LayerNorm(width) if pooling == "mean" else self._settings.norm()
        channels = np.arange(width)
        angles = np.arange(np.prod(self._grid))[:, None] / _LONGEST_WAVE ** (channels // 2 * 2 / width)
        self.register_buffer("pos_embed", _table(np.where(channels % 2, np.cos(angles), np.sin(angles))))

    def forward(self, clips: Tensor) -> Tensor:
        x = self._tokens(clips)
        x = x + self.pos_embed.astype(x.dtype)
        for block in self.blocks:
            x = block(x, 1)
        return self.norm(x.mean(axis=1) if self.pooling == "mean" else x[:, 0])

    def starts_fresh(self, key: str) -> bool:
        return key in self.derived or key.startswith("norm.")


class _RotaryBlock(Block):
    """Queries and keys are turned, in pairs of channels, by angles that tell their token's place."""

    def forward(self, x: Tensor, cos: Tensor, sin: Tensor, swap: Tensor) -> Tensor:  # type: ignore[override]
        query, key, value = self.attn.split(self.norm1(x))
        cos, sin, swap = cos.astype(query.dtype), sin.astype(query.dtype), swap.astype(query.dtype)
        query, key = query * cos + paddle.matmul(query, swap) * sin, key * cos + paddle.matmul(key, swap) * sin
        return self._add_mlp(x + self.drop_path(self.attn.mix(query, key, value)))


class _AttentivePooler(nn.Layer):
    def __init__(self, settings: BlockSettings, depth: int) -> None:
        super().__init__()
        self.blocks = nn.LayerList([Block(settings, 0) for _ in range(depth)])
        self.probe = self.create_parameter([1, 1, settings.width], default_initializer=small_normal())
        self.norm1, self.cross_attn = settings.norm(), CrossAttention(settings, projects=False)
        self.norm2, self.mlp = settings.norm(), settings.mlp()

    def forward(self, tokens: Tensor) -> Tensor:
        for block in self.blocks:
            tokens = block(tokens, 1)
        x = paddle.zeros_like(tokens[:, :1]) + self.probe
        x = x + self.cross_attn(x, self.norm1(tokens))
        return (x + self.mlp(self.norm2(x)))[:, 0]


@BACKBONES.register()
class VJEPA2(_TubeletTransformer):
    """Assran et al., 2025. Places are rotary, and a learnt query pools the tokens after `pooler_depth` more blocks."""

    block = _RotaryBlock
    derived = ("cos", "sin", "swap")

    def __init__(self, pooler_depth: NonNegativeInt = 3, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.norm = self._settings.norm()
        self.pooler = _AttentivePooler(replace(self._settings, mlp_ratio=4, qkv_bias=True), pooler_depth)
        width = self.out_channels // self._settings.heads
        pairs, places = width // 6, np.indices(self._grid).reshape(3, -1).T
        # A third of the channels goes to each axis. The model was trained with the frequencies repeated end to end,
        # so the two channels of a pair turn by different angles.
        frequencies = np.tile(_LONGEST_WAVE ** -(np.arange(pairs) / max(pairs, 1)), 2)
        angles = np.pad((places[:, :, None] * frequencies).reshape(len(places), -1), [(0, 0), (0, width - 6 * pairs)])
        swap = np.pad(np.kron(np.eye(3 * pairs), [[0, 1], [-1, 0]]), (0, width - 6 * pairs))
        for name, table in zip(self.derived, (np.cos(angles), np.sin(angles), swap), strict=True):
            self.register_buffer(name, _table(table))

    def forward(self, clips: Tensor) -> Tensor:
        x = self._tokens(clips)
        for block in self.blocks:
            x = block(x, self.cos, self.sin, self.swap)
        return self.pooler(self.norm(x))

    def starts_fresh(self, key: str) -> bool:
        return key in self.derived or key.startswith("pooler.")


def _table(values: np.ndarray) -> Tensor:
    return paddle.to_tensor(values.astype(np.float32))
