"""The DEBUG section: find the first NaN or Inf, and dump chosen outputs and parameters."""

from collections.abc import Iterator, Mapping, Sequence
from fnmatch import fnmatchcase
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import paddle

from toolkit.config.training_keys import DebugKeys
from toolkit.errors import ConfigError, JobError, suggest
from toolkit.runtime import ranks
from toolkit.runtime.files import atomic_write

DUMP_VERSION = 1


class Inspector:
    """Looks into each step. It waits for the device after every layer, so it is slow."""

    def __init__(self, keys: DebugKeys, model: paddle.nn.Layer, output_dir: str, check_gradients: bool) -> None:
        self._keys = keys
        self._folder = Path(output_dir, "debug")
        self._check_gradients = keys.check_nan and check_gradients
        layers, self._parameters = dict(model.named_sublayers()), dict(model.named_parameters())
        self._dumped_layers = _matching(keys.outputs, layers, "outputs")
        self._dumped_parameters = _matching(keys.parameters, self._parameters, "parameters")
        for name, layer in layers.items():
            layer.register_forward_post_hook(partial(self._after_layer, name))
        self._epoch = self._step = 0
        self._paths: Sequence[str] = ()
        self._dump: dict[str, np.ndarray] | None = None

    def before_step(self, epoch: int, step: int, paths: Sequence[str]) -> None:
        self._epoch, self._step, self._paths = epoch + 1, step + 1, paths
        wanted = (self._dumped_layers or self._dumped_parameters) and step % self._keys.dump_interval == 0
        self._dump = {} if wanted and ranks.rank() == 0 else None

    def after_backward(self, loss: paddle.Tensor) -> None:
        if self._keys.check_nan and not _finite(loss):
            raise self._found("the loss, although every layer's output is finite")
        # Gradients flow backwards, so the last parameter that has one is nearest to the source.
        for name, parameter in reversed(self._parameters.items()) if self._check_gradients else ():
            if parameter.grad is not None and not _finite(parameter.grad):
                raise self._found(f"the gradient of {name}")
        if self._dump is not None:
            self._write(self._dump)

    def _after_layer(self, name: str, layer: paddle.nn.Layer, inputs: object, output: object) -> None:
        tensors = list(_tensors(output))
        if self._keys.check_nan and not all(map(_finite, tensors)):
            side = "output" if all(map(_finite, _tensors(inputs))) else "input"
            raise self._found(f"the {side} of {name} ({type(layer).__name__})")
        if self._dump is not None and name in self._dumped_layers:
            for index, tensor in enumerate(tensors):
                self._dump[f"output/{name}" + (f"/{index}" if len(tensors) > 1 else "")] = _array(tensor)

    def _write(self, arrays: dict[str, Any]) -> None:
        for name in self._dumped_parameters:
            arrays[f"parameter/{name}"] = _array(self._parameters[name])
        with atomic_write(self._folder / f"epoch_{self._epoch:05d}_step_{self._step:06d}.npz") as file:
            np.savez(file, version=DUMP_VERSION, paths=np.array(self._paths, dtype=str), **arrays)

    def _found(self, place: str) -> JobError:
        return JobError(
            f"DEBUG: the first NaN or Inf is in {place}, at epoch {self._epoch}, step {self._step}. "
            f"The batch holds {', '.join(self._paths)}."
        )


def _matching(patterns: Sequence[str], names: Mapping[str, Any], key: str) -> list[str]:
    for pattern in patterns:
        if not any(fnmatchcase(name, pattern) for name in names):
            raise ConfigError(f"DEBUG.{key}: nothing in the model matches '{pattern}'. {suggest(pattern, names)}")
    return [name for name in names if any(fnmatchcase(name, pattern) for pattern in patterns)]


def _tensors(value: object) -> Iterator[paddle.Tensor]:
    if isinstance(value, paddle.Tensor):
        yield value
    elif isinstance(value, list | tuple | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _tensors(item)


def _finite(tensor: paddle.Tensor) -> bool:
    return not tensor.is_floating_point() or bool(paddle.isfinite(tensor.detach()).all())


def _array(tensor: paddle.Tensor) -> np.ndarray:
    return tensor.detach().astype("float32").numpy()
