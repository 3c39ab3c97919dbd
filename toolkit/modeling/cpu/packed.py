"""Layers that never learn, as kernels whose weights are converted once."""

from collections.abc import Callable
from dataclasses import dataclass, field
from weakref import WeakKeyDictionary

import numpy as np
import paddle
from paddle import Tensor, nn

from toolkit.modeling.cpu.autograd import suits, view
from toolkit.modeling.cpu.onednn import Arg, Spec, kernel

Then = tuple[tuple[int, float] | None, ...]

INFERENCE = 96
_SAMPLED_WEIGHTS = 61


@dataclass
class _Packing:
    fingerprint: bytes
    by_kernel: dict[Spec, dict[Arg, np.ndarray]] = field(default_factory=dict)


_packings: WeakKeyDictionary[nn.Layer, _Packing] = WeakKeyDictionary()


def is_inference(x: Tensor) -> bool:
    return suits(x) and (x.stop_gradient or not paddle.is_grad_enabled())


def run_packed(
    spec: Spec, x: np.ndarray, y: np.ndarray, layer: nn.Layer, constants: Callable[[], tuple[np.ndarray, np.ndarray]]
) -> np.ndarray:
    """`constants` makes the layer's weights and bias for the kernel, and again once other weights have been loaded."""
    flat = view(layer.weight).ravel()
    fingerprint = flat[:: flat.size // _SAMPLED_WEIGHTS + 1].tobytes()
    if layer not in _packings or _packings[layer].fingerprint != fingerprint:
        _packings[layer] = _Packing(fingerprint)
    by_kernel = _packings[layer].by_kernel
    if spec not in by_kernel:
        weights, bias = constants()
        packed = {Arg.WEIGHTS: kernel(spec).packed(Arg.WEIGHTS, weights), Arg.BIAS: bias}
        # Each batch size has a kernel of its own, but most want the same layout and can share one copy.
        twins = (other for other in by_kernel.values() if np.array_equal(other[Arg.WEIGHTS], packed[Arg.WEIGHTS]))
        by_kernel[spec] = next(twins, packed)
    kernel(spec).execute({Arg.SRC: x, Arg.DST: y, **by_kernel[spec]})
    return y
