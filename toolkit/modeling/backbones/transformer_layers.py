"""Layers and starting values that the ViT and Swin families share."""

import numpy as np
import paddle
from paddle import Tensor, nn
from paddle.nn import functional as F


def small_normal() -> nn.initializer.Initializer:
    """The start of a transformer's matrices and embeddings."""
    # The papers' code truncates at +-2, which is a hundred deviations out and never reached.
    return nn.initializer.Normal(std=0.02)


def linear(inputs: int, outputs: int, *, bias: bool = True) -> nn.Linear:
    """A linear layer with small weights and a zero bias."""
    return nn.Linear(inputs, outputs, paddle.ParamAttr(initializer=small_normal()), None if bias else False)


def drop_path_rates(last: float, depth: int) -> list[float]:
    """A rate for each block, growing evenly from zero to `last`."""
    return [float(rate) for rate in np.linspace(0, last, depth)]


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

    def __init__(self, width: int, hidden: int, drop: float = 0.0) -> None:
        super().__init__()
        self.fc1 = linear(width, hidden)
        self.fc2 = linear(hidden, width)
        self.drop = nn.Dropout(drop)

    def forward(self, x: Tensor) -> Tensor:
        return self.drop(self.fc2(self.drop(F.gelu(self.fc1(x)))))
