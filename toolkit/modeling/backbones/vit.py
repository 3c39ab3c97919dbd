"""One Vision Transformer for images, DINOv2, TimeSformer and TokenShift. The subclasses only set defaults."""

from typing import Any, Literal

import paddle
from paddle import Tensor, nn
from paddle.regularizer import L2Decay
from pydantic import NonNegativeInt, PositiveFloat, PositiveInt

from toolkit.errors import ConfigError
from toolkit.modeling.argument_types import Activation, Rate
from toolkit.modeling.backbones import vit_weights
from toolkit.modeling.backbones.transformer_layers import drop_path_rates, small_normal
from toolkit.modeling.backbones.vit_blocks import Block, BlockSettings, DividedBlock, TokenShiftBlock
from toolkit.modeling.layers import freeze
from toolkit.registry import BACKBONES
from toolkit.runtime.transfer import to_device

AttentionType = Literal["space_only", "divided_space_time", "joint_space_time", "token_shift"]

_BLOCKS: dict[str, type[Block]] = {"divided_space_time": DividedBlock, "token_shift": TokenShiftBlock}


class PatchEmbed(nn.Layer):
    def __init__(self, channels: int, width: int, patch_size: int) -> None:
        super().__init__()
        self.patch_size = patch_size
        self.proj = nn.Conv2D(channels, width, patch_size, patch_size, weight_attr=small_normal())

    def forward(self, pictures: Tensor) -> Tensor:
        """`[N, C, H, W]` to `[N, rows, columns, width]`."""
        if min(pictures.shape[2:]) < self.patch_size:
            raise ConfigError(
                f"MODEL.backbone.patch_size is {self.patch_size}, but the pipeline makes frames of "
                f"{pictures.shape[3]} x {pictures.shape[2]}. Use larger frames or smaller patches."
            )
        return self.proj(pictures).transpose([0, 2, 3, 1])


