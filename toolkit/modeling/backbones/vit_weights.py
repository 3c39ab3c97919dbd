"""Other libraries' ViT checkpoints in our names, and embeddings at other sizes. All of it is NumPy."""

import math
import re

import cv2
import numpy as np

Arrays = dict[str, np.ndarray]

_UNUSED = re.compile(r"(head|classifier|pooler|pre_logits)\.|(embeddings\.)?mask_token")
_LINEAR_WEIGHT = re.compile(r"\.(qkv|attn\.proj|fc1|fc2)\.weight$")
_TRANSFORMERS_NAMES = (
    (r"^embeddings\.cls_token", "cls_token"),
    (r"^embeddings\.position_embeddings", "pos_embed"),
    (r"^embeddings\.patch_embeddings\.projection", "patch_embed.proj"),
    (r"^layernorm\.", "norm."),
    (r"^encoder\.layer", "blocks"),
    (r"layernorm_before", "norm1"),
    (r"layernorm_after", "norm2"),
    (r"attention\.attention", "attn"),
    (r"attention\.output\.dense", "attn.proj"),
    (r"intermediate\.dense", "mlp.fc1"),
    (r"output\.dense", "mlp.fc2"),
    (r"layer_scale(\d)\.lambda1", r"ls\1.gamma"),
)


def in_own_names(arrays: Arrays) -> Arrays:
    """From our own, PaddleClas's, timm's or transformers' names and layout, without the classifier."""
    named = {re.sub(r"^(vit|dinov2)\.", "", name): array for name, array in arrays.items()}
    own = with_joined_qkv({_renamed(name): array for name, array in named.items() if not _UNUSED.match(name)})
    # timm's names are ours, so only qkv, which is never square, tells PyTorch's [out, in] from Paddle's [in, out].
    rows, columns = own["blocks.0.attn.qkv.weight"].shape
    if rows > columns:
        return {name: array.T if _LINEAR_WEIGHT.search(name) else array for name, array in own.items()}
    return own


def with_temporal_copies(arrays: Arrays) -> Arrays:
    """Attention along time starts as a copy of attention within a frame, unless the checkpoint has its own."""
    copies = {re.sub(r"\.(attn|norm1)\.", r".temporal_\1.", name): array for name, array in arrays.items()}
    return copies | arrays


def grid_resizer(side: int, rows: int, columns: int) -> tuple[np.ndarray, np.ndarray]:
    """Matrices that resize a square grid down and across, as PyTorch's bicubic interpolation does."""
    return _resizer(side, rows, cv2.INTER_CUBIC), _resizer(side, columns, cv2.INTER_CUBIC)


def time_resizer(length: int, frames: int) -> np.ndarray:
    return _resizer(length, frames, cv2.INTER_LINEAR)


def resized_positions(positions: np.ndarray, side: int) -> np.ndarray:
    """Position embeddings `[1, 1 + patches, C]` for a grid of `side` x `side` patches."""
    own_side = math.isqrt(positions.shape[1] - 1)
    if own_side == side:
        return positions
    down, across = grid_resizer(own_side, side, side)
    grid = across @ (down @ positions[0, 1:].reshape(own_side, -1)).reshape(side, own_side, -1)
    return np.concatenate([positions[:, :1], grid.reshape(1, side * side, -1)], axis=1)


def _resizer(old: int, new: int, interpolation: int) -> np.ndarray:
    """`[new, old]`. Resizing is linear, so a product with the resized identity does it in any exported graph."""
    return cv2.resize(np.eye(old, dtype=np.float32), (old, new), interpolation=interpolation)


def _renamed(name: str) -> str:
    for pattern, replacement in _TRANSFORMERS_NAMES:
        name = re.sub(pattern, replacement, name)
    return name


def with_joined_qkv(arrays: Arrays) -> Arrays:
    joined = dict(arrays)
    for name in arrays:
        if ".query." in name:
            parts = [joined.pop(name.replace("query", part)) for part in ("query", "key", "value")]
            joined[name.replace("query", "qkv")] = np.concatenate(parts)
    return joined
