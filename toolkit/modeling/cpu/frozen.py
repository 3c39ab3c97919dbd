"""Gives the no-config mode's pretrained networks their kernels for inference."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar

from paddle import nn

from toolkit.modeling.cpu import frozen_resnet, frozen_vit, rounding

_FASTER = {fast.__base__: fast for fast in (frozen_resnet.ResNet, frozen_vit.Block, frozen_vit.XClipBlock)}
_float32_only = ContextVar("float32_only", default=False)


def accelerate_frozen(network: nn.Layer) -> None:
    """Each layer keeps its state, and is Paddle's own again in a static graph, on a GPU or without oneDNN."""
    for layer in network.sublayers(include_self=True):
        if type(layer) in _FASTER:
            layer.__class__ = _FASTER[type(layer)]


def multiplying(bfloat16: bool) -> AbstractContextManager[object]:
    """Around the forward pass of a network that may use `bfloat16`."""
    return rounding.bfloat16() if bfloat16 and not _float32_only.get() else nullcontext()


@contextmanager
def in_float32() -> Iterator[None]:
    """For the reference that a float32 graph is held to."""
    token = _float32_only.set(True)
    try:
        yield
    finally:
        _float32_only.reset(token)
