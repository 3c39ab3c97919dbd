"""The same networks in PyTorch, for inference.py, which runs this in a process of its own.

It reads a JSON request from each line of standard input, does that work once, and prints the CPU milliseconds.
The weights are random, which costs the same. The networks are given every setting that helps without a compiler.
"""

import json
import sys
import time
from collections.abc import Callable
from functools import lru_cache
from itertools import pairwise

sys.path.append(sys.argv[1])  # The caller's packages, for Pillow.

import numpy as np
import torch
import transformers
from PIL import Image

MEAN, STD = torch.tensor([123.675, 116.28, 103.53]), torch.tensor([58.395, 57.12, 57.375])


def resnet(**sizes: object) -> torch.nn.Module:
    net = transformers.ResNetModel(transformers.ResNetConfig(**sizes)).eval()
    for parent in list(net.modules()):
        for (conv_name, conv), (norm_name, norm) in pairwise(list(parent.named_children())):
            if isinstance(norm, torch.nn.BatchNorm2d):
                setattr(parent, conv_name, torch.nn.utils.fuse_conv_bn_eval(conv, norm))
                setattr(parent, norm_name, torch.nn.Identity())
        if isinstance(parent, torch.nn.ReLU):
            parent.inplace = True
    return net


def dinov2() -> torch.nn.Module:
    return transformers.Dinov2Model(transformers.Dinov2Config(hidden_size=384, num_attention_heads=6, patch_size=14))


NETWORKS: dict[str, Callable[[], torch.nn.Module]] = {
    "DINOv2-small": dinov2,
    "ResNet-50": resnet,
    "ResNet-18": lambda: resnet(layer_type="basic", hidden_sizes=[64, 128, 256], depths=[2, 2, 2]),
    "X-CLIP": lambda: transformers.XCLIPVisionModel(transformers.XCLIPVisionConfig()),
}


@lru_cache(maxsize=2)
def network(name: str, precision: str) -> torch.nn.Module:
    return NETWORKS[name]().eval().to(getattr(torch, precision), memory_format=torch.channels_last)


def centre_crop(path: str) -> np.ndarray:
    image = Image.open(path).convert("RGB")
    width, height = (side * 256 // min(image.size) for side in image.size)
    left, top = (width - 224) // 2, (height - 224) // 2
    return np.array(image.resize((width, height), Image.Resampling.BICUBIC).crop((left, top, left + 224, top + 224)))


def cost(name: str, precision: str, files: list[str] | None = None, shape: list[int] | None = None) -> float:
    """Of the image files one by one, or of one batch of pixels."""
    net, pixels = network(name, precision), np.random.default_rng(0).integers(0, 256, shape or 1, np.uint8)
    start = time.process_time()
    for batch in (centre_crop(file)[None] for file in files) if files else [pixels]:
        with torch.inference_mode():
            net(((torch.from_numpy(batch) - MEAN) / STD).permute(0, 3, 1, 2).to(getattr(torch, precision)))
    return (time.process_time() - start) * 1000


if __name__ == "__main__":
    for line in sys.stdin:
        print(cost(**json.loads(line)), flush=True)
