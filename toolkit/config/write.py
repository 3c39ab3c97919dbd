"""A config as YAML that reads back the same."""

import os
from collections.abc import Mapping
from typing import Any

import yaml

from toolkit.config.data_keys import SPLITS
from toolkit.config.node import plain
from toolkit.config.resolve import COPIED_TO_SPLITS
from toolkit.config.syntax import scalar
from toolkit.runtime.files import atomic_write


class _Dumper(yaml.SafeDumper):
    def represent_text(self, text: str) -> yaml.ScalarNode:
        return self.represent_scalar("tag:yaml.org,2002:str", text, None if scalar(text) == text else "'")


_Dumper.add_representer(str, _Dumper.represent_text)


def config_text(cfg: Mapping[str, Any]) -> str:
    values = plain(cfg)
    for name in SPLITS:
        split = cfg.get("DATASET", {}).get(name) or {}
        for key in COPIED_TO_SPLITS:
            if key in split and not (hasattr(split, "source_of") and split.source_of(key)):
                del values["DATASET"][name][key]
    return yaml.dump(values, Dumper=_Dumper, sort_keys=False, allow_unicode=True, default_flow_style=None, width=120)


def write_config(cfg: Mapping[str, Any], path: str | os.PathLike[str]) -> None:
    with atomic_write(path, "w") as file:
        file.write(config_text(cfg))
