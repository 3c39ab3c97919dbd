"""Texts to vectors. It runs once, as the weights are loaded, so no model or export holds a text tower."""

import string
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import paddle
from paddle import Tensor
from tokenizers import Tokenizer

from toolkit.errors import ConfigError, WeightsError
from toolkit.modeling.backbones.vit_blocks import Block, BlockSettings
from toolkit.modeling.backbones.vit_weights import Arrays, in_own_names
from toolkit.modeling.cpu.linear import accelerate_linears
from toolkit.modeling.hub.networks import TOKENIZER
from toolkit.modeling.hub.tower import Tower
from toolkit.modeling.weights.pretrained import under
from toolkit.modeling.weights.state import assign

_TEXTS_AT_ONCE = 32
_NO_PUNCTUATION = str.maketrans("", "", string.punctuation)


class _CausalBlock(Block):
    def forward(self, x: Tensor, frames: int) -> Tensor:
        later = paddle.triu(paddle.full([x.shape[1]] * 2, -1e9), 1)
        query, key, value = self.attn.split(self.norm1(x))
        return self._add_mlp(x + self.attn.mix(query, key, value, mask=later))


def xclip_vectors(texts: Sequence[str], arrays: Arrays, folder: Path, tower: Tower) -> np.ndarray:
    """No token sees those after it, so the padding is of no matter. The last token speaks for the text."""
    own = _text_arrays(arrays)
    ids = _token_ids(texts, texts, folder, own)
    tokens = _encoded(_padded(ids, max(map(len, ids))), own, tower, _CausalBlock)
    return np.asarray(tokens[np.arange(len(ids)), [len(row) - 1 for row in ids]] @ arrays["text_projection.weight"].T)


def siglip_vectors(texts: Sequence[str], arrays: Arrays, folder: Path, tower: Tower) -> np.ndarray:
    """It learnt from texts without punctuation, padded to full length. Its tokenizer.json keeps `/`, `<` and `>`."""
    own = _text_arrays(arrays)
    ids = _token_ids(texts, [text.translate(_NO_PUNCTUATION) for text in texts], folder, own)
    tokens = _encoded(_padded(ids, len(own["positions"])), own, tower, Block)
    return np.asarray(tokens[:, -1] @ own["last.weight"].T + own["last.bias"])


def _text_arrays(arrays: Arrays) -> Arrays:
    names = (
        (r"^embeddings\.token_embedding\.weight", "tokens"),
        (r"^embeddings\.position_embedding\.weight", "positions"),
        (r"^final_layer_norm", "norm"),
        (r"^head", "last"),
    )
    return in_own_names(under("text_model.", arrays), names)


def _token_ids(texts: Sequence[str], cleaned: Sequence[str], folder: Path, own: Arrays) -> list[list[int]]:
    try:
        tokenizer = Tokenizer.from_file(str(folder / TOKENIZER))
    except Exception as error:  # The library raises nothing narrower.
        raise WeightsError(f"{folder / TOKENIZER} cannot be read ({error}). Copy it again.") from error
    tokenizer.no_padding()
    tokenizer.no_truncation()
    ids, limit = [tokenizer.encode(text).ids for text in cleaned], len(own["positions"])
    unknown, empty = tokenizer.token_to_id("<unk>"), tokenizer.encode("").ids
    for place, (text, row) in enumerate(zip(texts, ids, strict=True)):
        if len(row) > limit:
            raise ConfigError(f"The text {text!r:.80} has {len(row)} tokens, and the limit is {limit}. Shorten it.")
        if unknown in row or row == empty:
            raise ConfigError(f"The model cannot read the text {text!r:.80}. Write it in English words.")
        if (first := ids.index(row)) < place:
            raise ConfigError(f"The model reads {texts[first]!r:.80} and {text!r:.80} alike. Word them differently.")
    return ids


def _padded(ids: list[list[int]], length: int) -> np.ndarray:
    """Both models pad with the token that ends a text."""
    return np.array([row + row[-1:] * (length - len(row)) for row in ids])


def _encoded(ids: np.ndarray, own: Arrays, tower: Tower, kind: type[Block]) -> np.ndarray:
    """One block takes each layer's weights in turn, which saves building a network that runs only once."""
    width, heads, epsilon = tower.hidden_size, tower.num_attention_heads, tower.layer_norm_eps
    settings = BlockSettings(width, heads, tower.ratio, True, None, 0, 0, epsilon, None, tower.act)
    block, norm = kind(settings, 0), settings.norm()
    accelerate_linears(block)
    embedded = own["tokens"][ids].astype(np.float32) + own["positions"][: ids.shape[1]].astype(np.float32)
    batches = [paddle.to_tensor(embedded[at : at + _TEXTS_AT_ONCE]) for at in range(0, len(ids), _TEXTS_AT_ONCE)]

    def fill(layer: paddle.nn.Layer, prefix: str) -> None:
        title, remedy = f"The text model's {prefix} does not fit its config.json", "Copy the model again."
        assign(layer, under(f"{prefix}.", own), title=title, remedy=remedy, optional=lambda _: False)

    with paddle.no_grad():
        for number in range(tower.num_hidden_layers):
            fill(block, f"blocks.{number}")
            batches = [block(batch, 1) for batch in batches]
        fill(norm, "norm")
        return np.concatenate([norm(batch).numpy() for batch in batches])
