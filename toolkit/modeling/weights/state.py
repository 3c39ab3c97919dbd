"""Moving arrays into and out of a layer, strictly."""

from collections.abc import Callable, Mapping

import numpy as np
import paddle
from paddle import nn

from toolkit.errors import WeightsError

_MOST_LISTED = 5
# Tables that a layer computes from its arguments, and counters, which checkpoints store among the weights.
_DERIVED_LEAVES = ("relative_position_index", "num_batches_tracked")


def state_arrays(model: nn.Layer) -> dict[str, np.ndarray]:
    """A copy of the model's state, with every float as float32."""
    return {
        name: np.array(value.astype("float32") if _is_half(value) else value)
        for name, value in model.state_dict().items()
    }


def keys_of(part: nn.Layer, whole: nn.Layer) -> list[str]:
    """The state keys that `whole` gives the parameters of one of its layers."""
    own = {id(parameter) for parameter in part.parameters()}
    return [name for name, value in whole.state_dict().items() if id(value) in own]


def assign(
    layer: nn.Layer, arrays: Mapping[str, np.ndarray], *, title: str, remedy: str, optional: Callable[[str], bool]
) -> None:
    """Set all of `layer`'s state, or change nothing and list what is wrong. Only `optional` keys may be absent."""
    state = layer.state_dict()
    given = {name: array for name, array in arrays.items() if name in state or not _is_derived(name, array)}
    faults = {
        "of another shape": [
            f"{name} (file {list(array.shape)}, model {list(state[name].shape)})"
            for name, array in given.items()
            if name in state and not fits(array, state[name])
        ],
        "missing from the file": [
            name
            for name, value in state.items()
            if name not in given and value.is_floating_point() and not optional(name)
        ],
        "not in the model": [name for name in given if name not in state],
        # ReLU can turn NaN into 0, so such weights would give scores that look real.
        "with NaN or infinity": [name for name, array in given.items() if not np.isfinite(array).all()],
    }
    if any(faults.values()):
        lines = [f"  {len(names)} {fault}: {_listed(names)}" for fault, names in faults.items() if names]
        raise WeightsError("\n".join([f"{title}:", *lines, remedy]))
    for name, array in given.items():
        value = state[name]
        if value.is_floating_point():
            array = array.astype(np.float32, copy=False)
        value.set_value(paddle.to_tensor(array.reshape(value.shape)).astype(value.dtype))


def fits(array: np.ndarray, value: paddle.Tensor) -> bool:
    # Paddle stored scalars with shape [1] before version 2.5.
    return list(array.shape) == list(value.shape) or {array.shape, tuple(value.shape)} == {(), (1,)}


def _is_half(value: paddle.Tensor) -> bool:
    return value.dtype in (paddle.float16, paddle.bfloat16)


def _is_derived(name: str, array: np.ndarray) -> bool:
    return array.dtype.kind in "iub" or name.endswith(_DERIVED_LEAVES)


def _listed(names: list[str]) -> str:
    shown = ", ".join(name[:200] if name.isprintable() else repr(name[:200]) for name in names[:_MOST_LISTED])
    return shown + (", ..." if len(names) > _MOST_LISTED else "")
