"""A config as YAML that reads back the same."""

import os
from typing import Any

import yaml

from toolkit.config.data_keys import COPIED_TO_SPLITS, SPLITS
from toolkit.config.node import Config, plain
from toolkit.config.syntax import scalar
from toolkit.runtime.files import atomic_write


class _Dumper(yaml.SafeDumper):
    def represent_text(self, text: str) -> yaml.ScalarNode:
        return self.represent_scalar("tag:yaml.org,2002:str", text, None if scalar(text) == text else "'")


_Dumper.add_representer(str, _Dumper.represent_text)


def stated(cfg: Config) -> dict[str, Any]:
    """Plain values without the splits' copies of shared keys, so that a saved config states each value once."""
    values: dict[str, Any] = plain(cfg)
    for name in SPLITS:
        split = cfg.get("DATASET", {}).get(name) or Config()
        for key in COPIED_TO_SPLITS:
            if key in split and not split.source_of(key):
                del values["DATASET"][name][key]
    return values


def config_text(cfg: Config) -> str:
    values = stated(cfg)
    return yaml.dump(values, Dumper=_Dumper, sort_keys=False, allow_unicode=True, default_flow_style=None, width=120)


def write_config(cfg: Config, path: str | os.PathLike[str]) -> None:
    with atomic_write(path, "w") as file:
        file.write(config_text(cfg))
