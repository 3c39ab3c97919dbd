"""What tasks ask of a config's data: its target, and an opened split."""

import logging
import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from toolkit.config.classes import class_count, class_count_key
from toolkit.config.data_keys import SPLITS
from toolkit.config.node import Config
from toolkit.config.private import names_no_samples
from toolkit.config.resolve import shared_with_splits, sharing
from toolkit.errors import ConfigError, DataError
from toolkit.loader.batch import Failure
from toolkit.loader.build import build_dataset
from toolkit.loader.dataset import Dataset
from toolkit.loader.sources.build import build_reader, listed_names, with_background
from toolkit.loader.sources.groups import groups_of
from toolkit.loader.sources.left_out import reasons, say_once, some
from toolkit.loader.sources.listed import ListedFiles
from toolkit.loader.sources.recordings import recording_of
from toolkit.runtime.log import printable
from toolkit.target import Target

logger = logging.getLogger(__name__)

_MOST_FAILURES_SHOWN = 10


def read_target(cfg: Config, from_data: bool = True) -> Target:
    """The classes of DATASET.class_names, of the label list or, with `from_data`, of the training set."""
    names, source = stated_names(cfg)
    if not names and from_data:
        names, source = _training_names(cfg), "The training set"
    count, several = class_count(cfg.MODEL), bool(cfg.DATASET.get("multi_label"))
    if names and count == len(names) + 1 and (train := training_source(cfg, dali=False)):
        with suppress(DataError):
            names = with_background(build_reader(train, "DATASET.train"), names, count, several)
    if names and count not in (None, len(names)):
        key = class_count_key(cfg.MODEL)
        raise ConfigError(f"{source} names {len(names)} classes, but {key} is {count}. Set {key}: {len(names)}.")
    return Target.of(names, count, multi_label=several)


def stated_names(cfg: Config) -> tuple[list[str], str]:
    """The class names that the config gives, and where it does."""
    if names := cfg.DATASET.get("class_names"):
        return list(names), "DATASET.class_names"
    return listed_names(cfg.DATASET), cfg.DATASET.get("label_list", "")


def open_split(cfg: Config, split: str, target: Target | None = None, held_out: list[str] | None = None) -> Dataset:
    """`target` and `held_out` are what the run has found out, and stand in for the config's."""
    source, stages = cfg.DATASET.get(split), stages_of(cfg, split)
    if cfg.get("private") and split == "test" and names_no_samples(source):
        raise ConfigError("A private model does not record where its data is. Give the samples with --data.")
    if not source or stages is None:
        raise ConfigError(_missing(cfg, split, "PIPELINE" if source else "DATASET"))
    dataset = open_section(cfg, sharing(source, {"held_out": held_out} if held_out else {}), stages, split, target)
    _warn_if_counted_from_one(cfg, split, dataset)
    counts = count_samples(dataset)
    say_once(f"{split}: {counts['found']} samples found, {counts['used']} used{_in_groups(dataset)}.", logging.INFO)
    for reason in reasons(dataset.samples.left_out):
        say_once(f"{split}: {reason}.")
    # --test makes data without splits both its training and its test set, and has its own caution for trained samples.
    is_whole = split == "test" and dict(source, test_mode=None) == dict(cfg.DATASET.get("train") or {}, test_mode=None)
    if split != "train" and not is_whole and (shared := _groups_in_training(cfg, dataset)):
        say_once(
            f"{len(shared)} of the groups or recordings in {split} are in training too: {some(shared)}. "
            "The score will be too good for new ones. Keep each on one side."
        )
    return dataset


def count_samples(*datasets: Dataset | None, unreadable: int = 0) -> dict[str, int]:
    """How many files or rows were `found` for these splits, and how many are `used`."""
    splits = [dataset.samples for dataset in datasets if dataset is not None]
    kept = sum(map(len, splits))
    return {"found": kept + sum(len(samples.left_out) for samples in splits), "used": kept - unreadable}


def open_section(cfg: Config, source: Config, stages: Mapping[str, Any], split: str, target: Target | None) -> Dataset:
    if target and target.names:
        source = sharing(source, {"class_names": target.names, "num_classes": target.count})
    if target and target.multi_label:
        source = sharing(source, {"several_labels": True})
    dataset = build_dataset((source, stages), split=split, count_key=class_count_key(cfg.MODEL))
    dataset.samples.reader.require_files()
    return dataset


def training_source(cfg: Config, dali: bool) -> Config | None:
    """The list that DALI_LOADER names stands in for DATASET.train, and under `dali` comes before it."""
    section, own = cfg.get("DALI_LOADER") or {}, cfg.DATASET.get("train")
    if not section.get("file_path") or (own and not dali):
        return own
    listed = {key: section.get(key) for key in ("file_path", "data_prefix", "label_offset")}
    return Config(listed | shared_with_splits(cfg), format="VideoDataset")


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


def stages_of(cfg: Config, split: str) -> Config | None:
    """Validation and test lend each other a pipeline, since --data may bring a split that the config lacks."""
    pipelines = cfg.get("PIPELINE") or {}
    choices = [split] if split == "train" else [split, "valid", "test"]
    return next((pipelines[choice] for choice in choices if pipelines.get(choice)), None)


def _in_groups(dataset: Dataset) -> str:
    groups = dataset.samples.groups
    return "" if groups is None else f", from {len(set(groups.tolist()))} group(s)"


def _groups_in_training(cfg: Config, dataset: Dataset) -> list[str]:
    groups, source = dataset.samples.groups, cfg.DATASET.get("train")
    if groups is None or not source or dataset.samples.reader.part != "all":
        return []
    try:
        reader = build_reader(source, "DATASET.train")
        trained = set(groups_of(reader, source.get("group_pattern")) or ())
        trained |= {recording_of(reader, row) for row in range(len(reader.ranges or ()))}
    except DataError:
        return []  # A test needs no training set.
    recordings = (os.path.normpath(timeline.path) for timeline in dataset.samples.timelines() or ())
    return sorted(trained.intersection([*groups.tolist(), *recordings]))


def _missing(cfg: Config, split: str, section: str) -> str:
    remedy = "Add it." if section == "PIPELINE" else f"Add it, or give --data a folder that has a {split} split."
    if split == "train" and cfg.get("DALI_LOADER"):
        remedy = "It has DALI_LOADER, so train it with --train_dali."
    elif split == "valid" and section == "DATASET":
        remedy = "Add it, or train without --validate."
    return f"The config has no {section}.{split}. {remedy}"


def _training_names(cfg: Config) -> list[str]:
    try:
        source = training_source(cfg, dali=False)
        return (source and build_reader(source, "DATASET.train").class_names) or []
    except DataError:
        return []  # A test needs no training set, and training meets the same error when it opens the split.


def _warn_if_counted_from_one(cfg: Config, split: str, dataset: Dataset) -> None:
    """Labels that count from 1 stay in range when the model has classes to spare, or the split lacks the last."""
    others_are_offset = any((cfg.DATASET.get(other) or {}).get("label_offset") for other in SPLITS)
    samples = dataset.samples
    lowest = samples.labels.any(axis=0).argmax() if samples.multi_label else samples.labels.min()
    suspect = lowest == 1 and (split == "train" or others_are_offset)
    numbered = isinstance(reader := samples.reader, ListedFiles) and not reader.class_names
    if suspect and numbered and "label_offset" not in cfg.DATASET[split]:
        logger.warning(
            "%s: no sample has label 0. If the labels count from 1, set DATASET.%s.label_offset: 1.",
            cfg.DATASET[split].file_path,
            split,
        )
