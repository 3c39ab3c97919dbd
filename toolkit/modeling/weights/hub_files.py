"""The files of a Hugging Face model's folder, other than a single safetensors file."""

import io
import json
import math
import re
import zipfile
import zlib
from pathlib import Path
from typing import Any

import numpy as np

from toolkit.errors import WeightsError
from toolkit.runtime.unpickle import MALFORMED, Call, Machine, Refused

HUB_SETTINGS, SHARD_INDEX, TORCH_WEIGHTS = "config.json", "model.safetensors.index.json", "pytorch_model.bin"
WEIGHT_FILES = ("model.safetensors", SHARD_INDEX, TORCH_WEIGHTS)

_LARGEST_TEXT = 16 << 20
_STORAGES = {"Float": "<f4", "Half": "<f2", "Double": "<f8", "BFloat16": "<u2", "Long": "<i8", "Int": "<i4"}


def weights_in(folder: Path) -> Path | None:
    return next((folder / name for name in WEIGHT_FILES if (folder / name).is_file()), None)


def read_settings(file: Path) -> dict[str, Any]:
    try:
        if file.stat().st_size > _LARGEST_TEXT:
            raise ValueError(f"it is over the limit of {_LARGEST_TEXT >> 20} MiB")
        if not isinstance(settings := json.loads(file.read_bytes()), dict):
            raise ValueError("it holds no keys")
    except (OSError, ValueError, RecursionError) as error:
        raise WeightsError(f"{file} cannot be read as a model's settings ({error}). Copy it again.") from error
    return settings


def shard_names(index: Path) -> list[str]:
    shards = read_settings(index).get("weight_map")
    names = sorted(set(map(str, shards.values()))) if isinstance(shards, dict) else []
    if not names or not all(re.fullmatch(r"[\w.-]+\.safetensors", name) for name in names):
        raise WeightsError(f"{index}: its weight_map must name .safetensors files in the same folder. Copy it again.")
    return names


def torch_arrays(path: Path) -> dict[str, np.ndarray]:
    """A state dict in the zip format of `torch.save`. bfloat16 comes back as its bits, in uint16."""
    try:
        with zipfile.ZipFile(path) as archive:
            content = _TorchMachine(archive, path.stat().st_size).load()
        return {name: array for name, array in content.items() if isinstance(array, np.ndarray)}
    except (*MALFORMED, OSError, EOFError, RuntimeError, zipfile.BadZipFile, zlib.error) as error:
        raise WeightsError(
            f"{path} cannot be read as PyTorch weights: {str(error)[:200]}. Copy it again, or save it as safetensors."
        ) from error


class _TorchMachine(Machine):
    """Builds only plain containers and arrays, and no more of them than the file can hold."""

    known_calls = re.compile(
        rf"torch\.(({'|'.join(_STORAGES)})Storage|_utils\._rebuild_tensor_v2)|collections\.OrderedDict"
    )

    def __init__(self, archive: zipfile.ZipFile, size: int) -> None:
        super().__init__(size, data=False)
        self._archive, self._root = archive, archive.namelist()[0].partition("/")[0]
        if sum(entry.file_size for entry in archive.infolist()) > self.bytes_left:
            raise Refused("it unpacks to over twice its size")
        self._storages: dict[str, bytes] = {}

    def load(self) -> Any:
        return self.run(io.BytesIO(self._archive.read(f"{self._root}/data.pkl")))

    def _value(self, name: str, argument: Any) -> Any:
        if name != "BINPERSID":
            return super()._value(name, argument)
        match self.stack.pop():
            case "storage", Call(kind), str(key), *_:
                if key not in self._storages:  # Tied weights share one.
                    self._storages[key] = self._archive.read(f"{self._root}/data/{key}")
                return np.frombuffer(self._storages[key], _STORAGES[kind.removesuffix("Storage")])
        raise Refused("its arrays are malformed")

    def _result(self, call: str, arguments: Any) -> Any:
        match call, arguments:
            case "_rebuild_tensor_v2", (np.ndarray() as storage, int(offset), tuple(shape), tuple(steps), *_):
                tensor = _tensor(storage, offset, shape, steps)
                self.bytes_left -= tensor.nbytes
                if self.bytes_left < 0:
                    raise Refused("it expands to over twice its size")
                return tensor
        return super()._result(call, arguments)

    def _fill(self, target: Any, state: Any) -> None:
        """A state dict has its layers' versions as an attribute, which nothing here needs."""
        if not isinstance(target, dict):
            super()._fill(target, state)


def _tensor(storage: np.ndarray, offset: int, shape: tuple[int, ...], steps: tuple[int, ...]) -> np.ndarray:
    if len(shape) > 32 or not all(type(number) is int for number in shape + steps):
        raise Refused("an array's description is malformed")
    if math.prod(shape) > storage.size:
        raise Refused("an array is larger than its data")
    size = storage.itemsize  # NumPy checks that the view stays inside the buffer.
    return np.ndarray(shape, storage.dtype, storage, offset * size, [step * size for step in steps])
