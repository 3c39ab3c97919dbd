"""Lets NumPy code with its own backward pass stand in Paddle's autograd as one operation."""

from collections.abc import Callable, Iterable
from types import SimpleNamespace
from typing import Any

import numpy as np
import paddle
from paddle import Tensor, nn

from toolkit.modeling.cpu import onednn

# Takes the gradient of a step's output, which it may overwrite, and gives that of its input if it was asked for.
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


class Tape:
    """The backward steps of one forward pass, and the gradients that they write."""

    def __init__(self, learners: Iterable[Tensor] = ()) -> None:
        self.learners = list(learners)
        self.steps: list[Backward] = []
        self.bfloat16 = False  # Whether convolutions round their factors.
        self._gradients: dict[int, Tensor | None] = {id(tensor): None for tensor in self.learners}

    def learns(self, *tensors: Tensor | None) -> bool:
        return any(id(tensor) in self._gradients for tensor in tensors)

    def gradient(self, tensor: Tensor) -> np.ndarray:
        """Where to write `tensor`'s gradient."""
        gradient = paddle.empty(tensor.shape, "float32")
        if self.learns(tensor):
            self._gradients[id(tensor)] = gradient
        return view(gradient)

    def unwind(self, gradient: np.ndarray) -> tuple[Tensor | None, ...]:
        if not self.steps:
            raise RuntimeError("This graph has been differentiated already. To do so twice, set REELKIT_ONEDNN=0.")
        while self.steps:  # Each step takes its activations with it.
            gradient = self.steps.pop()(gradient)
        return tuple(self._gradients.pop(id(tensor)) for tensor in self.learners)


def differentiable(forward: Callable[[Tape], Tensor], tensors: Iterable[Tensor | None]) -> Tensor:
    """Run `forward`, which reads `tensors` and records on the tape how to find their gradients."""
    wanted = [tensor for tensor in tensors if tensor is not None and not tensor.stop_gradient]
    if not wanted or not paddle.is_grad_enabled():
        return forward(Tape())
    return _Recorded.apply(forward, *wanted)


class _Recorded(paddle.autograd.PyLayer):
    @staticmethod
    def forward(context: Any, forward: Callable[[Tape], Tensor], *learners: Tensor) -> Tensor:
        context.tape = Tape(learners)
        return forward(context.tape)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        return context.tape.unwind(view(gradient))
