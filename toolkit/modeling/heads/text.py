"""Heads whose classes are texts. Each text becomes a column of the last layer when the hub's weights are loaded."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import paddle
from paddle import Tensor, nn
from paddle.nn import functional as F
from pydantic import PositiveFloat, PositiveInt

from toolkit.errors import WeightsError
from toolkit.modeling.argument_types import ClassCount
from toolkit.modeling.backbones.vit_blocks import BlockSettings, CrossAttention
from toolkit.modeling.backbones.vit_weights import Arrays, renamed, transposed
from toolkit.modeling.heads.base import BaseHead
from toolkit.modeling.hub.networks import text_tower_in
from toolkit.modeling.hub.text_tower import siglip_vectors, xclip_vectors
from toolkit.modeling.weights.pretrained import under
from toolkit.registry import HEADS

_PROMPT_NAMES = ((r"([qkv])_proj", r"\1"), (r"mlp\.0", "mlp.fc1"), (r"mlp\.3", "mlp.fc2"))


class _TextHead(BaseHead):
    def __init__(self, texts: list[str], num_classes: ClassCount, in_channels: PositiveInt) -> None:
        super().__init__(num_classes, in_channels)
        if len(texts) != num_classes:
            raise ValueError(f"there are {len(texts)} texts for {num_classes} classes. Give one for each.")
        self.texts = texts


@HEADS.register()
class SigLIPHead(_TextHead):
    """Takes unit vectors `[N * num_seg, C]`."""

    def __init__(self, texts: list[str], num_classes: ClassCount, in_channels: PositiveInt) -> None:
        super().__init__(texts, num_classes, in_channels)
        self.fc = nn.Linear(in_channels, num_classes)

    def forward(self, x: Tensor, num_seg: int = 1) -> Tensor:
        return self.fc(x.reshape([-1, num_seg, x.shape[1]]).mean(axis=1))

    def translate_folder(self, arrays: Arrays, folder: Path) -> Arrays:
        with _explaining(folder):
            vectors = siglip_vectors(self.texts, arrays, folder, text_tower_in(folder))
            weight = vectors.T / np.linalg.norm(vectors, axis=1) * np.exp(arrays["logit_scale"].item())
            return {"fc.weight": weight, "fc.bias": np.repeat(arrays["logit_bias"], len(vectors))}


class _PromptBlock(nn.Layer):
    def __init__(self, settings: BlockSettings) -> None:
        super().__init__()
        self.norm1, self.cross_attn = settings.norm(), CrossAttention(settings)
        self.norm3, self.mlp = settings.norm(), settings.mlp()

    def forward(self, texts: Tensor, patches: Tensor) -> Tensor:
        texts = texts + self.cross_attn(self.norm1(texts), patches)
        return texts + self.mlp(self.norm3(texts))


class _Prompted(nn.Linear):
    """The cosine between each clip and the columns, the texts, once that clip's `prompts` are added to them."""

    def forward(self, clips: Tensor, prompts: Tensor) -> Tensor:
        return (F.normalize(self.weight.transpose([1, 0]) + prompts, axis=-1) * clips.unsqueeze(1)).sum(axis=-1)


@HEADS.register()
class XClipHead(_TextHead):
    """Takes what the backbone `XClip` gives."""

    def __init__(
        self,
        texts: list[str],
        num_classes: ClassCount,
        in_channels: PositiveInt,
        depth: PositiveInt = 2,
        num_heads: PositiveInt = 8,
        epsilon: PositiveFloat = 1e-5,
        patch_epsilon: PositiveFloat = 1e-5,
    ) -> None:
        super().__init__(texts, num_classes, in_channels)
        settings = BlockSettings(in_channels, num_heads, 4, False, None, 0, 0, epsilon, None, "quick_gelu")
        self.layernorm = nn.LayerNorm(in_channels, patch_epsilon)
        self.decoder = nn.LayerList([_PromptBlock(settings) for _ in range(depth)])
        self.alpha, self.scale = self.create_parameter([in_channels]), self.create_parameter([1])
        self.fc = _Prompted(in_channels, num_classes, bias_attr=False)

    def forward(self, features: list[Tensor]) -> Tensor:
        clips, patches = features[0], self.layernorm(features[1])
        prompts = paddle.zeros_like(patches[:, :1]) + self.fc.weight.transpose([1, 0])
        for block in self.decoder:
            prompts = block(prompts, patches)
        return self.fc(clips, self.alpha * prompts) * self.scale

    def translate_folder(self, arrays: Arrays, folder: Path) -> Arrays:
        with _explaining(folder):
            prompts = under("prompts_generator.", arrays)
            own = transposed({renamed(name, _PROMPT_NAMES): array for name, array in prompts.items()})
            vectors = xclip_vectors(self.texts, arrays, folder, text_tower_in(folder))
            return own | {"fc.weight": vectors.T, "scale": np.exp([arrays["logit_scale"].item()])}


@contextmanager
def _explaining(folder: Path) -> Iterator[None]:
    try:
        yield
    except (LookupError, ValueError) as error:
        raise WeightsError(
            f"{folder}: its text model does not fit its config.json or its tokenizer ({type(error).__name__}: {error})."
        ) from error