@BACKBONES.register()
class VisionTransformer(nn.Layer):
    """Takes clips `[N, C, T, H, W]`, or with `space_only` attention also images `[N, C, H, W]`; returns `[N, width]`.

    `img_size` and `num_seg` size the embeddings, which are resized for any other input. With `token_shift`
    attention each frame has a result of its own: `[N, T, width]`.
    """

    def __init__(
        self,
        pretrained: str | None = None,
        img_size: PositiveInt = 224,
        patch_size: PositiveInt = 16,
        in_channels: PositiveInt = 3,
        embed_dim: PositiveInt = 768,
        depth: PositiveInt = 12,
        num_heads: PositiveInt = 12,
        mlp_ratio: PositiveFloat = 4,
        qkv_bias: bool = False,
        qk_scale: PositiveFloat | None = None,
        drop_rate: Rate = 0.0,
        attn_drop_rate: Rate = 0.0,
        drop_path_rate: Rate = 0.1,
        norm_layer: Literal["nn.LayerNorm"] = "nn.LayerNorm",
        epsilon: PositiveFloat = 1e-5,
        num_seg: PositiveInt = 8,
        attention_type: AttentionType = "divided_space_time",
        layer_scale: PositiveFloat | None = None,
        pooling: Literal["class", "class_and_mean"] = "class",
        frozen_blocks: NonNegativeInt = 0,
        act: Activation = "gelu",
    ) -> None:
        super().__init__()
        if embed_dim % num_heads:
            raise ValueError(f"embed_dim ({embed_dim}) must be a multiple of num_heads ({num_heads}).")
        if img_size < patch_size:
            raise ValueError(f"img_size ({img_size}) must be at least patch_size ({patch_size}).")
        if frozen_blocks > depth:
            raise ValueError(f"frozen_blocks is {frozen_blocks}, but depth is {depth}. Freeze at most that many.")
        self.pretrained, self.attention_type, self.pooling = pretrained, attention_type, pooling
        self.out_channels = embed_dim if pooling == "class" else 2 * embed_dim
        self._side = img_size // patch_size
        self._joins_frames = attention_type.endswith("space_time")

        self.patch_embed = PatchEmbed(in_channels, embed_dim, patch_size)
        self.cls_token = self.create_parameter([1, 1, embed_dim], default_initializer=small_normal())
        self.pos_embed = self.create_parameter([1, 1 + self._side**2, embed_dim], default_initializer=small_normal())
        if self._joins_frames:
            zeros = nn.initializer.Constant(0.0)
            self.time_embed = self.create_parameter([1, num_seg, embed_dim], default_initializer=zeros)
        self.pos_drop = nn.Dropout(drop_rate)
        settings = BlockSettings(
            embed_dim, num_heads, mlp_ratio, qkv_bias, qk_scale, drop_rate, attn_drop_rate, epsilon, layer_scale, act
        )
        block = _BLOCKS.get(attention_type, Block)
        self.blocks = nn.LayerList([block(settings, rate) for rate in drop_path_rates(drop_path_rate, depth)])
        self.norm = settings.norm()
        if frozen_blocks:
            self._freeze(frozen_blocks)

    def forward(self, x: Tensor) -> Tensor:
        tokens, frames = self.encode(x)
        if self.pooling == "class":
            tokens = tokens[:, :1]
        if self.attention_type == "space_only" and frames > 1:
            tokens = tokens.reshape([-1, frames, *tokens.shape[1:]]).mean(axis=1)
        tokens = self.norm(tokens)
        features = tokens[:, 0]
        if self.pooling == "class_and_mean":
            features = paddle.concat([features, tokens[:, 1:].mean(axis=1)], axis=1)
        return features.reshape([-1, frames, self.out_channels]) if self.attention_type == "token_shift" else features

    def encode(self, x: Tensor) -> tuple[Tensor, int]:
        """The last block's tokens, before the final norm, and the frame count."""
        tokens, frames = self._tokens(x)
        for block in self.blocks:
            tokens = block(tokens, frames)
        return tokens, frames

    def translate(self, arrays: vit_weights.Arrays) -> vit_weights.Arrays:
        own = vit_weights.in_own_names(arrays)
        own["pos_embed"] = vit_weights.resized_positions(own["pos_embed"], self._side)
        if self._joins_frames and "time_embed" in own:
            times = own["time_embed"]
            own["time_embed"] = vit_weights.time_resizer(times.shape[1], self.time_embed.shape[1]) @ times
        return vit_weights.with_temporal_copies(own) if self.attention_type == "divided_space_time" else own

    def starts_fresh(self, key: str) -> bool:
        return key == "time_embed" or ".temporal_fc." in key

    def _tokens(self, x: Tensor) -> tuple[Tensor, int]:
        """A row of tokens for each clip if attention spans time, else for each frame; and the frame count."""
        if x.ndim == 4 and self.attention_type != "space_only":
            raise ConfigError(
                f"MODEL.backbone: {self.attention_type} attention needs whole clips. "
                "Set MODEL.framework to RecognizerTransformer, or use the backbone ViT for images."
            )
        frames = 1 if x.ndim == 4 else x.shape[2]
        pictures = x if x.ndim == 4 else x.transpose([0, 2, 1, 3, 4]).reshape([-1, x.shape[1], *x.shape[3:]])
        grid = self.patch_embed(pictures)
        rows, columns, width = grid.shape[1:]
        patches = (grid + self._positions(rows, columns)).reshape([-1, rows * columns, width])
        if self._joins_frames:
            patches = patches.reshape([-1, frames, rows * columns, width]) + self._times(frames).unsqueeze(2)
            patches = patches.reshape([-1, frames * rows * columns, width])
        token = paddle.zeros_like(patches[:, :1]) + self.cls_token + self.pos_embed[:, :1]
        return self.pos_drop(paddle.concat([token, patches], axis=1)), frames

    def _positions(self, rows: int, columns: int) -> Tensor:
        grid = self.pos_embed[0, 1:].reshape([self._side, self._side, -1])
        if (rows, columns) == (self._side, self._side):
            return grid
        down, across = vit_weights.grid_resizer(self._side, rows, columns)
        grid = paddle.matmul(to_device(down, grid.dtype), grid.reshape([self._side, -1]))
        return paddle.matmul(to_device(across, grid.dtype), grid.reshape([rows, self._side, -1]))

    def _times(self, frames: int) -> Tensor:
        if frames == self.time_embed.shape[1]:
            return self.time_embed
        resizer = vit_weights.time_resizer(self.time_embed.shape[1], frames)
        return paddle.matmul(to_device(resizer, self.time_embed.dtype), self.time_embed)

    def _freeze(self, blocks: int) -> None:
        for embedding in self.parameters(include_sublayers=False):
            embedding.trainable = False
        for layer in (self.patch_embed, *self.blocks[:blocks]):
            freeze(layer)


@BACKBONES.register(name="VisionTransformer_tweaks")
class PPTimeSformer(VisionTransformer):
    """Its embeddings do not decay."""

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        for embedding in self.parameters(include_sublayers=False):
            embedding.regularizer = L2Decay(0.0)


@BACKBONES.register()
class TokenShiftVisionTransformer(VisionTransformer):
    """PaddleVideo's config calls its attention `space_only`; the shift comes with the name."""

    def __init__(self, attention_type: Literal["space_only", "token_shift"] = "token_shift", **kwargs: Any) -> None:
        super().__init__(attention_type="token_shift", **kwargs)


@BACKBONES.register()
class ViT(VisionTransformer):
    """ViT-B/16 for images, or for the frames of a clip one by one."""

    def __init__(
        self,
        attention_type: AttentionType = "space_only",
        qkv_bias: bool = True,
        epsilon: PositiveFloat = 1e-6,
        drop_path_rate: Rate = 0,
        **kwargs: Any,
    ) -> None:
        super().__init__(
            attention_type=attention_type, qkv_bias=qkv_bias, epsilon=epsilon, drop_path_rate=drop_path_rate, **kwargs
        )


@BACKBONES.register()
class DINOv2(ViT):
    """DINOv2-small: ViT-S/14 with layer scale."""

    def __init__(
        self,
        patch_size: PositiveInt = 14,
        embed_dim: PositiveInt = 384,
        num_heads: PositiveInt = 6,
        layer_scale: PositiveFloat | None = 1.0,
        **kwargs: Any,
    ) -> None:
        super().__init__(
            patch_size=patch_size, embed_dim=embed_dim, num_heads=num_heads, layer_scale=layer_scale, **kwargs
        )
