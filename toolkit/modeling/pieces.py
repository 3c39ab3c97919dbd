"""A backbone's forward pass as pieces that run one after another, so that it can be cut between any two."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from functools import partial, reduce
from typing import Any, NamedTuple, TypeAlias

from paddle import Tensor, nn
from paddle.nn import functional as F

from toolkit.modeling.backbones.lcnet import PPLCNetV2
from toolkit.modeling.backbones.mobile_layers import Mobile
from toolkit.modeling.backbones.mobilenet_v3 import MobileNetV3
from toolkit.modeling.backbones.resnet import ResNet
from toolkit.modeling.backbones.slowfast import ResNetSlowFast
from toolkit.modeling.backbones.swin import SwinTransformer3D
from toolkit.modeling.backbones.vit import VisionTransformer
from toolkit.modeling.cpu import residual, rounding

Features: TypeAlias = Tensor | list[Tensor]


class Piece(NamedTuple):
    layers: Sequence[nn.Layer]
    """The layers that only this piece uses. Whatever no piece names belongs to the first."""
    run: Callable[[Features, Features], Features]
    """Takes the output of the piece before, and the backbone's own input."""


def pieces_of(backbone: nn.Layer) -> list[Piece]:
    """It goes by the `forward` method, so a subclass with another one stays in one piece."""
    forward = type(backbone).forward
    if cut := _CUTS.get(forward):
        return cut(backbone)
    return [Piece([], lambda x, _: forward(backbone, x))]


@contextmanager
def shadowed(layer: nn.Layer, name: str, value: object) -> Iterator[None]:
    """Within the block, one of the layer's methods or plain attributes is `value`."""
    own = vars(layer)
    before = {name: own[name]} if name in own else {}
    own[name] = value
    try:
        yield
    finally:
        del own[name]
        own.update(before)


def _chain(*layers: nn.Layer, then: Callable[[Tensor], Tensor] = lambda x: x) -> Piece:
    return Piece(layers, lambda x, _: then(reduce(lambda value, layer: layer(value), layers, x)))


def _children(net: nn.Layer) -> list[Piece]:
    layers = list(net._sub_layers.values())  # `children` would leave out a layer's second use.
    return [piece for x in layers for piece in (_children(x) if type(x) is nn.Sequential else [_chain(x)])]


def _resnet(net: ResNet) -> list[Piece]:
    def stem(x: Tensor, _: Tensor) -> Tensor:
        with shadowed(net, "stages", []):
            return ResNet.forward(net, x)

    def run(block: nn.Layer, x: Tensor, _: Tensor) -> Tensor:
        if not residual.can_run(net, x):
            return block(x)
        with rounding.bfloat16() if net.cpu_bfloat16 else nullcontext():
            return residual.run([], [block], x, net.data_format)

    return [Piece([], stem), *(Piece([block], partial(run, block)) for stage in net.stages for block in stage)]


def _vit(net: VisionTransformer) -> list[Piece]:
    def frames(clips: Tensor) -> int:
        return 1 if clips.ndim == 4 else clips.shape[2]

    def embed(clips: Tensor, _: Tensor) -> Tensor:
        return net._tokens(clips)[0]

    def run(block: nn.Layer, tokens: Tensor, clips: Tensor) -> Tensor:
        return block(tokens, frames(clips))

    def pool(tokens: Tensor, clips: Tensor) -> Tensor:
        with shadowed(net, "encode", lambda _: (tokens, frames(clips))):
            return VisionTransformer.forward(net, clips)

    return [Piece([], embed), *(Piece([block], partial(run, block)) for block in net.blocks), Piece([net.norm], pool)]


def _swin(net: SwinTransformer3D) -> list[Piece]:
    last = _chain(net.norm, then=lambda x: x.transpose([0, 4, 1, 2, 3]))
    return [_chain(net.patch_embed, net.pos_drop), *map(_chain, net.layers), last]


def _slowfast(net: ResNetSlowFast) -> list[Piece]:
    def stem(pair: list[Tensor], _: Features) -> list[Tensor]:
        net.check_pathways(pair)
        return net.s1_fuse(net.s1(pair))

    stages = [net.s2, net.s2_fuse, net.pool], [net.s3, net.s3_fuse], [net.s4, net.s4_fuse], [net.s5]
    return [Piece([], stem), *(_chain(*stage) for stage in stages)]


def _mobilenet_v3(net: MobileNetV3) -> list[Piece]:
    pooled = _chain(net.last_second_conv, then=partial(F.adaptive_avg_pool2d, output_size=1))
    last = [pooled, _chain(net.last_conv, then=F.hardswish), _chain(net.dropout, net.pool, net.fc)]
    return [_chain(net.conv), *_children(net.blocks), *last]


def _lcnet(net: PPLCNetV2) -> list[Piece]:
    def widen(conv: nn.Layer, x: Tensor, _: Features) -> Tensor:
        return net.dropout(F.relu(conv(F.adaptive_avg_pool2d(x, 1))))

    layers = net.stem, *net.stages[:2], net.global_attention, net.shift, *net.stages[2:]
    last = [] if net.last_conv is None else [Piece([net.last_conv], partial(widen, net.last_conv))]
    return [*map(_chain, layers), *last, _chain(net.pool, net.fc)]


_CUTS: dict[object, Callable[[Any], list[Piece]]] = {
    nn.Sequential.forward: _children,
    Mobile.forward: _children,
    MobileNetV3.forward: _mobilenet_v3,
    PPLCNetV2.forward: _lcnet,
    ResNet.forward: _resnet,
    ResNetSlowFast.forward: _slowfast,
    SwinTransformer3D.forward: _swin,
    VisionTransformer.forward: _vit,
}
