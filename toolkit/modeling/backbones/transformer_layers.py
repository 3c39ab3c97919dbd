"""Layers and starting values that the ViT and Swin families share."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import numpy as np
import paddle
from paddle import Tensor, nn
from paddle.nn import functional as F

from toolkit.errors import ConfigError
from toolkit.modeling.argument_types import Activation

QUICK_GELU_SLOPE = 1.702
_GELU_SLOPE, _GELU_CUBIC = (8 / np.pi) ** 0.5, 0.044715


_draws = ContextVar("draws", default=True)


@contextmanager
def undrawn() -> Iterator[None]:
    """Around building a model whose weights will all be loaded. Drawing a large transformer's takes seconds."""
    token = _draws.set(False)
    try:
        yield
    finally:
        _draws.reset(token)


def small_normal() -> nn.initializer.Initializer:
    """The start of a transformer's matrices and embeddings."""
    if not _draws.get():
        return nn.initializer.Constant(0.0)
    # The papers' code truncates at +-2, which is a hundred deviations out and never reached.
    return nn.initializer.Normal(std=0.02)


def linear(inputs: int, outputs: int, *, bias: bool = True) -> nn.Linear:
    """A linear layer with small weights and a zero bias."""
    return nn.Linear(inputs, outputs, paddle.ParamAttr(initializer=small_normal()), None if bias else False)


def drop_path_rates(last: float, depth: int) -> list[float]:
    """A rate for each block, growing evenly from zero to `last`."""
    return [float(rate) for rate in np.linspace(0, last, depth)]


def require_shape(x: Tensor, shape: list[int]) -> None:
    """For networks with one place for each token. `shape` leaves out the batch and the channels."""
    if list(x.shape[2:]) != shape:
        raise ConfigError(
            f"MODEL.backbone takes {' x '.join(map(str, shape))} (frames, if any, and pixels), but the pipeline makes "
            f"{' x '.join(map(str, x.shape[2:]))}. Make num_seg and img_size agree with it."
        )


class DropPath(nn.Layer):
    """Stochastic depth: in training, zeroes a residual branch for a random share of the samples."""

    def __init__(self, rate: float = 0.0) -> None:
        super().__init__()
        self.rate = rate

    def forward(self, x: Tensor) -> Tensor:
        if not self.training or self.rate == 0:
            return x
        kept = paddle.rand([x.shape[0]] + [1] * (x.ndim - 1)) >= self.rate
        return x * kept.astype(x.dtype) / (1 - self.rate)


class Mlp(nn.Layer):
    """The feed-forward half of a transformer block."""

    def __init__(self, width: int, hidden: int, drop: float = 0.0, act: Activation = "gelu") -> None:
        super().__init__()
        self.act = act
        self.fc1 = linear(width, 2 * hidden if act == "swiglu" else hidden)
        self.fc2 = linear(hidden, width)
        self.drop = nn.Dropout(drop)

    def forward(self, x: Tensor) -> Tensor:
        return self.drop(self.fc2(self.drop(activated(self.fc1(x), self.act))))


def activated(x: Tensor, act: Activation) -> Tensor:
    if act == "swiglu":
        gate, value = x.chunk(2, axis=-1)
        return F.silu(gate) * value
    if act == "quick_gelu":
        return x * F.sigmoid(QUICK_GELU_SLOPE * x)
    if act == "gelu_tanh":  # Written out, because the ONNX converter gives the exact GELU for Paddle's approximate one.
        return x * F.sigmoid(x * (x * x * _GELU_CUBIC + 1) * _GELU_SLOPE)
    return {"gelu": F.gelu, "relu": F.relu, "silu": F.silu}[act](x)
