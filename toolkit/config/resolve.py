"""From a file and overrides to a checked config with every default filled in."""

import os
from collections.abc import Iterable, Mapping
from typing import Any

from toolkit.config.classes import class_count
from toolkit.config.data_keys import COPIED_TO_SPLITS, SHARED_WITH_SPLITS, SPLITS
from toolkit.config.imports import run_imports
from toolkit.config.node import Config, copied
from toolkit.config.overrides import apply_overrides
from toolkit.config.read import read_config
from toolkit.config.sampling import default_sampling
from toolkit.config.skeletons import state_what_the_model_takes
from toolkit.config.unsupported import refuse_other_jobs
from toolkit.config.validate import validate
from toolkit.config.write import config_text
from toolkit.errors import ConfigError
from toolkit.registry import place


def get_config(fname: str | os.PathLike[str], overrides: Iterable[str] | None = None, show: bool = False) -> Config:
    """Read and check a config. The result is a dict with attribute access, which you may edit.

    Args:
        fname: A YAML file, or the name of a bundled config.
        overrides: Changes, written as after `-o`.
        show: Whether to print the result.

    Example:
        >>> cfg = get_config("quickstart", overrides=["epochs=8"])
        >>> cfg.DATASET.batch_size = 32
    """
    cfg = read_config(fname)
    apply_overrides(cfg, overrides)
    if "MODEL" not in cfg:
        raise ConfigError(f"{os.fspath(fname)} has no MODEL section.")
    cfg = checked(cfg)
    if show:
        print(config_text(cfg))
    return cfg


def checked(given: Mapping[str, Any], overrides: Iterable[str] | None = None) -> Config:
    """A checked copy with every default filled in. `given` is left as it is."""
    cfg: Config = copied(given)
    apply_overrides(cfg, overrides)
    cfg.imports = run_imports(cfg.get("imports"), place(cfg, "imports", ""))
    refuse_other_jobs(cfg)
    if cfg.get("DATASET") is None:
        cfg.DATASET = Config()
    state_what_the_model_takes(cfg)
    validate(cfg, split_keys=("test_mode", *COPIED_TO_SPLITS))
    default_sampling(cfg)
    if "output_dir" not in cfg:
        cfg.set_default_output_dir()
    cfg.output_dir = os.path.expanduser(cfg.output_dir)
    for name in SPLITS:
        if split := cfg.DATASET.get(name):
            split.setdefault("test_mode", name != "train")
            cfg.DATASET[name] = sharing(split, shared_with_splits(cfg))
    return cfg


def shared_with_splits(cfg: Config) -> dict[str, Any]:
    shared = {key: cfg.DATASET.get(own) for key, own in SHARED_WITH_SPLITS.items()}
    return shared | {"seed": cfg.seed, "num_classes": class_count(cfg.MODEL)}


def sharing(split: Config, shared: Mapping[str, Any]) -> Config:
    """The split with the `shared` values. One that is written in the split itself stands."""
    twin = split.copy()
    twin.update({key: value for key, value in shared.items() if not split.source_of(key)})
    return twin
