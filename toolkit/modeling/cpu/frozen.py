"""Gives the no-config mode's pretrained networks their kernels for inference."""

from paddle import nn

from toolkit.modeling.cpu import frozen_resnet, frozen_vit

_FASTER = {fast.__base__: fast for fast in (frozen_resnet.ResNet, frozen_vit.Block, frozen_vit.XClipBlock)}


def accelerate_frozen(network: nn.Layer) -> None:
    """Each layer keeps its state, and is Paddle's own again in a static graph, on a GPU or without oneDNN."""
    for layer in network.sublayers(include_self=True):
        if type(layer) in _FASTER:
            layer.__class__ = _FASTER[type(layer)]
