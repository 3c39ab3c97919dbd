"""What tasks ask of the data: class folders in place of the splits, class names, and an opened split."""

import logging
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from toolkit.config.classes import class_count, class_count_key, set_class_count
from toolkit.config.data_keys import SPLITS
from toolkit.config.node import Config
from toolkit.config.resolve import resolve
from toolkit.errors import ConfigError, DataError
from toolkit.loader.batch import Failure
from toolkit.loader.build import build_dataset, build_samples, names_in
from toolkit.loader.dali import listed_source
from toolkit.loader.dataset import Dataset
from toolkit.loader.pipeline.build import build_pipeline
from toolkit.loader.sources.folder_splits import FolderSplits
from toolkit.loader.sources.labels import read_label_list
from toolkit.loader.sources.listed import ListedFiles
from toolkit.runtime.log import printable

logger = logging.getLogger(__name__)

_VIDEO_FORMATS = {"VideoDataset", "SFVideoDataset", "FrameDataset", "MotionDataset"}
_VIEW_KEYS = ("num_ensemble_views", "num_spatial_crops")
_MOST_FAILURES_SHOWN = 10


def use_class_folders(
    cfg: Config, folder: str | os.PathLike[str], *, stored: Mapping[str, Any] | None = None, training: bool = True
) -> None:
    """Replace the splits with class folders, and set the class count.

    Class ids and a held-out split are reused from `stored`, the config of an earlier run, or else from `cfg`.
    """
    root = Path(os.path.abspath(os.path.expanduser(folder)))
    if not root.is_dir():
        raise DataError(f"--data {folder}: there is no such folder.")
    earlier = {**cfg.DATASET, **((stored or {}).get("DATASET") or {})}
    known = earlier.get("class_names") or (() if training else _listed_names(earlier))
    splits = FolderSplits(
        root,
        _takes_images(cfg),
        cfg.seed,
        training,
        known_classes=known,
        known_held_out=earlier.get("held_out") or (),
        trained=stored is not None,
        known_root=(earlier.get("train") or {}).get("root"),
    )
    names, sources = splits.class_names(), splits.sources()
    for split in SPLITS:
        replaced = cfg.DATASET.pop(split, None) or {}
        if split in sources:
            cfg.DATASET[split] = sources[split] | {key: replaced[key] for key in _VIEW_KEYS if key in replaced}
    cfg.DATASET.update(class_names=names, held_out=splits.held_out, label_list=None)
    if cfg.get("DALI_LOADER"):
        cfg.DALI_LOADER.pop("file_path", None)
    set_class_count(cfg.MODEL, len(names))
    resolve(cfg)


def settle_classes(cfg: Config) -> None:
    """Fill in DATASET.class_names from the label list, or from the training set if that names its classes."""
    data = cfg.DATASET
    if data.get("class_names"):
        names, source = data.class_names, "DATASET.class_names"
    elif data.get("label_list"):
        names, source = _listed_names(data), data.label_list
    else:
        names, source = _training_names(cfg) or [], "The training set"
    if not names:
        return
    if (count := class_count(cfg.MODEL)) not in (None, len(names)):
        key = class_count_key(cfg.MODEL)
        raise ConfigError(f"{source} names {len(names)} classes, but {key} is {count}. Set {key}: {len(names)}.")
    data.class_names = names
    resolve(cfg)


def open_split(cfg: Config, split: str) -> Dataset:
    source, stages = cfg.DATASET.get(split), _stages(cfg, split)
    if not source or stages is None:
        raise ConfigError(_missing(cfg, split, "PIPELINE" if source else "DATASET"))
    dataset = build_dataset((source, stages), split=split, count_key=class_count_key(cfg.MODEL))
    if isinstance(dataset.samples, ListedFiles):
        dataset.samples.require_files()
        _warn_if_counted_from_one(cfg, split, dataset)
    return dataset


def check_unreadable(cfg: Config, failures: Sequence[Failure], total: int, split: str) -> None:
    """Stop if more than DATASET.max_unreadable of a split's `total` samples could not be read."""
    distinct = list({failure.index: failure for failure in failures}.values())
    limit = cfg.DATASET.max_unreadable
    if not distinct or len(distinct) / max(total, 1) <= limit:
        return
    shown = [f"  {printable(failure.path)}: {printable(failure.reason)}" for failure in distinct[:_MOST_FAILURES_SHOWN]]
    raise DataError(
        f"{len(distinct)} of the {total} {split} samples cannot be read, which is over {limit:.0%}:\n"
        + "\n".join(shown)
        + "\nRun --check to list them all. Repair or remove them, or raise DATASET.max_unreadable."
    )


def _stages(cfg: Config, split: str) -> Config | None:
    """Validation and test lend each other a pipeline, since --data may bring a split that the config lacks."""
    pipelines = cfg.get("PIPELINE") or {}
    choices = [split] if split == "train" else [split, "valid", "test"]
    return next((pipelines[choice] for choice in choices if pipelines.get(choice)), None)


def _missing(cfg: Config, split: str, section: str) -> str:
    remedy = "Add it." if section == "PIPELINE" else f"Add it, or give --data a folder that has a {split} split."
    if split == "train" and cfg.get("DALI_LOADER"):
        remedy = "It has DALI_LOADER, so train it with --train_dali."
    elif split == "valid" and section == "DATASET":
        remedy = "Add it, or train without --validate."
    return f"The config has no {section}.{split}. {remedy}"


def _listed_names(data: Mapping[str, Any]) -> list[str]:
    return read_label_list(Path(data["label_list"]).expanduser()) if data.get("label_list") else []


def _training_names(cfg: Config) -> list[str] | None:
    source = cfg.DATASET.get("train") or listed_source(cfg)
    if not source:
        return None
    try:
        return names_in(build_samples(source, "DATASET.train"))
    except DataError:
        # A test needs no training set, and training meets the same error when it opens the split.
        return None


def _warn_if_counted_from_one(cfg: Config, split: str, dataset: Dataset) -> None:
    """Labels that count from 1 stay in range when the model has classes to spare, or the split lacks the last."""
    others_are_offset = any((cfg.DATASET.get(other) or {}).get("label_offset") for other in SPLITS)
    suspect = dataset.labels.min() == 1 and (split == "train" or others_are_offset)
    if suspect and "label_offset" not in cfg.DATASET[split] and not names_in(dataset.samples):
        logger.warning(
            "%s: no sample has label 0. If the labels count from 1, set DATASET.%s.label_offset: 1.",
            cfg.DATASET[split].file_path,
            split,
        )


def _takes_images(cfg: Config) -> bool:
    if any((cfg.DATASET.get(split) or {}).get("format") in _VIDEO_FORMATS for split in SPLITS):
        return False
    for split in reversed(SPLITS):
        if stages := (cfg.get("PIPELINE") or {}).get(split):
            return build_pipeline(stages, where=f"PIPELINE.{split}").frames == 1
    raise ConfigError("The config has no PIPELINE, so it cannot read --data.")
