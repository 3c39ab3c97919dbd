"""Frozen linear layers on oneDNN, whose matrix product uses AVX-512 on CPUs where Paddle's stops at AVX2."""

import paddle
from paddle import Tensor, nn

from toolkit.modeling.cpu import onednn
from toolkit.modeling.cpu.autograd import suits, view


class Linear(nn.Linear):
    def forward(self, x: Tensor) -> Tensor:
        if not (suits(x) and x.stop_gradient and self.weight.stop_gradient and x.shape[-1] == self.weight.shape[0]):
            return super().forward(x)
        y = paddle.empty([*x.shape[:-1], self.weight.shape[1]], "float32")
        view(y)[:] = 0 if self.bias is None else view(self.bias)
        onednn.add_product(view(x).reshape(-1, x.shape[-1]), view(self.weight), view(y))
        return y


def accelerate_frozen_linears(model: nn.Layer) -> None:
    for layer in model.sublayers():
        if type(layer) is nn.Linear and not layer.weight.trainable:
            layer.__class__ = Linear
