"""An export folder: its graphs, and the file that describes each."""

import json
import os
from datetime import datetime
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Literal

from pydantic import AwareDatetime, BaseModel, PositiveInt, ValidationError

from toolkit.config.data_keys import VIEW_KEYS
from toolkit.errors import ConfigError, WeightsError
from toolkit.modeling.weights.hub_files import SHARD_INDEX, weights_in
from toolkit.modeling.weights.run_folders import is_run_folder
from toolkit.runs.description import Description, Location
from toolkit.runs.displaced import earlier_run_of
from toolkit.runtime.files import sha256_of
from toolkit.runtime.log import say_once

Format = Literal["paddle", "onnx"]
Precision = Literal["float32", "int8"]

FORMAT_VERSION = 1
# A reader of version 1 would give a model of several labels a softmax, and let an INT8 graph's sums overflow.
_NEWEST_VERSION = 2
FILES: dict[Format, tuple[str, ...]] = {"paddle": ("model.json", "model.pdiparams"), "onnx": ("model.onnx",)}
MOMENTS_FOLDER = "moments"
_LARGEST_DESCRIPTION = 16 * 2**20
# The attributes by which Paddle's ops, such as save_combine and read_file, name a file.
_FILE_ATTRIBUTES = ("file_path", "filename", "output_dir")
_PACKAGES = {"paddle": "paddlepaddle", "onnx": "onnxruntime"}
_RUNTIMES = {"paddle": "paddle", "onnx": "onnxruntime"}


class Input(BaseModel):
    """RGB pixels `[batch, views, frames, height, width, 3]`, or rows of `layout`'s arrays. A size of None is free."""

    name: str
    dtype: str
    frames: PositiveInt
    size: tuple[PositiveInt, PositiveInt] | None


class Quantisation(BaseModel):
    """How an INT8 graph was made, and how it compares with the float one."""

    agreement: float
    """The share of the `checked_on` samples that get the same answer. None of them calibrated it."""
    agreement_low: float = 0
    """With 95% confidence, the least share among other samples like them."""
    checked_on: int
    calibrated_on: int
    largest_difference: float
    """In any probability of those samples."""
    feature_cosine: float
    int8_layers: int
    float_layers: int
    weight_bits: Literal[7, 8]


class ExportFile(BaseModel, protected_namespaces=()):
    """The facts of one graph, and the model's description as an export stores it."""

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
    trained_on: dict[str, Any] | None = None
    """The DATASET section of the training. Exports of the first release lack it."""
    calibration: dict[str, Any] | None = None
    multi_label: bool = False
    hub_revisions: dict[str, str] | None = None
    moments_graph: bool = False
    """Whether the networks that see single moments are a second graph, in `MOMENTS_FOLDER`."""
    precision: Precision = "float32"
    quantisation: Quantisation | None = None
    provenance: dict[str, Any] | None = None
    components: dict[str, str] = {}
    """The checksum of each of the user's Python files that the export carries."""
    own_ops: bool = False
    """Whether the pipeline names an op from those files, which may bear a built-in's name."""

    def model_post_init(self, _: object) -> None:
        if self.multi_label or self.quantisation:
            self.format_version = _NEWEST_VERSION

    @property
    def needs_wide_sums(self) -> bool:
        return self.quantisation is not None and self.quantisation.weight_bits == 8

    def description(self, with_data: bool) -> Description:
        """`with_data` gives the training's splits, with the seed and the views under which the export is served."""
        config = {**self.config, "model_name": self.model_name}
        facts = {"class_names": self.class_names, "calibration": self.calibration, "multi_label": self.multi_label}
        facts["provenance"] = self.provenance
        served = Description.from_metadata({"config": config, **facts})
        if not with_data:
            return served
        split, data = served.config.get("DATASET", {}).get("test") or {}, dict(self.trained_on or {})
        if views := {key: split[key] for key in VIEW_KEYS if key in split}:
            data["test"] = (data.get("test") or {"format": "SFVideoDataset"}) | views
        config |= {"seed": split.get("seed") or 0, "DATASET": data}
        return Description.from_metadata({"config": config, **facts})


