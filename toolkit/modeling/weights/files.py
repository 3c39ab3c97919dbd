"""Weight files, without Paddle: `.pdparams` pickles and safetensors.

A file that we write is a plain pickle of the arrays, which `paddle.load` reads, followed by a JSON record and a footer.
"""

import json
import mmap
import os
import pickle
import shutil
import struct
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import numpy as np
import safetensors

from toolkit.errors import WeightsError
from toolkit.modeling.weights.hub_files import SHARD_INDEX, TORCH_WEIGHTS, WEIGHT_FILES, shard_names, torch_arrays
from toolkit.runtime.files import atomic_write
from toolkit.runtime.unpickle import MALFORMED, Pending, Refused, unpickle

FORMAT_VERSION = 1
_MULTI_LABEL_VERSION = 2  # A reader of version 1 would give such a model a softmax.

_MAGIC = b"REELKIT\n"
_FOOTER = struct.Struct("<QI8s")  # The record's length and CRC-32, and the magic.
_LARGEST_RECORD = 64 << 20
_SAFETENSORS_TYPES = {"F64": "<f8", "F32": "<f4", "F16": "<f2", "BF16": "<u2", "BOOL": "?"} | {
    f"{kind}{bits}": f"<{kind.lower()}{bits // 8}" for kind in "IU" for bits in (8, 16, 32, 64)
}

FilePath = str | os.PathLike[str]


class NewerFormatError(WeightsError):
    """The file is whole, but a later version of Reelkit wrote it."""


def write_weights(path: FilePath, arrays: Mapping[str, np.ndarray], metadata: Mapping[str, Any] | None) -> None:
    with atomic_write(path, "wb") as file:
        summed = _SummingWriter(file)
        pickle.dump({name: np.asarray(array) for name, array in arrays.items()}, summed, protocol=4)
        file.write(_trailer(summed.crc32, metadata))


def amend_metadata(path: FilePath, changes: Mapping[str, Any]) -> None:
    """Another program's file has no metadata, and stays as it is."""
    with _opened(path) as data:
        record, end = _record(data, path)
    if record:
        with atomic_write(path, "wb") as file, open(path, "rb") as old:
            shutil.copyfileobj(old, file)
            file.truncate(file.seek(end))
            file.write(_trailer(record["crc32"], {**(record["metadata"] or {}), **changes}))


def _trailer(crc32: int, metadata: Mapping[str, Any] | None) -> bytes:
    version = _MULTI_LABEL_VERSION if (metadata or {}).get("multi_label") else FORMAT_VERSION
    record = json.dumps({"version": version, "crc32": crc32, "metadata": metadata}).encode()
    return record + _FOOTER.pack(len(record), zlib.crc32(record), _MAGIC)


def read_metadata(path: FilePath) -> dict[str, Any] | None:
    """What `write_weights` stored, or None for another program's file. Reads only the file's end."""
    with _opened(path) as data:
        record, _ = _record(data, path)
    return record and record["metadata"]


def read_arrays(path: FilePath) -> dict[str, np.ndarray]:
    """The file's arrays by name, without `paddle.save`'s bookkeeping. bfloat16 comes back as float32."""
    file = Path(path)
    if file.name == SHARD_INDEX:
        shards = [read_arrays(file.with_name(shard)) for shard in shard_names(file)]
        return {name: array for shard in shards for name, array in shard.items()}
    with _opened(path) as data:
        if file.name == TORCH_WEIGHTS and data[:2] == b"PK":
            arrays = _widened(torch_arrays(file))
        else:
            arrays = _safetensors_arrays(path) if _is_safetensors(data) else _pickled_arrays(data, path)
    if not arrays:
        raise WeightsError(f"{path} holds no weights. Give a file that was saved from a model's state_dict().")
    return arrays


def read_pickle(path: FilePath) -> dict[str, Any]:
    """A `paddle.save` file with its bookkeeping: arrays, numbers and text, and mappings of them one level down."""
    with _opened(path) as data:
        content, seen = _unpickled(data, path), {}
        # Entries may share one mapping, which must not be copied for each.
        for entry in content.values():
            if isinstance(entry, dict) and id(entry) not in seen:
                seen[id(entry)] = _leaves(entry)
        return _leaves(content) | {name: seen[id(entry)] for name, entry in content.items() if id(entry) in seen}


def has_hub_format(path: FilePath) -> bool:
    with _opened(path) as data:
        return _is_safetensors(data) or Path(path).name in WEIGHT_FILES[1:]


class _SummingWriter:
    def __init__(self, file: IO[bytes]) -> None:
        self.file, self.crc32 = file, 0

    def write(self, data: bytes) -> int:
        self.crc32 = zlib.crc32(data, self.crc32)
        return self.file.write(data)


