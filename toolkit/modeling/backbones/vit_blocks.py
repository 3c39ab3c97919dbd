"""The blocks of a ViT. All take tokens `[N, length, C]`. A class token, where there is one, comes first."""

from dataclasses import dataclass

import paddle
from paddle import Tensor, nn
from paddle.nn import functional as F

from toolkit.modeling.argument_types import Activation
from toolkit.modeling.backbones.transformer_layers import DropPath, Mlp, linear

# TokenShift moves one part in this many of the class token's channels each way.
_SHIFT_PARTS = 4


@dataclass(frozen=True)
class BlockSettings:
    """What all blocks of one model share."""

    width: int
    heads: int
    mlp_ratio: float
    qkv_bias: bool
    qk_scale: float | None
    drop: float
    attention_drop: float
    epsilon: float
    layer_scale: float | None
    act: Activation = "gelu"

    def norm(self) -> nn.LayerNorm:
        return nn.LayerNorm(self.width, self.epsilon)

    def mlp(self) -> Mlp:
        return Mlp(self.width, int(self.width * self.mlp_ratio), self.drop, self.act)

    def branch_scale(self) -> nn.Layer:
        return nn.Identity() if self.layer_scale is None else LayerScale(self.width, self.layer_scale)


class LayerScale(nn.Layer):
    """A learned factor for each channel of a residual branch."""

    def __init__(self, width: int, start: float) -> None:
        super().__init__()
        self.gamma = self.create_parameter([width], default_initializer=nn.initializer.Constant(start))

    def forward(self, x: Tensor) -> Tensor:
        return x * self.gamma


class Attention(nn.Layer):
    def __init__(self, settings: BlockSettings) -> None:
        super().__init__()
        self.heads = settings.heads
        self.scale = settings.qk_scale or (settings.width // settings.heads) ** -0.5
        self.qkv = linear(settings.width, 3 * settings.width, bias=settings.qkv_bias)
        self.proj = linear(settings.width, settings.width)
        self.attn_drop, self.proj_drop = nn.Dropout(settings.attention_drop), nn.Dropout(settings.drop)

    def forward(self, x: Tensor) -> Tensor:
        return self.mix(*self.split(x))

    def split(self, x: Tensor) -> list[Tensor]:
        """The queries, keys and values, each `[N, heads, length, C / heads]`."""
        return list(_by_head(self.qkv(x), 3 * self.heads).split(3, axis=1))

    def mix(self, query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None = None) -> Tensor:
        scores = paddle.matmul(query * self.scale, key, transpose_y=True)
        weights = self.attn_drop(F.softmax(scores if mask is None else scores + mask))
        return self.proj_drop(self.proj(_joined(paddle.matmul(weights, value))))


class CrossAttention(nn.Layer):
    """Each query gathers from other tokens."""

    def __init__(self, settings: BlockSettings, projects: bool = True) -> None:
        super().__init__()
        width, self.heads = settings.width, settings.heads
        self.q, self.k, self.v = (linear(width, width, bias=settings.qkv_bias) for _ in range(3))
        self.proj = linear(width, width) if projects else nn.Identity()

    def forward(self, queries: Tensor, tokens: Tensor) -> Tensor:
        query, key = _by_head(self.q(queries), self.heads), _by_head(self.k(tokens), self.heads)
        weights = F.softmax(paddle.matmul(query * query.shape[3] ** -0.5, key, transpose_y=True))
        return self.proj(_joined(paddle.matmul(weights, _by_head(self.v(tokens), self.heads))))


def _by_head(x: Tensor, heads: int) -> Tensor:
    return x.reshape([-1, x.shape[1], heads, x.shape[2] // heads]).transpose([0, 2, 1, 3])


def _joined(by_head: Tensor) -> Tensor:
    heads, length, width = by_head.shape[1:]
    return by_head.transpose([0, 2, 1, 3]).reshape([-1, length, heads * width])


class Block(nn.Layer):
    """Attention among all tokens, then an MLP on each."""

    def __init__(self, settings: BlockSettings, drop_path: float) -> None:
        super().__init__()
        self.norm1, self.attn, self.ls1 = settings.norm(), Attention(settings), settings.branch_scale()
        self.norm2, self.ls2 = settings.norm(), settings.branch_scale()
        self.mlp = settings.mlp()
        self.drop_path = DropPath(drop_path)

    def forward(self, x: Tensor, frames: int) -> Tensor:
        return self._add_mlp(self._add_attention(x))

    def _add_attention(self, x: Tensor) -> Tensor:
        return x + self.drop_path(self.ls1(self.attn(self.norm1(x))))

    def _add_mlp(self, x: Tensor) -> Tensor:
        return x + self.drop_path(self.ls2(self.mlp(self.norm2(x))))


class TokenShiftBlock(Block):
    """Each row is a frame, and neighbouring frames trade channels of their class tokens (Zhang et al., 2021)."""

    def forward(self, x: Tensor, frames: int) -> Tensor:
        return self._add_mlp(_shift_class_token(self._add_attention(_shift_class_token(x, frames)), frames))


def _shift_class_token(x: Tensor, frames: int) -> Tensor:
    width = x.shape[2]
    part = width // _SHIFT_PARTS
    token = x[:, 0].reshape([-1, frames, width])
    blank = paddle.zeros_like(token[:, :1])
    padded = paddle.concat([blank, token, blank], axis=1)
    shifted = paddle.concat([padded[:, 2:, :part], padded[:, :-2, part : 2 * part], token[:, :, 2 * part :]], axis=2)
    return paddle.concat([shifted.reshape([-1, 1, width]), x[:, 1:]], axis=1)


class DividedBlock(Block):
    """Each row is a clip, frame after frame. Attention runs along time, then within frames (Bertasius et al., 2021)."""

    def __init__(self, settings: BlockSettings, drop_path: float) -> None:
        super().__init__(settings, drop_path)
        self.temporal_norm1, self.temporal_attn = settings.norm(), Attention(settings)
        # From zero, so that the block starts as the image model's.
        start = paddle.ParamAttr(initializer=nn.initializer.Constant(0.0))
        self.temporal_fc = nn.Linear(settings.width, settings.width, start)

    def forward(self, x: Tensor, frames: int) -> Tensor:
        length, width = x.shape[1] - 1, x.shape[2]
        token, patches = x[:, :1], x[:, 1:].reshape([-1, frames, length // frames, width])
        patches = patches + self.drop_path(self._along_time(patches))
        x = paddle.concat([token, patches.reshape([-1, length, width])], axis=1)
        return self._add_mlp(x + self.drop_path(self.ls1(self._within_frames(token, patches))))

    def _along_time(self, patches: Tensor) -> Tensor:
        frames, places, width = patches.shape[1:]
        tracks = patches.transpose([0, 2, 1, 3]).reshape([-1, frames, width])
        tracks = self.temporal_fc(self.temporal_attn(self.temporal_norm1(tracks)))
        return tracks.reshape([-1, places, frames, width]).transpose([0, 2, 1, 3])

    def _within_frames(self, token: Tensor, patches: Tensor) -> Tensor:
        """Every frame sees a copy of the class token, which takes the mean of what they give it."""
        frames, places, width = patches.shape[1:]
        copies = token.unsqueeze(1).tile([1, frames, 1, 1])
        pictures = paddle.concat([copies, patches], axis=2).reshape([-1, 1 + places, width])
        pictures = self.attn(self.norm1(pictures)).reshape([-1, frames, 1 + places, width])
        patches = pictures[:, :, 1:].reshape([-1, frames * places, width])
        return paddle.concat([pictures[:, :, :1].mean(axis=1), patches], axis=1)
