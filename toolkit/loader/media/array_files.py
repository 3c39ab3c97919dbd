"""`.npy` files and pickles. Neither can run code here."""

import mmap
import os
import re
from tokenize import TokenError
from typing import Any

import numpy as np

from toolkit.errors import DataError
from toolkit.loader.media.checks import cause, check_file
from toolkit.loader.media.features import STREAMS, FeatureSource, with_text_keys
from toolkit.loader.media.record import Record, numbers
from toolkit.loader.media.skeleton import SkeletonSource
from toolkit.runtime.unpickle import MALFORMED, MOST_OPCODES, Refused, filled, unpickle

DATA_SET_OPCODES = 100_000_000  # An annotation takes about 70.
_MEMBER = re.compile(r"(.+\.(?:npy|pkl))\[(.+?)\](?: \(.*\))?", re.DOTALL)


def read_array_file(path: str, most_opcodes: int = MOST_OPCODES) -> Any:
    """A `.npy` file's array, which is mapped and not read, or the arrays and plain containers of a pickle."""
    check_file(path)
    try:
        with open(path, "rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
            if data[: len(np.lib.format.MAGIC_PREFIX)] == np.lib.format.MAGIC_PREFIX:
                return np.lib.format.open_memmap(path, "r")
            return filled(unpickle(data, len(data), data=True, most_opcodes=most_opcodes))
    except OSError as error:
        raise DataError(f"{path}: cannot be read ({cause(error)}).") from error
    except Refused as error:
        raise DataError(
            f"{path}: it is refused, because {error}. A pickle may hold only arrays and plain containers."
        ) from error
    except (*MALFORMED, SyntaxError, TokenError) as error:
        raise DataError(
            f"{path}: it is not a whole .npy file of numbers, nor a pickle ({cause(error):.200}). Save it again."
        ) from error


def names_member(path: str) -> bool:
    """Whether it is `FILE[3]` or `FILE[name]`, as results name one sample of a file that holds many."""
    return path.endswith(("]", ")")) and bool(_MEMBER.fullmatch(path)) and not os.path.exists(path)


def open_record(path: str) -> Record:
    member = _MEMBER.fullmatch(path) if names_member(path) else None
    content = read_array_file(member[1], DATA_SET_OPCODES) if member else read_array_file(path)
    if isinstance(content, np.ndarray) and content.ndim == 5:
        row = content[_place(path, [str(row) for row in range(len(content) if content.size else 0)], member)]
        return SkeletonSource(numbers(row, path, "a skeleton sequence"), path, coordinates_first=True)
    if annotations := annotations_in(content):
        return SkeletonSource.of(annotations[_place(path, list(map(annotation_name, annotations)), member)], path)
    if member:
        raise DataError(f"{path}: the file holds one sample. Name it without brackets.")
    is_features = isinstance(content, dict) and STREAMS[0] in with_text_keys(content)
    return (FeatureSource if is_features else SkeletonSource).of(content, path)


def annotations_in(content: Any) -> list[dict[str, Any]]:
    """The pose annotations of a pickle that holds a list of them, by itself or beside its splits."""
    listed = content.get("annotations") if isinstance(content, dict) else content
    return listed if isinstance(listed, list) and all(isinstance(entry, dict) for entry in listed) else []


def annotation_name(annotation: dict[str, Any]) -> str:
    name = annotation.get("filename", annotation.get("frame_dir"))
    return str(name) if isinstance(name, str | int) else ""


def _place(path: str, names: list[str], member: re.Match[str] | None) -> int:
    if member and member[2] in names:
        return names.index(member[2])
    if not member and len(names) == 1:
        return 0
    file = member[1] if member else path
    one = f" Name one, as in '{file}[{names[0]:.100}]', or score all with --test." if names else ""
    raise DataError(f"{path}: the file holds {len(names)} samples{', and not this one' if member else ''}.{one}")
