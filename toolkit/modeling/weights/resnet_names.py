"""The names that timm, torchvision, transformers, paddle.vision, PaddleClas and PaddleVideo give a ResNet's weights."""

import re
from collections.abc import Iterator, Sequence
from string import ascii_lowercase

import numpy as np

_IGNORED = re.compile(r"(fc|out|classifier(\.1)?)\.(weight|bias)|.*\.num_batches_tracked")
_NORM_LEAVES = {
    "weight": "weight",
    "bias": "bias",
    "_mean": "_mean",
    "_variance": "_variance",
    "running_mean": "_mean",
    "running_var": "_variance",
}
# How the libraries that wrap a convolution and its BatchNorm in one layer name the two.
_PAIRS = (("_conv", "_batch_norm"), ("conv", "bn"), ("convolution", "normalization"))


def translate_resnet(
    arrays: dict[str, np.ndarray], stem: Sequence[str], stages: Sequence[Sequence[str]]
) -> dict[str, np.ndarray]:
    """Rename to the given stem layers and blocks, and drop the classifier. Unknown names stay, to be reported."""
    names = {}
    for ours, conv, norm in (*_stem_layers(stem), *_block_layers(stages, resnet_d=len(stem) > 1)):
        names[f"{conv}.weight"] = f"{ours}._conv.weight"
        names |= {f"{norm}.{leaf}": f"{ours}._batch_norm.{own}" for leaf, own in _NORM_LEAVES.items()}
    return {names.get(key, key): array for key, array in arrays.items() if not _IGNORED.fullmatch(key)}


def _wrapped(ours: str, *theirs: str) -> Iterator[tuple[str, str, str]]:
    return ((ours, f"{name}.{conv}", f"{name}.{norm}") for name in theirs for conv, norm in _PAIRS)


def _stem_layers(stem: Sequence[str]) -> Iterator[tuple[str, str, str]]:
    timm = (
        [("conv1", "bn1")] if len(stem) == 1 else [("conv1.0", "conv1.1"), ("conv1.3", "conv1.4"), ("conv1.6", "bn1")]
    )
    for index, ours in enumerate(stem):
        yield ours, *timm[index]
        yield from _wrapped(ours, f"stem.{index}", "resnet.embedder.embedder")


def _block_layers(stages: Sequence[Sequence[str]], resnet_d: bool) -> Iterator[tuple[str, str, str]]:
    blocks = [(stage, index, ours) for stage, names in enumerate(stages) for index, ours in enumerate(names)]
    for position, (stage, index, ours) in enumerate(blocks):
        caffe = [f"res{stage + 2}{suffix}" for suffix in (*ascii_lowercase[index : index + 1], f"b{index}")]
        paddle_names = [f"bb_{stage}_{index}", f"blocks.{position}", *caffe]
        timm, transformers = f"layer{stage + 1}.{index}", f"resnet.encoder.stages.{stage}.layers.{index}"
        for number in range(3):
            layer = f"{ours}.conv{number}"
            yield layer, f"{timm}.conv{number + 1}", f"{timm}.bn{number + 1}"
            yield from _wrapped(
                layer, f"{transformers}.layer.{number}", *(f"{name}.conv{number}" for name in paddle_names)
            )
        short = f"{ours}.short"
        yield from _wrapped(short, f"{transformers}.shortcut", *(f"{name}.short" for name in paddle_names))
        first = 1 if resnet_d else 0  # After the pool.
        yield short, f"{timm}.downsample.{first}", f"{timm}.downsample.{first + 1}"
