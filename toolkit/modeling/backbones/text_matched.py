"""The halves of X-CLIP and SigLIP that turn pictures into a vector to compare with texts."""

from dataclasses import replace

import numpy as np
import paddle
from paddle import Tensor, nn
from paddle.nn import functional as F
from pydantic import PositiveFloat, PositiveInt

from toolkit.modeling.argument_types import Activation
from toolkit.modeling.backbones.transformer_layers import linear, require_shape
from toolkit.modeling.backbones.vit import PatchEmbed
from toolkit.modeling.backbones.vit_blocks import Block, BlockSettings, CrossAttention
from toolkit.modeling.backbones.vit_weights import Arrays, in_own_names
from toolkit.modeling.backbones.xclip import XClipVision
from toolkit.modeling.weights.pretrained import under
from toolkit.registry import BACKBONES

_SIGLIP_NAMES = (
    (r"^embeddings\.patch_embedding", "patch_embed.proj"),
    (r"^embeddings\.position_embedding\.weight", "pos_embed"),
    (r"^post_layernorm", "norm"),
    (r"^head\.attention", "pool_attn"),
    (r"^head\.layernorm", "pool_norm"),
    (r"^head\.mlp", "pool_mlp"),
    (r"^head\.probe", "probe"),
)


@BACKBONES.register()
class XClip(nn.Layer):
    """Takes `[N, 3, T, H, W]`. Gives each clip's unit vector, and its patches averaged over time for the prompts."""

    fixed_shape = True

    def __init__(
        self,
        img_size: PositiveInt = 224,
        patch_size: PositiveInt = 32,
        num_seg: PositiveInt = 8,
        embed_dim: PositiveInt = 768,
        depth: PositiveInt = 12,
        num_heads: PositiveInt = 12,
        mlp_ratio: PositiveFloat = 4,
        epsilon: PositiveFloat = 1e-5,
        out_channels: PositiveInt = 512,
        time_depth: PositiveInt = 1,
        time_heads: PositiveInt = 8,
        time_mlp_ratio: PositiveFloat = 4,
    ) -> None:
        super().__init__()
        self.out_channels, self._clip = out_channels, [num_seg, img_size, img_size]
        settings = BlockSettings(embed_dim, num_heads, mlp_ratio, True, None, 0, 0, epsilon, None, "quick_gelu")
        self.tower = XClipVision(num_seg, img_size, embed_dim, depth, patch_size, settings)
        self.frame_proj, self.patch_proj = (linear(embed_dim, out_channels, bias=False) for _ in range(2))
        self.patch_norm = settings.norm()
        self.time_embed = self.create_parameter([1, num_seg, out_channels])
        over_time = replace(settings, width=out_channels, heads=time_heads, mlp_ratio=time_mlp_ratio)
        self.blocks = nn.LayerList([Block(over_time, 0) for _ in range(time_depth)])

    def forward(self, clips: Tensor) -> list[Tensor]:
        require_shape(clips, self._clip)
        count, side = self._clip[:2]
        tokens = self.tower(clips.transpose([0, 2, 1, 3, 4]).reshape([-1, 3, side, side]))
        frames = self.frame_proj(self.tower.post_layernorm(tokens[:, 0])).reshape([-1, count, self.out_channels])
        x = frames + self.time_embed
        for block in self.blocks:
            x = block(x, 1)
        patches = self.patch_norm(tokens[:, 1:])
        patches = patches.reshape([-1, count, *patches.shape[1:]]).mean(axis=1)
        return [F.normalize((x + frames).mean(axis=1), axis=-1), self.patch_proj(patches)]

    def translate(self, arrays: Arrays) -> Arrays:
        return {
            **{f"tower.{name}": array for name, array in self.tower.translate(arrays).items()},
            **{f"patch_norm.{name}": array for name, array in under("prompts_visual_layernorm.", arrays).items()},
            **in_own_names(under("mit.", arrays), (("^position_embedding", "time_embed"),)),
            "frame_proj.weight": arrays["visual_projection.weight"].T,
            "patch_proj.weight": arrays["prompts_visual_projection"],
        }


@BACKBONES.register()
class SigLIP(nn.Layer):
    """Zhai et al., 2023. Takes images `[N, 3, H, W]`, and gives a unit vector for each."""

    fixed_shape = True

    def __init__(
        self,
        img_size: PositiveInt = 224,
        patch_size: PositiveInt = 16,
        embed_dim: PositiveInt = 768,
        depth: PositiveInt = 12,
        num_heads: PositiveInt = 12,
        mlp_ratio: PositiveFloat = 4,
        epsilon: PositiveFloat = 1e-6,
        act: Activation = "gelu_tanh",
    ) -> None:
        super().__init__()
        self.out_channels, self._side = embed_dim, img_size
        settings = BlockSettings(embed_dim, num_heads, mlp_ratio, True, None, 0, 0, epsilon, None, act)
        self.patch_embed = PatchEmbed(3, embed_dim, patch_size)
        self.pos_embed = self.create_parameter([(img_size // patch_size) ** 2, embed_dim])
        self.blocks, self.norm = nn.LayerList([Block(settings, 0) for _ in range(depth)]), settings.norm()
        self.probe = self.create_parameter([1, 1, embed_dim])
        self.pool_attn, self.pool_norm, self.pool_mlp = CrossAttention(settings), settings.norm(), settings.mlp()

    def forward(self, images: Tensor) -> Tensor:
        require_shape(images, [self._side, self._side])
        tokens = self.patch_embed(images).flatten(1, 2) + self.pos_embed
        for block in self.blocks:
            tokens = block(tokens, 1)
        x = self.pool_attn(paddle.zeros_like(tokens[:, :1]) + self.probe, self.norm(tokens))
        return F.normalize((x + self.pool_mlp(self.pool_norm(x)))[:, 0], axis=-1)

    def translate(self, arrays: Arrays) -> Arrays:
        own = under("vision_model.", arrays)
        for kind in ("weight", "bias"):
            parts = np.split(own.pop(f"head.attention.in_proj_{kind}"), 3)
            own |= {f"head.attention.{name}.{kind}": part for name, part in zip("qkv", parts, strict=True)}
        return in_own_names(own, _SIGLIP_NAMES)
