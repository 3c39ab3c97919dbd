"""Gives the no-config mode's pretrained networks their kernels for inference."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar

from paddle import nn

from toolkit.modeling.cpu import frozen_resnet, frozen_vit, onednn, rounding

_FASTER = {fast.__base__: fast for fast in (frozen_resnet.ResNet, frozen_vit.Block, frozen_vit.XClipBlock)}
_withheld: ContextVar[rounding.Request | None] = ContextVar("withheld", default=None)


def accelerate_frozen(network: nn.Layer) -> None:
    """Each layer keeps its state, and is Paddle's own again in a static graph, on a GPU or without oneDNN."""
    for layer in network.sublayers(include_self=True):
        if type(layer) in _FASTER:
            layer.__class__ = _FASTER[type(layer)]


def multiplying(bfloat16: bool) -> AbstractContextManager[object]:
    """Around the forward pass of a network that may use `bfloat16`."""
    if withheld := _withheld.get():
        withheld.taken_up |= bfloat16 and onednn.has_bfloat16()
    return rounding.bfloat16() if bfloat16 and not withheld else nullcontext()


@contextmanager
def in_float32() -> Iterator[rounding.Request]:
    """For the reference that a float32 graph is held to. It tells whether a network would have used bfloat16."""
    token = _withheld.set(withheld := rounding.Request())
    try:
        yield withheld
    finally:
        _withheld.reset(token)
