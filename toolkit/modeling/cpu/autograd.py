"""Lets NumPy code with its own backward pass stand in Paddle's autograd as one operation."""

from collections.abc import Callable, Iterable
from itertools import count
from types import SimpleNamespace
from typing import Any

import numpy as np
import paddle
from paddle import Tensor, nn

from toolkit.modeling.cpu import onednn

# Takes the gradient of a step's output, and gives that of its input if it was asked for.
Backward = Callable[[np.ndarray], Any]


def suits(x: Tensor) -> bool:
    """Whether `x` is an ordinary float32 tensor in eager mode on a CPU."""
    if not paddle.in_dynamic_mode() or onednn.library() is None:
        return False
    return bool(x.place.is_cpu_place() and x.dtype == paddle.float32 and not x.is_dist() and 0 not in x.shape)


def is_watched(layer: nn.Layer) -> bool:
    return bool(layer._forward_pre_hooks or layer._forward_post_hooks)


def view(tensor: Tensor) -> np.ndarray:
    """The tensor's own memory, which the array keeps alive."""
    dense = tensor if tensor.is_contiguous() else tensor.detach().contiguous()
    interface = {"version": 3, "typestr": "<f4", "shape": tuple(dense.shape), "data": (dense.data_ptr(), False)}
    return np.asarray(SimpleNamespace(__array_interface__=interface, owner=dense))


class Gradients:
    """Which tensors one pass differentiates, and the gradients that its backward steps write."""

    def __init__(self, tensors: Iterable[Tensor] = ()) -> None:
        self.written: dict[int, Tensor | None] = {id(tensor): None for tensor in tensors}

    def wanted(self, *tensors: Tensor | None) -> bool:
        return any(id(tensor) in self.written for tensor in tensors)

    def of(self, tensor: Tensor) -> np.ndarray:
        """Where to write `tensor`'s gradient. A kernel may need a place for one that is not wanted."""
        gradient = paddle.empty(tensor.shape, "float32")
        if self.wanted(tensor):
            self.written[id(tensor)] = gradient
        return view(gradient)


Forward = Callable[[Gradients], tuple[Tensor, list[Backward]]]


def differentiable(forward: Forward, tensors: Iterable[Tensor | None]) -> Tensor:
    """Run `forward`, which reads `tensors`, and gives its output and its backward steps in forward order."""
    learners = [tensor for tensor in tensors if tensor is not None and not tensor.stop_gradient]
    if not learners or not paddle.is_grad_enabled():
        return forward(Gradients())[0]
    output, visits = _Recorded.apply(forward, *learners), count()

    def only_once(_: Tensor) -> None:
        # Paddle 3.3 ends the process when a PyLayer is differentiated a second time.
        if next(visits):
            raise RuntimeError("This graph has been differentiated already. To do so twice, set REELKIT_ONEDNN=0.")

    output.register_hook(only_once)
    return output


def unwind(steps: list[Backward], gradient: np.ndarray) -> np.ndarray:
    while steps:  # Each step takes its activations with it.
        gradient = steps.pop()(gradient)
    return gradient


class _Recorded(paddle.autograd.PyLayer):
    @staticmethod
    def forward(context: Any, forward: Forward, *learners: Tensor) -> Tensor:
        context.gradients = Gradients(learners)
        output, context.steps = forward(context.gradients)
        return output

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        unwind(context.steps, view(gradient))
        return tuple(context.gradients.written.values())
