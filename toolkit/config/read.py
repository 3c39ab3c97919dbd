"""A config file, merged over the files that its `_base_` names."""

import codecs
import filecmp
import logging
import os
from contextlib import suppress
from pathlib import Path
from typing import Any

from toolkit.config.imports import moved_to
from toolkit.config.node import Config
from toolkit.config.syntax import parse_yaml
from toolkit.errors import ConfigError, suggest
from toolkit.registry import place

log = logging.getLogger(__name__)

CONFIG = "config.yaml"
"""The config that a run writes into its folder."""
MAX_BYTES = 4 * 2**20
MAX_FILES = 32

_PACKAGE = Path(__file__).resolve().parents[1]
BUNDLED = _PACKAGE / "configs" if (_PACKAGE / "configs").is_dir() else _PACKAGE.parent / "configs"


def read_config(source: str | os.PathLike[str]) -> Config:
    return _read_with_bases(_find(os.fspath(source), Path()), chain=(), read=[])


def _find(source: str, folder: Path, where: str = "") -> Path:
    if os.path.isfile(folder / source):
        return folder / source
    bundled = {}
    for path in BUNDLED.rglob("*.yaml"):
        bundled[path.stem] = bundled[path.relative_to(BUNDLED).with_suffix("").as_posix()] = path
    name = source.removeprefix("configs/").removesuffix(".yaml")
    if name in bundled and (source == name or source.startswith("configs/")):
        return bundled[name]
    raise ConfigError(f"{where}{source} is not a file, nor a bundled config. {suggest(Path(source).stem, bundled)}")


def _read_with_bases(path: Path, chain: tuple[Path, ...], read: list[Path]) -> Config:
    if path.resolve() in chain:
        raise ConfigError(f"{path} inherits from itself through _base_.")
    read.append(path)
    if len(read) > MAX_FILES:
        raise ConfigError(f"{read[0]} inherits from more than the limit of {MAX_FILES} files.")
    own = parse_yaml(_text(path), str(path))
    if not isinstance(own, Config):
        raise ConfigError(f"{path} is not a config: it should hold sections such as MODEL and DATASET.")
    imports = [_beside(path, name) for name in _names(own, "imports")]
    merged = Config()
    for base in _names(own, "_base_"):
        base_path = _find(base, path.parent, f"{place(own, '_base_', '')}: ")
        inherited = _read_with_bases(base_path, (*chain, path.resolve()), read)
        if run := _run_of(base_path, inherited):
            _leave_alone(run, inherited, own, path)
        imports = [*inherited.get("imports", []), *imports]
        merged = merge(merged, inherited)
    own.pop("_base_", None)
    merged = merge(merged, own)
    merged["imports"] = list(dict.fromkeys(imports))
    return merged


def _run_of(base: Path, cfg: Config) -> Path | None:
    """The folder that `base` trains into, if a run wrote that file or the one that it is a copy of."""
    if not isinstance(folder := cfg.get("output_dir"), str):
        return None
    originals = [Path(os.path.expanduser(folder), CONFIG), *([base] if base.name == CONFIG else [])]
    with suppress(OSError, ValueError):
        for file in (file for file in originals if file.is_file() and filecmp.cmp(base, file, shallow=False)):
            if (file.parent / "metrics.jsonl").exists() or any(file.parent.glob("*.pd*")):
                return Path(folder)
    return None


def _leave_alone(run: Path, inherited: Config, own: Config, path: Path) -> None:
    """A config that builds on a run goes to a folder named after its own model, or else after its file."""
    name = str(own.get("model_name") or path.stem)
    folder = Path("output", name)
    if folder.resolve() == run.expanduser().resolve():
        folder = Path("output", f"{name}_next")
    inherited.set_from(str(path), "output_dir", str(folder))


def merge(base: Config, changes: Config) -> Config:
    """Mappings merge and all else replaces. A section that names another component starts afresh."""
    result = base.copy()
    for key, value in changes.items():
        old: Any = base.get(key)
        both_sections = isinstance(old, Config) and isinstance(value, Config)
        if both_sections and old.get("name") in (None, value.get("name", old.get("name"))):
            value = merge(old, value)
        result.set_from(changes.source_of(key), key, value)
    return result


def _names(cfg: Config, key: str) -> list[str]:
    value: Any = cfg.get(key) or []
    names = value if isinstance(value, list) else [value]
    if not all(isinstance(name, str) and "\0" not in name for name in names):
        raise ConfigError(f"{place(cfg, key, '')} must be a file name or a list of them.")
    return names


def _beside(config: Path, name: str) -> str:
    neighbour = config.parent / name
    return str(neighbour.resolve()) if os.path.isfile(neighbour) else moved_to(name, [config.parent])


def _text(path: Path) -> str:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise ConfigError(f"{path}: {error.strerror}.") from error
    if len(data) > MAX_BYTES:
        raise ConfigError(f"{path} is larger than the limit of {MAX_BYTES // 2**20} MiB for a config.")
    is_utf16 = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    for encoding in ["utf-16"] if is_utf16 else ["utf-8-sig", "gb18030", "cp1252"]:
        with suppress(UnicodeDecodeError):
            text = data.decode(encoding)
            if not encoding.startswith("utf"):
                log.warning("%s is not UTF-8, so it was read as %s. Save it as UTF-8 to be sure.", path, encoding)
            return text
    raise ConfigError(f"{path} is not text in UTF-8, UTF-16 or GBK. Save it as UTF-8.")
