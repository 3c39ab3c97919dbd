"""Datasets and loaders from their config sections."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from toolkit.config.node import Config
from toolkit.config.resolve import COPIED_TO_SPLITS
from toolkit.errors import ConfigError, DataError
from toolkit.loader.caching import cache_for
from toolkit.loader.dataset import Dataset, Samples
from toolkit.loader.loader import Loader
from toolkit.loader.mix import Mix
from toolkit.loader.order import Order
from toolkit.loader.pipeline.build import build_pipeline, evaluation_views
from toolkit.loader.sources.labels import Labelling, are_names, in_class_order, read_label_list
from toolkit.registry import DATASETS, PIPELINES

_GIVEN_TO_EVERY_SPLIT = ("test_mode", *COPIED_TO_SPLITS)


def build_dataset(
    cfg: tuple[Mapping[str, Any], Mapping[str, Any]],
    *,
    split: str | None = None,
    count_key: str = "MODEL.head.num_classes",
) -> Dataset:
    """From `(cfg.DATASET.test, cfg.PIPELINE.test)`, or the like. `split` and `count_key` only serve messages."""
    source, stages = cfg
    test_mode = bool(source.get("test_mode"))
    split = split or ("test" if test_mode else "train")
    pipeline = build_pipeline(stages, where=f"PIPELINE.{split}")
    samples = build_samples(source, f"DATASET.{split}")
    labels, class_names = _label(samples, source, f"DATASET.{split}", count_key)
    seed = source.get("seed") or 0
    dataset = Dataset(samples, labels, class_names, pipeline, seed, test_mode, evaluation_views(source))
    dataset.cache = cache_for(dataset, source)
    return dataset


def build_dataloader(
    dataset: Dataset,
    batch_size: int,
    num_workers: int = 0,
    shuffle: bool = False,
    drop_last: bool = False,
    *,
    mix: Mapping[str, Any] | Mix | None = None,
    rank: int = 0,
    world_size: int = 1,
    seed: int | None = None,
    epoch_size: int | None = None,
) -> Loader:
    """`batch_size` is that of one rank, `mix` is the MIX section, and `epoch_size` counts samples on all ranks."""
    if batch_size < 1 or num_workers < 0:
        raise ConfigError(f"batch_size ({batch_size}) must be at least 1, and num_workers ({num_workers}) at least 0.")
    seed = dataset.seed if seed is None else seed
    order = Order(len(dataset), batch_size, shuffle, drop_last, rank, world_size, seed, epoch_size)
    return Loader(dataset, order, num_workers, build_mix(mix))


def build_mix(mix: Mapping[str, Any] | Mix | None) -> Mix | None:
    if not isinstance(mix, Mapping):
        return mix
    built = PIPELINES.build(mix, "MIX") if mix else None
    if built is not None and not hasattr(built, "draw"):
        raise ConfigError(f"MIX.name: {mix['name']} does not mix batches. Use Mixup, Cutmix or VideoMix.")
    return built


def build_samples(source: Mapping[str, Any], where: str) -> Samples:
    """The registered dataset itself. It gets a key that every split has only if its constructor names it."""
    arguments = source.copy() if isinstance(source, Config) else Config(source)
    offered = {key: arguments.pop(key) for key in _GIVEN_TO_EVERY_SPLIT if key in arguments}
    samples = DATASETS.build(arguments, where, key="format", offered=offered)
    if not {"labels", "load"} <= set(dir(samples)):
        raise ConfigError(f"{where}: {source['format']} needs a `labels` attribute and a `load(index)` method.")
    return samples


def names_in(samples: Samples) -> list[str] | None:
    """The class names that a dataset states, or that it uses as labels."""
    if hasattr(samples, "class_names"):
        return None if samples.class_names is None else [str(name) for name in samples.class_names]
    labels = _labels(samples)
    return in_class_order([str(label) for label in labels]) if are_names(labels) else None


def _labels(samples: Samples) -> list[Any]:
    labels = samples.labels
    return labels.ravel().tolist() if isinstance(labels, np.ndarray) else list(labels)


def _label(
    samples: Samples, source: Mapping[str, Any], where: str, count_key: str
) -> tuple[np.ndarray, list[str] | None]:
    labels = _labels(samples)
    if not labels:
        raise DataError(f"{where}: {source['format']} has no samples.")
    origin = getattr(samples, "origin", lambda index: f"{where}, sample {index}")
    own, count = names_in(samples), source.get("num_classes")
    named = own is not None and isinstance(labels[0], str)
    names = source.get("class_names")
    if not names and source.get("label_list"):
        names = read_label_list(Path(source["label_list"]).expanduser())
    if not names and own and named and source.get("test_mode") and count and len(own) < count:
        raise DataError(
            f"{where} names {len(own)} of the {count} classes, so their ids are unknown. "
            "Set DATASET.label_list or DATASET.class_names."
        )
    names = list(names or own or ()) or None
    labelling = Labelling(count, names, getattr(samples, "label_offset", 0), where, count_key)
    return labelling.ids(labels, origin, named=named), names
