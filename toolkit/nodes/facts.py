"""What all nodes of a job must have alike, in a form that gives no secret away."""

import hashlib
import json
import os
from collections.abc import Iterable, Mapping
from contextlib import suppress
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path

import numpy as np

from toolkit import __version__
from toolkit.config.node import Config, plain
from toolkit.errors import DataError
from toolkit.loader.sources.build import build_reader
from toolkit.loader.sources.samples import Reader, as_list
from toolkit.modeling.weights.run_folders import is_run_folder, weights_of_run
from toolkit.runs.description import Location
from toolkit.runtime.files import sha256_of

Facts = dict[str, str]
"""Each value is shown to the user as it is, unless it begins with `_DIGEST`."""

_DIGEST = "#"
_PACKAGES = ("paddlepaddle", "paddlepaddle-gpu", "av", "numpy")
_OF_ONE_MACHINE = {"output_dir", "log_level", "num_workers", "cache_dir", "cache_gb", "join_timeout"}
_SAMPLES_OPENED, _BYTES_READ = 1000, 4096
_MOST_NAMED = 5


def facts_of(cfg: Config, sources: Mapping[str, Config], weights: Location | None) -> Facts:
    """`sources` has the DATASET section of each split that the job reads."""
    facts = {"the version of reelkit": __version__}
    for package in _PACKAGES:
        with suppress(PackageNotFoundError):
            facts[f"the version of {package}"] = version(package)
    if weights:
        facts["the weights of -w"] = digest(_of_weights(Path(weights).expanduser()) or str(weights))
    for name, value in _without_repeats(plain(cfg), {}).items():
        entries = {f"{name}.{key}": own for key, own in value.items()} if isinstance(value, dict) else {name: value}
        for key, own in entries.items():
            if key.rpartition(".")[2] not in _OF_ONE_MACHINE:
                facts[f"the config's {key}"] = digest(_placeless(own, is_data=name in ("DATASET", "DALI_LOADER")))
    for split, source in sources.items():
        reader = build_reader(source, f"DATASET.{split}")
        reader.require_files()
        facts[f"the size of the {split} data"] = str(len(reader.labels))
        facts[f"the {split} data"] = digest(_of_samples(reader))
    return facts


def differences(own: Facts, other: Facts) -> str:
    """Empty if there is none."""
    found = []
    for name in own | other:
        if (here := own.get(name, "none")) != (there := other.get(name, "none")):
            found.append(name if _DIGEST in (here[0], there[0]) else f"{name} ({here} against {there})")
    return ", ".join(found[:_MOST_NAMED]) + (" and more" if len(found) > _MOST_NAMED else "")


def digest(value: object) -> str:
    return _DIGEST + hashlib.sha256(json.dumps(value, sort_keys=True, default=str).encode()).hexdigest()[:12]


def _without_repeats(section: Mapping[str, object], outer: Mapping[str, object]) -> dict[str, object]:
    """Splits inherit keys such as `seed`, and a difference in one must not look like a difference in the data."""
    inherited = {**outer, **section}
    return {
        key: _without_repeats(own, inherited) if isinstance(own, dict) else own
        for key, own in section.items()
        if (key, own) not in outer.items()
    }


def _placeless(value: object, is_data: bool) -> object:
    """Machines may keep the same files in different places. Those of the data are compared sample by sample."""
    if isinstance(value, dict):
        return {str(key): _placeless(own, is_data) for key, own in value.items() if key not in _OF_ONE_MACHINE}
    if isinstance(value, list):
        return [_placeless(own, is_data) for own in value]
    if isinstance(value, str) and os.sep in value and os.path.exists(value):
        return sha256_of(value) if os.path.isfile(value) and not is_data else "a path"
    return value


def _of_weights(path: Path) -> list[str]:
    """A file, a run's best weights, or a model's folder. A URL or a name on the hub has no files here."""
    files = [weights_of_run(path)] if is_run_folder(path) else sorted(path.glob("[!.]*")) if path.is_dir() else [path]
    return [sha256_of(file) for file in files if file.is_file()]


def _of_samples(reader: Reader) -> list[Iterable[object]]:
    labels = as_list(reader.labels)
    count = len(reader.labels)
    opened = range(0, count, -(-count // _SAMPLES_OPENED) or 1)
    names = [os.path.basename(reader.path(index)) for index in range(count)]
    return [names, labels, list(reader.ranges or ()), [_glimpse(reader, index) for index in opened]]


def _glimpse(reader: Reader, index: int) -> str | None:
    """A sample's size and a little of its content."""
    with suppress(OSError, DataError):  # Unreadable samples are the task's to report.
        content = reader.load(index)
        if isinstance(content, bytes | np.ndarray):
            return hashlib.sha256(content if isinstance(content, bytes) else content.tobytes()).hexdigest()
        if isinstance(content, str | os.PathLike):
            if os.path.isdir(content):
                return str(len(os.listdir(content)))
            with open(content, "rb") as file:
                file.seek((size := os.path.getsize(content)) // 2)
                return f"{size} {hashlib.sha256(file.read(_BYTES_READ)).hexdigest()}"
    return None
