"""Images in an LMDB database of Caffe `Datum` records."""

import os
import threading
import weakref
from collections.abc import Iterator
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

import numpy as np
from pydantic import NonNegativeInt

from toolkit.errors import ConfigError, DataError
from toolkit.loader.sources.samples import Content, Reader
from toolkit.registry import DATASETS

_FIELDS = {1: "channels", 2: "height", 3: "width", 4: "data", 5: "label", 7: "encoded"}
_VARINT, _SIZED = 0, 2
_FIXED_SIZES = {1: 8, 5: 4}


class Datum(NamedTuple):
    """`data` is an image file if `encoded`, and else planes of blue, green and red, or one of grey."""

    channels: int = 0
    height: int = 0
    width: int = 0
    data: bytes | memoryview = b""
    label: int = 0
    encoded: int = 0


@DATASETS.register()
class LMDBDataset(Reader):
    def __init__(self, file_path: Path, label_offset: NonNegativeInt = 0) -> None:
        self.file = Path(os.path.expanduser(file_path))
        self.label_offset = label_offset
        self._database = _Database.at(self.file)
        self._keys: list[bytes] = []
        self.labels: list[int] = []
        for key, record in self._database.records():
            self._keys.append(key)
            self.labels.append(self._parse(len(self.labels), record).label)

    def path(self, index: int) -> str:
        return f"{self.file}:{self._keys[index].decode(errors='backslashreplace')}"

    def load(self, index: int) -> Content:
        datum = self._parse(index, self._database.get(self._keys[index]))
        if datum.encoded:
            return bytes(datum.data)
        shape = datum.channels, datum.height, datum.width
        if datum.channels not in (1, 3) or min(shape) < 1 or len(datum.data) != shape[0] * shape[1] * shape[2]:
            raise DataError(
                f"{self.path(index)}: {len(datum.data)} bytes are not a grey or colour image of shape {shape}. "
                "Records of float_data are not supported."
            )
        planes = np.frombuffer(datum.data, np.uint8).reshape(shape)
        return np.broadcast_to(planes[::-1].transpose(1, 2, 0), (datum.height, datum.width, 3))

    def _parse(self, index: int, record: bytes | memoryview) -> Datum:
        try:
            return parse_datum(record)
        except ValueError as error:
            raise DataError(f"{self.path(index)}: this is not a Caffe Datum ({error}). Remove the record.") from error


def parse_datum(record: bytes | memoryview) -> Datum:
    """Read protobuf's wire format. Unlike its library, this never touches the pixels of a record that it indexes."""
    fields: dict[str, Any] = {}
    place = 0
    while place < len(record):
        tag, place = _varint(record, place)
        name, kind = _FIELDS.get(tag >> 3), tag & 7
        value: Any
        if kind == _VARINT:
            value, place = _varint(record, place)
        else:
            size, place = _varint(record, place) if kind == _SIZED else (_FIXED_SIZES.get(kind, -1), place)
            if not 0 <= size <= len(record) - place:
                raise ValueError("a field runs past its end")
            value, place = record[place : place + size], place + size
        if name and kind != (_SIZED if name == "data" else _VARINT):
            raise ValueError(f"its {name} is of another type")
        if name:
            fields[name] = value
    return Datum(**fields)


def _varint(record: bytes | memoryview, start: int) -> tuple[int, int]:
    value = 0
    for count, byte in enumerate(record[start : start + 10]):
        value |= (byte & 0x7F) << 7 * count
        if byte < 0x80:
            return (value - (1 << 64) if value >> 63 else value), start + count + 1
    raise ValueError("a number has no end")


class _Database:
    """LMDB lets a process open a database only once, so the splits that name one share it."""

    _open: ClassVar["weakref.WeakValueDictionary[str, _Database]"] = weakref.WeakValueDictionary()
    _opening = threading.Lock()

    @classmethod
    def at(cls, path: Path) -> "_Database":
        real = os.path.realpath(path.parent if path.name == "data.mdb" else path)
        with cls._opening:
            return cls._open.get(real) or cls._open.setdefault(real, cls(real))

    def __init__(self, path: str) -> None:
        try:
            import lmdb
        except ImportError as error:
            raise ConfigError("it needs the lmdb package. Install it with: pip install lmdb") from error
        self._path, self._error = path, lmdb.Error
        try:
            self._environment = lmdb.open(path, subdir=os.path.isdir(path), readonly=True, lock=False, readahead=False)
        except lmdb.Error as error:
            raise DataError(f"{error}. file_path should be the folder that holds data.mdb.") from error
        # The file is mapped into memory, where reading past its end would kill the process.
        size = os.path.getsize(os.path.join(path, "data.mdb") if os.path.isdir(path) else path)
        needed = (self._environment.info()["last_pgno"] + 1) * self._environment.stat()["psize"]
        if size < needed:
            self._environment.close()
            raise DataError(f"{path}: the database is cut short, at {size:,} of {needed:,} bytes. Copy it again.")

    def records(self) -> Iterator[tuple[bytes, memoryview]]:
        """Each record is valid until the next is taken."""
        try:
            with self._environment.begin(buffers=True) as transaction:
                for key, record in transaction.cursor():
                    yield bytes(key), record
        except self._error as error:
            raise DataError(f"{self._path}: the database is damaged ({error}).") from error

    def get(self, key: bytes) -> bytes:
        try:
            with self._environment.begin() as transaction:
                return transaction.get(key, b"")
        except self._error as error:
            raise DataError(f"{self._path}: the database is damaged ({error}).") from error