@contextmanager
def _opened(path: FilePath) -> Iterator[mmap.mmap]:
    """Map the file, and turn whatever goes wrong while it is parsed into a WeightsError."""
    try:
        with open(path, "rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
            yield data
    except OSError as error:
        raise WeightsError(f"{path} cannot be read: {error.strerror}. Check the path.") from error
    except Refused as error:
        raise WeightsError(
            f"{path} is refused: {error}. A weight file may hold only arrays and plain containers."
        ) from error
    except (*MALFORMED, safetensors.SafetensorError) as error:
        raise WeightsError(
            f"{path} is damaged or cut short ({str(error)[:200]}). Copy or download it again."
        ) from error


def _record(data: mmap.mmap, path: FilePath) -> tuple[dict[str, Any] | None, int]:
    """Our trailer, if there is one, and where the pickle before it ends."""
    if data[-len(_MAGIC) :] != _MAGIC or len(data) < _FOOTER.size:
        return None, len(data)
    length, crc32, _ = _FOOTER.unpack(data[-_FOOTER.size :])
    start = len(data) - _FOOTER.size - length
    if start < 0 or length > _LARGEST_RECORD or zlib.crc32(text := data[start : start + length]) != crc32:
        raise ValueError("its metadata fails the checksum")
    record = json.loads(text)
    if record["version"] not in (FORMAT_VERSION, _MULTI_LABEL_VERSION):
        raise NewerFormatError(
            f"{path} has format version {record['version']!r:.20}, and this Reelkit reads up to "
            f"{_MULTI_LABEL_VERSION}. Upgrade Reelkit."
        )
    if not isinstance(record["metadata"], dict | None):
        raise ValueError("its metadata is not a mapping")
    return record, start


def _is_safetensors(data: mmap.mmap) -> bool:
    return data[8:9] == b"{" and int.from_bytes(data[:8], "little") < 1 << 32


def _safetensors_arrays(path: FilePath) -> dict[str, np.ndarray]:
    arrays = {}
    # Copying the mapped file instead would hold it in memory once more.
    for name, entry in safetensors.deserialize(Path(path).read_bytes()):
        if entry["dtype"] not in _SAFETENSORS_TYPES:
            raise Refused(f"it holds an array of type {entry['dtype']}")
        array = np.frombuffer(entry["data"], _SAFETENSORS_TYPES[entry["dtype"]]).reshape(entry["shape"])
        arrays[name] = _widen_bfloat16(array) if entry["dtype"] == "BF16" else array
    return dict(sorted(arrays.items()))


def _unpickled(data: mmap.mmap, path: FilePath) -> dict[str, Any]:
    if data[:1] != pickle.PROTO:
        raise WeightsError(f"{path} is {_what_it_is(data[:64])}")
    record, end = _record(data, path)
    if record:
        with memoryview(data) as view:
            if zlib.crc32(view[:end]) != record["crc32"]:
                raise ValueError("its weights fail the checksum")
    content = unpickle(data, len(data))
    if data.tell() != end:
        raise ValueError("unexplained bytes follow the weights")
    return content if isinstance(content, dict) else {}


def _leaves(content: dict[str, Any]) -> dict[str, Any]:
    values = {name: entry.value if isinstance(entry, Pending) else entry for name, entry in content.items()}
    return {name: value for name, value in values.items() if isinstance(value, np.ndarray | int | float | str)}


def _pickled_arrays(data: mmap.mmap, path: FilePath) -> dict[str, np.ndarray]:
    content = _unpickled(data, path)
    for wrapper in ("state_dict", "model"):
        if isinstance(content.get(wrapper), dict):
            content = content[wrapper]
    arrays = {name: value for name, value in _leaves(content).items() if isinstance(value, np.ndarray)}
    _join_slices(arrays, content.get("UnpackBigParamInfor@@", {}))
    return arrays if data[-len(_MAGIC) :] == _MAGIC else _widened(arrays)


def _widened(arrays: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """NumPy has no bfloat16, so its bits are held as uint16."""
    return {name: _widen_bfloat16(array) if array.dtype == np.uint16 else array for name, array in arrays.items()}


def _join_slices(arrays: dict[str, np.ndarray], sliced: dict[str, Any]) -> None:
    """Under pickle protocols 2 and 3, `paddle.save` cuts an array of over a gigabyte into parts."""
    unused = {id(array) for array in arrays.values()}
    for name, entry in sliced.items():
        parts = []
        for part in entry["slices"]:
            if not isinstance(part, str) or id(arrays[part]) not in unused:
                raise Refused("its sliced arrays are malformed")
            unused.remove(id(arrays[part]))
            parts.append(arrays.pop(part))
        arrays[name] = np.concatenate(parts).reshape(entry["OriginShape"])


def _widen_bfloat16(bits: np.ndarray) -> np.ndarray:
    return np.asarray(bits.astype(np.uint32) << 16).view(np.float32)


def _what_it_is(start: bytes) -> str:
    if start.startswith(b"PK"):
        return "a zip archive, perhaps a PyTorch checkpoint. Unpack it, or save its weights as safetensors."
    if start.startswith(b"version https://git-lfs"):
        return "a Git LFS pointer. Fetch the weights with `git lfs pull`."
    if start.lstrip().startswith(b"<"):
        return "a web page, not weights. Download it again from a direct link."
    return "neither a .pdparams nor a safetensors file. Check the path, or download it again."
