"""The switch that makes this package's convolutions and linear layers multiply in bfloat16."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass

import numpy as np

from toolkit.modeling.cpu import onednn


@dataclass
class Request:
    taken_up: bool = False  # Layers that run on Paddle's own kernels never see it.


_request: ContextVar[Request | None] = ContextVar("bfloat16", default=None)


@contextmanager
def bfloat16() -> Iterator[Request]:
    """Around a forward pass; its backward pass follows suit. It does nothing on a CPU without bfloat16.

    Paddle's tensors stay float32: weights, gradients, and whatever a layer takes and gives.
    """
    request = _request.get() or Request()
    token = _request.set(request)
    try:
        yield request
    finally:
        _request.reset(token)


def factor_type() -> type:
    """The type in which a layer should multiply now."""
    request = _request.get()
    if request is None or not onednn.has_bfloat16():
        return np.float32
    request.taken_up = True
    return onednn.BFLOAT16
