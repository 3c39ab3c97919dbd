"""From a file and overrides to a checked config with every default filled in."""

import os
from collections.abc import Iterable

from toolkit.config.classes import class_count
from toolkit.config.data_keys import SHARED_WITH_SPLITS, SPLITS
from toolkit.config.imports import run_import
from toolkit.config.node import Config
from toolkit.config.overrides import apply_overrides
from toolkit.config.read import read_config
from toolkit.config.unsupported import refuse_other_jobs
from toolkit.config.validate import validate
from toolkit.errors import ConfigError
from toolkit.registry import place

COPIED_TO_SPLITS = ("seed", "num_classes", *SHARED_WITH_SPLITS)


def get_config(fname: str | os.PathLike[str], overrides: Iterable[str] | None = None, show: bool = False) -> Config:
    """Read a config file, or a bundled config by name. `show` prints the result."""
    cfg = read_config(fname)
    apply_overrides(cfg, overrides)
    if "MODEL" not in cfg:
        raise ConfigError(f"{os.fspath(fname)} has no MODEL section.")
    resolve(cfg)
    if show:
        from toolkit.config.write import config_text

        print(config_text(cfg))
    return cfg


def resolve(cfg: Config) -> Config:
    """Check `cfg` and complete it in place. It may be called again after any change."""
    _run_imports(cfg)
    refuse_other_jobs(cfg)
    if cfg.get("DATASET") is None:
        cfg.DATASET = Config()
    validate(cfg, split_keys=("test_mode", *COPIED_TO_SPLITS))
    _settle_output_dir(cfg)
    _share_with_splits(cfg)
    return cfg


def drop_copies(cfg: dict) -> None:
    """Remove what `resolve` copied into the splits, so that a saved config states each value once."""
    for split in SPLITS:
        for key in COPIED_TO_SPLITS:
            if isinstance(cfg.get("DATASET"), dict) and isinstance(cfg["DATASET"].get(split), dict):
                cfg["DATASET"][split].pop(key, None)


def _run_imports(cfg: Config) -> None:
    names = cfg.get("imports") or []
    where = place(cfg, "imports", "")
    cfg.imports = [run_import(str(name), where) for name in (names if isinstance(names, list) else [names])]


def _settle_output_dir(cfg: Config) -> None:
    """The default is marked as such, so that it follows a `model_name` that is changed later."""
    if "output_dir" not in cfg or cfg.source_of("output_dir") == f"the default {cfg.output_dir}":
        default = os.path.join("output", cfg.model_name)
        cfg.set_from(f"the default {default}", "output_dir", default)
    cfg.output_dir = os.path.expanduser(cfg.output_dir)


def _share_with_splits(cfg: Config) -> None:
    shared = {key: cfg.DATASET.get(key) for key in SHARED_WITH_SPLITS}
    shared |= {"seed": cfg.seed, "num_classes": class_count(cfg.MODEL)}
    for name in SPLITS:
        if split := cfg.DATASET.get(name):
            split.setdefault("test_mode", name != "train")
            for key, value in shared.items():
                # A value written in the split itself stands.
                if not split.source_of(key):
                    split[key] = value
