"""The batch source behind `--train_dali`.

The order of samples, their frames and their crops are planned as for any other run, and DALI decodes and resamples.
So ranks, multigrid, mixing and resuming need nothing of their own here.
"""

from collections.abc import Mapping
from functools import partial
from importlib.util import find_spec
from typing import Any

from toolkit.config.node import Config
from toolkit.errors import ConfigError
from toolkit.loader.build import build_mix
from toolkit.loader.dataset import Dataset
from toolkit.loader.loader import Loader, worker_count
from toolkit.loader.order import Order
from toolkit.loader.splits import open_section, training_source
from toolkit.target import Target


def build_dali_loader(cfg: Config, rank: int = 0, world_size: int = 1, dataset: Dataset | None = None) -> Loader:
    if find_spec("nvidia") is None or find_spec("nvidia.dali") is None:
        raise ConfigError("--train_dali needs NVIDIA DALI. Install it with: pip install nvidia-dali-cuda120")
    from toolkit.loader.dali_buffer import DaliBuffer
    from toolkit.loader.dali_graphs import Graphs

    dataset = dataset or dali_dataset(cfg)
    batch_size = (cfg.get("DALI_LOADER") or cfg.DATASET).batch_size
    order = Order(len(dataset), batch_size, True, True, rank, world_size, cfg.seed, cfg.get("epoch_size"))
    graphs = Graphs(_gpu(), threads=max(worker_count(cfg.DATASET.num_workers), 1))
    return Loader(dataset, order, cfg.DATASET.num_workers, build_mix(cfg.get("MIX")), partial(DaliBuffer, graphs))


def dali_dataset(cfg: Config, target: Target | None = None) -> Dataset:
    """DALI_LOADER describes the training data where it can; DATASET.train and PIPELINE.train do otherwise."""
    source = training_source(cfg, dali=True)
    stages = _stages(cfg.DALI_LOADER) if cfg.get("DALI_LOADER") else (cfg.get("PIPELINE") or {}).get("train")
    if not source or not stages:
        raise ConfigError("--train_dali needs DALI_LOADER with a file_path, or DATASET.train and PIPELINE.train.")
    # DALI decodes the files themselves, so a frame cache would go unused.
    dataset = open_section(cfg, Config(source, cache=False), stages, "train", target)
    if ops := dataset.pipeline.pixel_ops:
        raise ConfigError(
            f"PIPELINE.train: DALI scales, crops and flips, but cannot run {', '.join(ops)}. "
            "Remove that, or train without --train_dali."
        )
    return dataset


def _stages(section: Mapping[str, Any]) -> Config:
    return Config(
        decode={"name": "VideoDecoder"},
        sample={"name": "Sampler", "num_seg": section["num_seg"], "seg_len": section["seglen"]},
        transform=[
            {"Scale": {"short_size": section["short_size"], "fixed_ratio": False}},
            {"RandomCrop": {"target_size": section["target_size"]}},
            {"RandomFlip": {}},
            {"Image2Array": {}},
            {"Normalization": {"mean": section["mean"], "std": section["std"]}},
        ],
    )


def _gpu() -> int | None:
    import paddle

    kind, _, number = paddle.device.get_device().partition(":")
    return int(number) if kind == "gpu" else None
