"""The config to run a model under, when the user gives none. Stored `imports:` run only on trust."""

import filecmp
import os
import re
import zlib
from collections.abc import Iterable
from pathlib import Path

from toolkit.config.data_keys import SPLITS
from toolkit.config.imports import run_imports
from toolkit.config.node import Config, copied
from toolkit.config.overrides import apply_overrides
from toolkit.config.resolve import checked, get_config
from toolkit.errors import ConfigError, WeightsError
from toolkit.inference.preprocessing import Preprocessing
from toolkit.inference.text_classes import require_a_choice, states_texts
from toolkit.modeling.hub.model import is_hub_model, open_hub_model
from toolkit.modeling.weights.locate import locate
from toolkit.runs.as_trained import as_trained
from toolkit.runs.components import carried_in, near
from toolkit.runs.description import Description, Location
from toolkit.runs.exports import describe, is_export, open_export, run_of
from toolkit.runtime.files import cache_home

_ALWAYS_OPEN = {"imports", "seed", "log_level", "output_dir", "METRIC", "ALARMS", "private"}


def model_config(
    weights: Location,
    config: Location | Config | None = None,
    overrides: Iterable[str] | None = None,
    trust_imports: bool = False,
    reads_data: bool = False,
) -> Config:
    """`config` if there is one, and else what the weights or the export carry. `reads_data` adds their splits."""
    if config is not None:
        given = checked(config, overrides) if isinstance(config, dict) else get_config(config, overrides)
        return as_trained(given, weights)
    overrides = [overrides] if isinstance(overrides, str) else list(overrides or ())
    if is_hub_model(weights):
        return _hub_config(weights, overrides)
    if states_texts(overrides):
        raise _reads_no_text(weights)
    if is_export(weights):
        return _export_config(Path(weights), overrides, trust_imports, reads_data)
    description = Description.of_weights(weights)
    if not description.config:
        raise WeightsError(f"{weights} carries no config. Give one with -c.")
    cfg = description.config
    untrusted, file = None if trust_imports else cfg.pop("imports", None), locate(weights)
    if cfg.get("imports"):
        cfg.imports = near(file.parent, cfg.imports)
    cfg = _overridden(cfg, overrides, file, reads_data)
    if untrusted and "imports" not in cfg:
        raise ConfigError(f"{_asks(weights, untrusted)}; or give your own config with -c.")
    return checked(cfg)


def _hub_config(weights: Location, overrides: list[str]) -> Config:
    model = open_hub_model(weights)
    if states_texts(overrides) and not model.reads_text:
        raise _reads_no_text(weights)
    if model.reads_text and not states_texts(overrides):
        raise ConfigError(f'{weights} has no classes of its own. Give them as text: --classes "a dog,a cat".')
    if not (model.classifies or model.reads_text):
        raise WeightsError(f"{weights} has no classifier. Fine-tune it on your classes: --data DIR -w {weights}")
    cfg = checked(_overridden(model.config, overrides, locate(weights), reads_data=False))
    require_a_choice(cfg)
    return cfg


def _reads_no_text(weights: Location) -> ConfigError:
    return ConfigError(
        f"{weights} cannot take classes as text. Leave out --classes, or name an X-CLIP or SigLIP model."
    )


def _export_config(path: Path, overrides: Iterable[str] | None, trusted: bool, reads_data: bool) -> Config:
    """The graph holds a user's layers, so the stored imports matter only for an op or a dataset of theirs."""
    folder, graph = open_export(path)
    cfg = (describe(path) if reads_data else graph.description(with_data=False)).config
    cfg.pop("imports", None)
    stored_imports, known = graph.config.get("imports"), cfg.keys() | _ALWAYS_OPEN
    cfg = _overridden(cfg, overrides, run_of(folder) / Path(os.path.abspath(folder)).name, reads_data)
    if unknown := sorted(cfg.keys() - known):
        raise ConfigError(f"{path} is an export, which has no {unknown[0]} to override. Change it and export again.")

    def importing(names: object, where: str) -> Config:
        run_imports(names, where)
        Preprocessing(cfg)
        return checked(Config(cfg, MODEL={})) if reads_data else cfg

    try:
        if graph.own_ops and "imports" not in cfg:
            raise ConfigError("PIPELINE.test has an op that is not Reelkit's own.")
        return importing(cfg.get("imports"), "imports")
    except ConfigError as error:
        if not stored_imports or "imports" in cfg:
            raise
        if not trusted:
            remedy = "or name your own copy with -o imports=[FILE]."
            raise ConfigError(f"{error}\n{_asks(path, stored_imports)}; {remedy}") from error
    return importing(carried_in(folder, stored_imports, graph.components), f"{path}, imports")


def _overridden(stored: Config, overrides: Iterable[str] | None, model: Path, reads_data: bool) -> Config:
    """The stored config with the user's changes, and with no place to write that the user has not chosen."""
    cfg: Config = copied(stored)
    apply_overrides(cfg, overrides)
    if "output_dir" not in cfg and (model.parent / "config.yaml").is_file():
        cfg.output_dir = str(model.parent)
    elif "output_dir" not in cfg and not cfg.source_of("model_name"):
        cfg.output_dir = str(_results_folder(model, str(cfg.get("model_name") or "")))
    for name in SPLITS if reads_data else ():
        was, split = ((config.get("DATASET") or {}).get(name) for config in (stored, cfg))
        if was and isinstance(split, Config) and split.get("format") == "MotionDataset":
            cfg.DATASET[name] = split if split.source_of("root") else _without_writing_at_root(split, split == was)
    return cfg


def _results_folder(model: Path, stored_name: str) -> Path:
    """A stored name counts only if it is a plain name, and is not that of a run which trained other weights."""
    folder = Path("output", stored_name)
    if re.fullmatch(r"[^/\\\x00]{1,200}", stored_name) and stored_name.strip(". "):
        is_run = os.path.isfile(folder / "config.yaml")
        if not is_run or any(filecmp.cmp(model, own, shallow=False) for own in folder.glob("*.pdparams")):
            return folder
    return Path("output", re.sub(r"_(best|epoch_\d+)$", "", model.stem).strip(". ") or "model")


def _without_writing_at_root(split: Config, as_stored: bool) -> Config:
    """MotionDataset writes its clips. Those at a stored root are only read, and any others are made in the cache."""
    folder = Path(os.path.expanduser(f"{split.get('root')}/{split.get('subset')}"))
    if as_stored and folder.is_dir():
        return Config(format="FolderDataset", root=str(folder), images=False)
    return Config(split, root=str(cache_home() / "motion" / f"{zlib.crc32(ascii(split).encode()):08x}"))


def _asks(source: Location, imports: object) -> str:
    return f"{source} asks to run Python code (imports: {imports}). If you trust it, pass --trust_imports"
