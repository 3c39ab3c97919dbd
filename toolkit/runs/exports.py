"""The file that describes an exported graph, and the choice of a graph in an export folder."""

import hashlib
import json
import os
from datetime import datetime
from pathlib import Path
from typing import Any

from pydantic import AwareDatetime, BaseModel, PositiveInt, ValidationError

from toolkit.errors import ConfigError, WeightsError
from toolkit.inference.runners import FILES, Format, can_run

FORMAT_VERSION = 1
_LARGEST_DESCRIPTION = 16 * 2**20
_PACKAGES = {"paddle": "paddlepaddle", "onnx": "onnxruntime"}


class Input(BaseModel):
    """The graph takes RGB pixels `[batch, views, frames, height, width, 3]`. A size of None is free."""

    name: str
    dtype: str
    frames: PositiveInt
    size: tuple[PositiveInt, PositiveInt] | None


class Description(BaseModel):
    format_version: int = FORMAT_VERSION
    format: Format
    model_name: str
    reelkit_version: str
    created: AwareDatetime
    sha256: dict[str, str]
    input: Input
    outputs: list[str]
    scores_are_probabilities: bool
    onednn: bool
    """Whether the graph gave the right answers under Paddle's oneDNN kernels."""
    layout: dict[str, Any]
    """The normalising that the graph already does."""
    steps: list[str]
    """The sampling and geometry in words."""
    config: dict[str, Any]
    """The part of the config that says how a clip is made."""
    class_names: list[str]


def description_name(format: Format) -> str:
    return f"reelkit_{format}.json"


def checksums(folder: Path, format: Format) -> dict[str, str]:
    digests = {name: hashlib.sha256() for name in FILES[format]}
    for name, digest in digests.items():
        with open(folder / name, "rb") as file:
            while block := file.read(2**20):
                digest.update(block)
    return {name: digest.hexdigest() for name, digest in digests.items()}


def is_export(path: str | os.PathLike[str]) -> bool:
    return os.path.isdir(path) or (os.path.isfile(path) and Path(path).suffix in (".onnx", ".json", ".pdiparams"))


def open_export(path: Path) -> tuple[Path, Description]:
    """The folder and the graph that `path` means. In a folder with both, that is the newer one that can run here."""
    folder = path if path.is_dir() else path.parent
    named = [format for format, files in FILES.items() if path.name in (*files, description_name(format))]
    files = [folder / description_name(format) for format in (FILES if path.is_dir() else named)]
    found = [_read(file) for file in files if file.is_file()]
    if not found:
        raise WeightsError(
            f"{path} is not an export: {' or '.join(map(description_name, named or FILES))} must be in its folder. "
            "Give a .pdparams file, or the whole export/ folder that --export wrote."
        )
    chosen = max(found, key=_preference)
    if not can_run(chosen.format):
        raise ConfigError(f"{path} needs a runtime that is not installed: pip install {_PACKAGES[chosen.format]}")
    _check_files(folder, chosen)
    return folder, chosen


def _preference(description: Description) -> tuple[bool, datetime]:
    return can_run(description.format), description.created


def _read(file: Path) -> Description:
    try:
        with open(file, "rb") as stream:
            values = json.loads(stream.read(_LARGEST_DESCRIPTION))
        version = values.get("format_version") if isinstance(values, dict) else None
        if isinstance(version, int) and version > FORMAT_VERSION:
            raise WeightsError(
                f"{file} has format version {version}, and this Reelkit reads up to {FORMAT_VERSION}. Upgrade Reelkit."
            )
        return Description.model_validate(values)
    except ValidationError as error:
        fault = error.errors()[0]
        raise WeightsError(f"{file} is damaged at {list(fault['loc'])}: {fault['msg']}. Export again.") from error
    except (OSError, ValueError, RecursionError) as error:
        raise WeightsError(f"{file} cannot be read ({error}). Copy it or export again.") from error


def _check_files(folder: Path, description: Description) -> None:
    try:
        found = checksums(folder, description.format)
    except OSError as error:
        raise WeightsError(f"{error.filename}: {error.strerror}. Copy the whole export folder.") from error
    for name, digest in found.items():
        if digest != description.sha256.get(name):
            raise WeightsError(f"{folder / name} is damaged, or belongs to another export. Copy it or export again.")
