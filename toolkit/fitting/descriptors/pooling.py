"""Pretrained networks, from a clip's pictures `[N, count, size, size, 3]` to its channels end to end."""

import paddle
from paddle import Tensor, nn
from paddle.nn import functional as F

from toolkit.loader.pipeline.inputs import Pixels
from toolkit.modeling.backbones.xclip import XClipVision
from toolkit.modeling.cpu.frozen import accelerate_frozen, multiplying
from toolkit.modeling.weights.pretrained import load_pretrained
from toolkit.modeling.weights.settings import build_backbone

_IMAGENET = Pixels((123.675, 116.28, 103.53), (58.395, 57.12, 57.375))
_CLIP = Pixels((122.771, 116.746, 104.094), (68.501, 66.632, 70.323))
_WHERE = "MODEL.backbone.descriptors"


class _Pooled(nn.Layer):
    normalising = _IMAGENET
    bfloat16 = False

    def __init__(self, body: nn.Layer, pretrained: str | None) -> None:
        super().__init__()
        self.body = body
        if pretrained:
            load_pretrained(body, pretrained, _WHERE)

    def for_inference(self, bfloat16: bool) -> "_Pooled":
        accelerate_frozen(self.body)
        self.bfloat16 = bfloat16
        return self

    def forward(self, clips: Tensor) -> Tensor:
        pictures = self.normalising.tensors(clips)[0].flatten(0, 1)
        with multiplying(self.bfloat16):
            channels = self.channels(pictures, clips.shape[1])
        return paddle.concat(channels, axis=1)

    def channels(self, pictures: Tensor, count: int) -> list[Tensor]:
        raise NotImplementedError


class PooledDino(_Pooled):
    def __init__(self, width: int, size: int, pretrained: str | None) -> None:
        section = {"name": "DINOv2", "embed_dim": width, "num_heads": width // 64, "img_size": size}
        super().__init__(build_backbone(section, _WHERE), pretrained)

    def channels(self, pictures: Tensor, count: int) -> list[Tensor]:
        tokens = _by_clip(self.body.norm(self.body.encode(pictures)[0]), count)
        patches = tokens[:, :, 1:]
        return [tokens[:, :, 0].mean(axis=1), *_moments(patches, [1, 2]), patches.max(axis=2).mean(axis=1)]


class PooledResNet50(_Pooled):
    def __init__(self, pretrained: str | None) -> None:
        super().__init__(build_backbone({"name": "ResNet", "depth": 50}, _WHERE), pretrained)

    def channels(self, pictures: Tensor, count: int) -> list[Tensor]:
        return [_root(moment) for moment in _moments(_by_clip(self.body(pictures), count), [1, 3, 4])]


class PooledResNet18(_Pooled):
    def __init__(self, pretrained: str | None) -> None:
        super().__init__(build_backbone({"name": "ResNet", "depth": 18}, _WHERE), pretrained)
        # The last stage knows objects. Shapes in odd pictures are better told by the one before.
        for name, layer in list(self.body.named_children()):
            if layer in self.body.stages[-1]:
                delattr(self.body, name)
        self.body.stages = self.body.stages[:-1]

    def channels(self, pictures: Tensor, count: int) -> list[Tensor]:
        maps = self.body(pictures)
        half = (maps.shape[2] + 1) // 2
        quarters = _by_clip(_root(F.avg_pool2d(maps, half, maps.shape[2] - half)), count).flatten(2)
        return [quarters.mean(axis=1), quarters.max(axis=1)]


class PooledXClip(_Pooled):
    normalising = _CLIP

    def __init__(self, count: int, size: int, pretrained: str | None) -> None:
        super().__init__(XClipVision(count, size), pretrained)

    def channels(self, pictures: Tensor, count: int) -> list[Tensor]:
        tokens = self.body(pictures)
        whole, patches = self.body.post_layernorm(tokens[:, 0]), F.layer_norm(tokens[:, 1:], tokens.shape[-1:])
        return [_by_clip(whole, count).mean(axis=1), _by_clip(patches, count).mean(axis=[1, 2])]


def _by_clip(x: Tensor, count: int) -> Tensor:
    return x.reshape([-1, count, *x.shape[1:]])


def _moments(x: Tensor, axes: list[int]) -> list[Tensor]:
    """The mean and the deviation."""
    deviations = x - x.mean(axis=axes, keepdim=True)
    return [x.mean(axis=axes), paddle.sqrt((deviations * deviations).mean(axis=axes))]


def _root(x: Tensor) -> Tensor:
    """The offset keeps the slope finite at zero, where another runtime's rounding would otherwise show."""
    return paddle.sqrt(x + 1e-3)
