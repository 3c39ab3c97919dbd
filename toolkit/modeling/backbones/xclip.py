"""X-CLIP's picture tower (Ni et al., 2022): CLIP's ViT, in which the frames of a clip send each other a token."""

import paddle
from paddle import Tensor, nn

from toolkit.modeling.backbones import vit_weights
from toolkit.modeling.backbones.transformer_layers import activated, linear
from toolkit.modeling.backbones.vit_blocks import Attention, BlockSettings

PATCH = 32
_HEAD_WIDTH = 64
_NAMES = (
    (r"embeddings\.class_embedding", "cls_token"),
    (r"embeddings\.position_embedding\.weight", "pos_embed"),
    (r"embeddings\.patch_embedding", "patches"),
    (r"encoder\.layers", "blocks"),
    (r"mlp\.", ""),
    ("out_proj", "proj"),
    ("q_proj", "query"),
    ("k_proj", "key"),
    ("v_proj", "value"),
)


class Block(nn.Layer):
    def __init__(self, settings: BlockSettings) -> None:
        super().__init__()
        width, hidden = settings.width, int(settings.mlp_ratio * settings.width)
        self.message_fc, self.message_ln, self.message_attn = linear(width, width), settings.norm(), Attention(settings)
        self.layer_norm1, self.self_attn = settings.norm(), Attention(settings)
        self.layer_norm2, self.fc1, self.fc2 = settings.norm(), linear(width, hidden), linear(hidden, width)

    def forward(self, x: Tensor, frames: int) -> Tensor:
        length, width = x.shape[1:]
        messages = self.message_fc(x[:, 0]).reshape([-1, frames, width])
        messages = messages + self.message_attn(self.message_ln(messages))
        joined = paddle.concat([x, messages.reshape([-1, 1, width])], axis=1)
        x = x + self.self_attn(self.layer_norm1(joined))[:, :length]
        return x + self.fc2(activated(self.fc1(self.layer_norm2(x)), "quick_gelu"))


class XClipVision(nn.Layer):
    """From pictures `[clips * frames, 3, size, size]` to their tokens, of which `post_layernorm` is for the first."""

    def __init__(
        self,
        frames: int,
        size: int,
        width: int = 768,
        depth: int = 12,
        patch: int = PATCH,
        settings: BlockSettings | None = None,
    ) -> None:
        super().__init__()
        self.frames, self._side = frames, size // patch
        settings = settings or BlockSettings(width, width // _HEAD_WIDTH, 4, True, None, 0, 0, 1e-5, None)
        self.patches = nn.Conv2D(3, width, patch, patch, bias_attr=False)
        self.cls_token = self.create_parameter([1, 1, width])
        self.pos_embed = self.create_parameter([1, 1 + self._side**2, width])
        self.pre_layernorm, self.post_layernorm = settings.norm(), settings.norm()
        self.blocks = nn.LayerList([Block(settings) for _ in range(depth)])

    def forward(self, pictures: Tensor) -> Tensor:
        patches = self.patches(pictures).flatten(2).transpose([0, 2, 1])
        x = paddle.concat([paddle.zeros_like(patches[:, :1]) + self.cls_token, patches], axis=1)
        x = self.pre_layernorm(x + self.pos_embed)
        for block in self.blocks:
            x = block(x, self.frames)
        return x

    def translate(self, arrays: vit_weights.Arrays) -> vit_weights.Arrays:
        """From transformers' names. The text tower and the layers that join the two are left out."""
        own = {}
        for name, array in arrays.items():
            if name.startswith("vision_model.") and not name.endswith("position_ids"):
                own[vit_weights.renamed(name, _NAMES).removeprefix("vision_model.")] = array
        own["cls_token"] = own["cls_token"][None, None]
        own["pos_embed"] = vit_weights.resized_positions(own["pos_embed"][None], self._side)
        return {name: array.T if array.ndim == 2 else array for name, array in vit_weights.with_joined_qkv(own).items()}
