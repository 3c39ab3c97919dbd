"""Datasets and loaders from their config sections."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from toolkit.errors import ConfigError
from toolkit.loader.caching import cache_for
from toolkit.loader.dataset import UNLABELLED, Dataset
from toolkit.loader.loader import Loader
from toolkit.loader.mix import Mix
from toolkit.loader.order import Order
from toolkit.loader.pipeline.build import build_pipeline, evaluation_views
from toolkit.loader.pipeline.inputs import Arrays
from toolkit.loader.sources.build import read_samples
from toolkit.loader.sources.skeleton_files import SkeletonDataset
from toolkit.registry import PIPELINES


def build_dataset(
    cfg: tuple[Mapping[str, Any], Mapping[str, Any]],
    *,
    split: str | None = None,
    count_key: str = "MODEL.head.num_classes",
) -> Dataset:
    """Open one split. An item is the model's normalised inputs, then the label.

    Args:
        cfg: The split's section of DATASET, and its section of PIPELINE.
        split: The split's name, for messages.
        count_key: The key that holds the class count, for messages.

    Example:
        >>> clip, label = build_dataset((cfg.DATASET.test, cfg.PIPELINE.test))[0]
    """
    source, stages = cfg
    test_mode = bool(source.get("test_mode"))
    split = split or ("test" if test_mode else "train")
    pipeline = build_pipeline(stages, where=f"PIPELINE.{split}")
    samples = read_samples(source, f"DATASET.{split}", count_key)
    if isinstance(samples.reader, SkeletonDataset) and not samples.reader.label_file:
        if split != "test":
            raise ConfigError(f"DATASET.{split}.label_path is missing. Only a test set may come without labels.")
        samples = replace(samples, labels=np.full(len(samples), UNLABELLED))
    dataset = Dataset(samples, pipeline, source.get("seed") or 0, test_mode, evaluation_views(source))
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
    """Make a loader of batches, which have `pixels`, `labels`, `indices`, `failures` and `to_model()`.

    Args:
        dataset: What `build_dataset` returned.
        batch_size: The samples of a batch on one rank.
        num_workers: The threads that read ahead.
        shuffle: Whether each pass has a new order, and new augmentations.
        drop_last: Whether to leave out a last, short batch.
        mix: A MIX section.
        rank, world_size: Which share of each batch this process takes.
        seed: The source of the order. The default is the dataset's.
        epoch_size: The most samples of one pass, over all ranks.

    Example:
        >>> for batch in build_dataloader(dataset, batch_size=8, num_workers=2, shuffle=True):
        ...     loss = model(batch.to_model(), mode="train")["loss"]
    """
    if batch_size < 1 or num_workers < 0:
        raise ConfigError(f"batch_size ({batch_size}) must be at least 1, and num_workers ({num_workers}) at least 0.")
    if mix and isinstance(dataset.pipeline.inputs, Arrays):
        raise ConfigError("MIX cannot blend features or descriptors. Remove it with -o MIX=null.")
    seed = dataset.seed if seed is None else seed
    order = Order(len(dataset), batch_size, shuffle, drop_last, rank, world_size, seed, epoch_size)
    return Loader(dataset, order, num_workers, build_mix(mix))


def build_mix(mix: Mapping[str, Any] | Mix | None) -> Mix | None:
    if not isinstance(mix, Mapping):
        return mix
    built = PIPELINES.build(mix, "MIX") if mix else None
    if built is not None and not isinstance(built, Mix):
        raise ConfigError(f"MIX.name: {mix['name']} does not mix batches. Use Mixup, Cutmix or VideoMix.")
    return built
