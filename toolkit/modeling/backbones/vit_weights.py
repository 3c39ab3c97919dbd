"""Other libraries' ViT checkpoints in our names, and embeddings at other sizes. All of it is NumPy."""

import math
import re

import cv2
import numpy as np

Arrays = dict[str, np.ndarray]

Renamings = tuple[tuple[str, str], ...]

_FAMILY = re.compile(r"^(vit|dinov2|timesformer|videomae|vjepa2)\.")
# Classifiers, and the parts that only pretraining needs.
_UNUSED = re.compile(
    r"(head|classifier|pooler\.dense|pre_logits|predictor|decoder|encoder_to_decoder)\.|(embeddings\.)?mask_token"
)
_LINEAR_WEIGHT = re.compile(r"\b(qkv|\w*attn\.(proj|q|k|v)|fc1|fc2|temporal_fc)\.weight$")
# transformers has renamed its layers more than once, and saves them under either name.
_BLOCK_NAMES: Renamings = (
    (r"layernorm_before|layer_norm1", "norm1"),
    (r"layernorm_after|layer_norm2", "norm2"),
    (r"temporal_layernorm", "temporal_norm1"),
    (r"temporal_dense", "temporal_fc"),
    (r"attention\.output\.dense", "attn.proj"),
    (r"(?<=[._])attention(\.attention)?\.|self_attn\.", "attn."),
    (r"cross_attn\.([qkv])_proj", r"cross_attn.\1"),
    (r"q_proj", "query"),
    (r"k_proj", "key"),
    (r"v_proj", "value"),
    (r"(o|out)_proj", "proj"),
    (r"attn\.q_bias", "attn.query.bias"),
    (r"attn\.v_bias", "attn.value.bias"),
    (r"intermediate\.dense|mlp\.weights_in", "mlp.fc1"),
    (r"output\.dense|mlp\.(weights_out|down_proj)", "mlp.fc2"),
    (r"layer_scale(\d)\.lambda1", r"ls\1.gamma"),
)
_MODEL_NAMES: Renamings = (
    (r"^embeddings\.cls_token", "cls_token"),
    (r"^embeddings\.position_embeddings", "pos_embed"),
    (r"^embeddings\.time_embeddings", "time_embed"),
    (r"^(encoder\.)?embeddings\.patch_embeddings\.proj(ection)?", "patch_embed.proj"),
    (r"^((encoder\.)?layernorm|fc_norm)\.", "norm."),
    (r"^(encoder\.layers?|layers)\.", "blocks."),
)


def in_own_names(arrays: Arrays, names: Renamings = ()) -> Arrays:
    """From our own, PaddleClas's, timm's or transformers' names and layout, without the classifier.

    `names` are the renamings of one family, which come before the common ones.
    """
    named = {renamed(_FAMILY.sub("", name), names): array for name, array in arrays.items()}
    own = {
        renamed(name, _MODEL_NAMES + _BLOCK_NAMES): array for name, array in named.items() if not _UNUSED.match(name)
    }
    own = _joined(with_joined_qkv(own), ("gate_proj", "up_proj"), "fc1")
    # timm's names are ours, so only qkv, which is never square, tells PyTorch's [out, in] from Paddle's [in, out].
    rows, columns = own["blocks.0.attn.qkv.weight"].shape
    return transposed(own) if rows > columns else own


def transposed(arrays: Arrays) -> Arrays:
    """With the linear layers of blocks in Paddle's layout, from PyTorch's."""
    return {name: array.T if _LINEAR_WEIGHT.search(name) else array for name, array in arrays.items()}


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


def renamed(name: str, names: Renamings) -> str:
    for pattern, replacement in names:
        name = re.sub(pattern, replacement, name)
    return name


def with_joined_qkv(arrays: Arrays) -> Arrays:
    # VideoMAE's keys have no bias.
    biases = {name: array for name, array in arrays.items() if name.endswith(".query.bias")}
    zeros = {name.replace(".query.", ".key."): np.zeros_like(array) for name, array in biases.items()}
    return _joined(zeros | arrays, ("query", "key", "value"), "qkv")


def _joined(arrays: Arrays, parts: tuple[str, ...], whole: str) -> Arrays:
    joined, first = dict(arrays), f".{parts[0]}."
    for name in arrays:
        if first in name:
            pieces = [joined.pop(name.replace(first, f".{part}.")) for part in parts]
            joined[name.replace(first, f".{whole}.")] = np.concatenate(pieces)
    return joined
