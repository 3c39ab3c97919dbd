"""`--data`: a config whose splits and classes are those of a folder."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from toolkit.config.classes import with_class_count
from toolkit.config.data_keys import SPLITS
from toolkit.config.node import Config, copied
from toolkit.config.resolve import checked
from toolkit.errors import ConfigError, DataError
from toolkit.loader.pipeline.build import build_pipeline
from toolkit.loader.sources.build import listed_names
from toolkit.loader.sources.folder_splits import FolderSplits

_VIDEO_FORMATS = {"VideoDataset", "SFVideoDataset", "FrameDataset", "MotionDataset"}
_VIEW_KEYS = ("num_ensemble_views", "num_spatial_crops")


def with_data(
    cfg: Config,
    folder: str | os.PathLike[str],
    *,
    group: str | None = None,
    trained_on: Mapping[str, Any] | None = None,
    training: bool = True,
) -> Config:
    """Class ids and a held-out split are reused from `trained_on`, an earlier run's DATASET, or else from `cfg`."""
    root = Path(os.path.abspath(os.path.expanduser(folder)))
    if not root.is_dir():
        raise DataError(f"--data {folder}: there is no such folder.")
    earlier = {**cfg.DATASET, **(trained_on or {})}
    splits = FolderSplits(
        root,
        _takes_images(cfg),
        cfg.seed,
        training,
        known_classes=earlier.get("class_names") or (() if training else listed_names(earlier)),
        known_held_out=earlier.get("held_out") or (),
        trained=trained_on is not None,
        known_root=(earlier.get("train") or {}).get("root"),
    )
    names, sources, changed = splits.class_names(), splits.sources(), copied(cfg)
    for split in SPLITS:
        replaced = changed.DATASET.pop(split, None) or {}
        if split in sources:
            changed.DATASET[split] = sources[split] | {key: replaced[key] for key in _VIEW_KEYS if key in replaced}
    changed.DATASET.update(class_names=names, held_out=splits.held_out, label_list=None)
    (changed.get("DALI_LOADER") or {}).pop("file_path", None)
    changed.MODEL = cfg.MODEL and with_class_count(cfg.MODEL, len(names))  # An export's config has no network.
    return checked(changed)


def _takes_images(cfg: Config) -> bool:
    if any((cfg.DATASET.get(split) or {}).get("format") in _VIDEO_FORMATS for split in SPLITS):
        return False
    for split in reversed(SPLITS):
        if stages := (cfg.get("PIPELINE") or {}).get(split):
            return build_pipeline(stages, where=f"PIPELINE.{split}").frames == 1
    raise ConfigError("The config has no PIPELINE, so it cannot read --data.")
