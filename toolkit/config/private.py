"""What a model that is `private` stores of its config: nothing that names a file, a folder or a group."""

import os
from collections.abc import Mapping, Sequence
from pathlib import PureWindowsPath
from typing import Any

from toolkit.config.data_keys import VIDEO_FORMATS, VIEW_KEYS
from toolkit.config.node import Config, with_values

# The model's name is by default that of the data's folder or table.
_LOCAL = {"model_name", "output_dir", "DALI_LOADER", "CUSTOM", "INFERENCE", "DEBUG"}
_LOCAL_TO_DATA = {"train", "valid", "test", "held_out", "group", "label_list", "cache_dir"}


def without_names(config: Mapping[str, Any], held_out: Sequence[str]) -> Config:
    """`held_out` has the stand-ins for the held-out paths."""
    kept: Config = with_values({key: config[key] for key in config if key not in _LOCAL}, "pretrained", _if_public)
    kept.private, kept.DATASET = True, data_without_names(config.get("DATASET") or {}, held_out)
    kept.imports = [PureWindowsPath(name).name for name in config.get("imports") or []]
    (kept.get("METRIC") or {}).pop("out_file", None)
    (kept.get("LINEAR_FIT") or {}).pop("updates", None)
    return kept


def data_without_names(data: Mapping[str, Any], held_out: Sequence[str]) -> Config:
    kept = Config({key: value for key, value in data.items() if key not in _LOCAL_TO_DATA})
    if annotations := kept.get("annotations"):
        kept.annotations = {key: value for key, value in annotations.items() if key != "videos"}
    if held_out:
        kept.held_out = list(held_out)
    kept.update({split: how for split in ("valid", "test") if (how := _how_it_is_read(data.get(split) or {}))})
    return kept


def _how_it_is_read(split: Mapping[str, Any]) -> dict[str, Any] | None:
    """What predicting takes from a split of videos: its views, and the pattern of a folder's frames."""
    views = {key: split[key] for key in VIEW_KEYS if key in split}
    if split.get("format") == "FrameDataset":
        return {"format": "FrameDataset", "suffix": split.get("suffix")}
    is_video = views or split.get("format") in VIDEO_FORMATS or split.get("images") is False
    return {"format": "SFVideoDataset", **views} if is_video else None


def names_no_samples(split: Mapping[str, Any] | None) -> bool:
    """Whether the split is absent, or says only how it is read."""
    return not split or (split.get("format") in ("SFVideoDataset", "FrameDataset") and "file_path" not in split)


def _if_public(source: object) -> object:
    is_hub_name = isinstance(source, str) and source.count("/") == 1 and not os.path.exists(source)
    return source if is_hub_name and not str(source).endswith((".pdparams", ".safetensors")) else None
