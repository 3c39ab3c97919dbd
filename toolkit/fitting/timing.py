"""How fast this machine reads these samples and runs these networks."""

import time
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import replace

import numpy as np
import paddle

from toolkit.config.node import Config
from toolkit.fitting.linear_fit import training_set
from toolkit.fitting.recipes import Speeds
from toolkit.loader.batch import Batch
from toolkit.loader.build import build_dataloader
from toolkit.loader.dataset import Dataset
from toolkit.loader.splits import open_split
from toolkit.modeling.build import build_model

_PATIENCE = 2.0  # Seconds after which a measurement stops repeating.


def frozen_speeds(cfg: Config, typical: Sequence[int]) -> Speeds:
    model = build_model(cfg.MODEL, pretrained=False)
    model.eval()
    moments = cfg.MODEL.get("moments", 0)
    scenes = paddle.ones([4, 3, 224, 224])
    others = paddle.ones([32, 3, 112, 112]) if moments else paddle.ones([8, 3, 224, 224])
    with paddle.no_grad():
        dinov2 = _seconds(lambda: model.backbone(scenes).numpy()) / 4
        resnet = _seconds(lambda: model.second_backbone(others).numpy()) / 8
    reading, _ = _reading(training_set(cfg, mirrored=False), typical, cfg.DATASET.num_workers)
    return Speeds(dinov2, resnet, reading, moments)


def training_seconds(cfg: Config, typical: Sequence[int]) -> float:
    """What one sample of an epoch takes, read and learned."""
    model = build_model(cfg.MODEL, pretrained=False)
    optimizer = paddle.optimizer.AdamW(parameters=model.parameters())
    reading, sample = _reading(open_split(cfg, "train"), typical, cfg.DATASET.num_workers)
    size = cfg.DATASET.batch_size
    batch = replace(sample, pixels=sample.pixels.repeat(size, axis=0), labels=sample.labels.repeat(size))

    def step() -> object:
        loss = model(batch.to_model(), mode="train")["loss"]
        loss.backward()
        optimizer.step()
        optimizer.clear_grad()
        return loss.numpy()

    return reading + _seconds(step) / size


def _reading(dataset: Dataset, indices: Sequence[int], workers: int) -> tuple[float, Batch]:
    """Seconds a sample with all workers busy, and one sample."""
    started, batches = time.perf_counter(), []
    with closing(build_dataloader(dataset.take(np.array(indices)), 1, workers)) as loader:
        for batch in loader:
            batches.append(batch)
            if time.perf_counter() - started > 2 * _PATIENCE and len(batches) >= loader.workers:
                break
        return (time.perf_counter() - started) / len(batches), max(batches, key=len).padded()


def _seconds(work: Callable[[], object]) -> float:
    work()  # The first call allocates, and picks kernels.
    times: list[float] = []
    while len(times) < 3 and sum(times) < _PATIENCE:
        started = time.perf_counter()
        work()
        times.append(time.perf_counter() - started)
    return float(np.median(times))
