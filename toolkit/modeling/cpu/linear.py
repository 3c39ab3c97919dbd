"""A transformer's linear layers on oneDNN, which has AVX-512 and bfloat16 where Paddle's products stop at AVX2."""

import numpy as np
import paddle
from paddle import Tensor, nn

from toolkit.modeling.cpu import onednn
from toolkit.modeling.cpu.autograd import Backward, Gradients, differentiable, suits, view
from toolkit.modeling.cpu.matrices import as_type, multiply
from toolkit.modeling.cpu.rounding import factor_type

_FEWEST_PRODUCTS = 2**22  # Fewer do not repay the cost of the calls.


class Linear(nn.Linear):
    def forward(self, x: Tensor) -> Tensor:
        return _project(self, x) if _pays(self, x) else super().forward(x)


def accelerate_linears(model: nn.Layer) -> None:
    """Make each plain linear layer a subclass with the same state, which is Paddle's own again in a static graph."""
    if onednn.library() is None or paddle.device.get_device() != "cpu":
        return
    for layer in model.sublayers():
        if type(layer) is nn.Linear:
            layer.__class__ = Linear


def _pays(linear: nn.Linear, x: Tensor) -> bool:
    """Only for tokens, so that a classifier's scores are never rounded. Paddle is left to explain a wrong shape."""
    if not (suits(x) and suits(linear.weight)) or x.ndim < 3 or x.shape[-1] != linear.weight.shape[0]:
        return False
    return bool(x.size * linear.weight.shape[1] >= _FEWEST_PRODUCTS)


def _project(linear: nn.Linear, x: Tensor) -> Tensor:
    factors = factor_type()

    def forward(gradients: Gradients) -> tuple[Tensor, list[Backward]]:
        y = paddle.empty([*x.shape[:-1], linear.weight.shape[1]], "float32")
        tokens, weights = as_type(_rows(view(x)), factors), as_type(view(linear.weight), factors)
        if linear.bias is not None:
            view(y)[:] = view(linear.bias)
        multiply(tokens, weights, _rows(view(y)), add=linear.bias is not None)

        def backward(dy: np.ndarray) -> None:
            if gradients.wanted(linear.bias):
                _rows(dy).sum(axis=0, out=gradients.of(linear.bias))
            dy = as_type(_rows(dy), factors)
            if gradients.wanted(linear.weight):
                multiply(tokens.T, dy, gradients.of(linear.weight))
            if gradients.wanted(x):
                multiply(dy, weights.T, _rows(gradients.of(x)))

        return y, [backward]

    return differentiable(forward, [x, linear.weight, linear.bias])


def _rows(array: np.ndarray) -> np.ndarray:
    return array.reshape(-1, array.shape[-1])
