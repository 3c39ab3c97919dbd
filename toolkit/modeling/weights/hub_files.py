"""The files of a Hugging Face model's folder, other than a single safetensors file."""

import io
import json
import math
import pickle
import re
import zipfile
from collections import OrderedDict
from pathlib import Path
from typing import Any

import numpy as np

from toolkit.errors import WeightsError
from toolkit.runtime.unpickle import MALFORMED, Refused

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
            content = _TorchUnpickler(archive, path.stat().st_size).load()
        return {name: array for name, array in content.items() if isinstance(array, np.ndarray)}
    except (*MALFORMED, OSError, Refused, pickle.UnpicklingError, zipfile.BadZipFile, RuntimeError) as error:
        raise WeightsError(
            f"{path} cannot be read as PyTorch weights: {str(error)[:200]}. Copy it again, or save it as safetensors."
        ) from error


class _TorchUnpickler(pickle.Unpickler):
    """Builds only mappings and arrays, and no more of them than the file can hold."""

    def __init__(self, archive: zipfile.ZipFile, size: int) -> None:
        self._archive, self._root, self._room = archive, archive.namelist()[0].partition("/")[0], 2 * size
        if sum(entry.file_size for entry in archive.infolist()) > self._room:
            raise Refused("it unpacks to over twice its size")
        super().__init__(io.BytesIO(archive.read(f"{self._root}/data.pkl")))

    def find_class(self, module: str, name: str) -> object:
        if module == "torch" and (kind := name.removesuffix("Storage")) in _STORAGES:
            return _STORAGES[kind]
        if (module, name) == ("collections", "OrderedDict"):
            return OrderedDict
        if (module, name) == ("torch._utils", "_rebuild_tensor_v2"):
            return lambda storage, offset, shape, steps, *_: _tensor(storage, offset, shape, steps)
        raise Refused(f"it asks for {module}.{name}, and a weight file may hold only arrays")

    def persistent_load(self, reference: tuple) -> np.ndarray:
        _, dtype, key, *_ = reference
        data = self._archive.read(f"{self._root}/data/{key}")
        self._room -= len(data)
        if self._room < 0 or dtype not in _STORAGES.values():
            raise Refused("its arrays are malformed")
        return np.frombuffer(data, dtype)


def _tensor(storage: np.ndarray, offset: int, shape: tuple[int, ...], steps: tuple[int, ...]) -> np.ndarray:
    if math.prod(shape) > storage.size:
        raise Refused("an array is larger than its data")
    size = storage.itemsize  # NumPy checks that the view stays inside the buffer.
    return np.ndarray(shape, storage.dtype, storage, offset * size, [step * size for step in steps])