def describe(weights: Location) -> Description:
    """What a weight file or an export says of its model."""
    if is_export(weights):
        folder, graph = open_export(Path(weights))
        return graph.description(with_data=True).at_home_in(run_of(folder))
    return Description.of_weights(weights)


def run_of(export: Path) -> Path:
    """The folder of the run that it was made from, if it has not been taken out of that."""
    export = Path(os.path.abspath(export))
    return earlier_run_of(export) or export.parent


def can_run(format: Format) -> bool:
    return find_spec(_RUNTIMES[format]) is not None


def description_name(format: Format) -> str:
    return f"reelkit_{format}.json"


def checksums(folder: Path, format: Format, moments_graph: bool = False) -> dict[str, str]:
    prefixes = ["", f"{MOMENTS_FOLDER}/"][: 1 + moments_graph]
    return {prefix + name: sha256_of(folder / (prefix + name)) for prefix in prefixes for name in FILES[format]}


def is_export(path: Location) -> bool:
    if os.path.isdir(path):
        return not (weights_in(Path(path)) or is_run_folder(Path(path)))
    return (
        os.path.isfile(path)
        and Path(path).suffix in (".onnx", ".json", ".pdiparams")
        and Path(path).name != SHARD_INDEX
    )


def open_export(path: Path) -> tuple[Path, ExportFile]:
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
    if earlier := earlier_run_of(Path(os.path.abspath(folder))):
        say_once(f"{folder} is the export of the model in {earlier}, and not of the newest. --export replaces it.")
    chosen = max(found, key=_preference)
    if not can_run(chosen.format):
        raise ConfigError(f"{path} needs a runtime that is not installed: pip install {_PACKAGES[chosen.format]}")
    return folder, chosen


def _preference(description: ExportFile) -> tuple[bool, datetime]:
    return can_run(description.format), description.created


def _read(file: Path) -> ExportFile:
    try:
        if file.stat().st_size > _LARGEST_DESCRIPTION:
            raise WeightsError(f"{file} is over the limit of {_LARGEST_DESCRIPTION // 2**20} MiB. Export again.")
        values = json.loads(file.read_bytes())
        version = values.get("format_version") if isinstance(values, dict) else None
        if isinstance(version, int) and version > _NEWEST_VERSION:
            raise WeightsError(
                f"{file} has format version {version}, and this Reelkit reads up to {_NEWEST_VERSION}. Upgrade Reelkit."
            )
        return ExportFile.model_validate(values)
    except ValidationError as error:
        fault = error.errors()[0]
        raise WeightsError(f"{file} is damaged at {list(fault['loc'])}: {fault['msg']}. Export again.") from error
    except (OSError, ValueError, RecursionError) as error:
        raise WeightsError(f"{file} cannot be read ({error}). Copy it or export again.") from error


def check_files(folder: Path, description: ExportFile) -> None:
    """Before a graph is run. It reads every byte, so a command does it once."""
    try:
        found = checksums(folder, description.format, description.moments_graph)
    except OSError as error:
        raise WeightsError(f"{error.filename}: {error.strerror}. Copy the whole export folder.") from error
    for name, digest in found.items():
        if digest != description.sha256.get(name):
            raise WeightsError(f"{folder / name} is damaged, or belongs to another export. Copy it or export again.")
    for graph in (folder / name for name in found if name.endswith(FILES["paddle"][0])):
        try:
            json.loads(graph.read_bytes(), object_hook=_refuse_file_access)
        except (ValueError, RecursionError) as error:
            raise WeightsError(f"{graph} is not a graph that --export wrote: {error}.") from error


def _refuse_file_access(node: dict[str, Any]) -> None:
    if node.get("N") in _FILE_ATTRIBUTES:
        raise ValueError("one of its ops reads or writes a file")
