"""Strategies under which every rank holds the whole model and the whole optimizer."""

from contextlib import AbstractContextManager

import numpy as np
import paddle
import paddle.distributed as dist
from paddle.distributed import fleet
from paddle.distributed.auto_parallel.api import dtensor_from_local
from paddle.optimizer import Optimizer

from toolkit.config.training_keys import ParallelKeys
from toolkit.loader.batch import PADDING, Batch
from toolkit.runtime import ranks
from toolkit.runtime.transfer import to_device
from toolkit.training import batch_norm
from toolkit.training.parallel.strategy import OneRank
from toolkit.training.parallel.workarounds.groups import start_fleet
from toolkit.training.precision import FullPrecision


class DataParallel(OneRank):
    def __init__(self, keys: ParallelKeys) -> None:
        self._keys = keys

    def prepare(self, model: paddle.nn.Layer) -> None:
        if self._keys.sync_batch_norm:
            batch_norm.synchronise(model)

    def wrap(
        self, model: paddle.nn.Layer, optimizer: Optimizer, precision: FullPrecision
    ) -> tuple[paddle.nn.Layer, Optimizer]:
        return paddle.DataParallel(model, find_unused_parameters=self._keys.find_unused_parameters), optimizer

    def accumulating(self, wrapped: paddle.nn.Layer) -> AbstractContextManager[object]:
        return wrapped.no_sync()


class Fleet(DataParallel):
    def wrap(
        self, model: paddle.nn.Layer, optimizer: Optimizer, precision: FullPrecision
    ) -> tuple[paddle.nn.Layer, Optimizer]:
        strategy = fleet.DistributedStrategy()
        strategy.find_unused_parameters = self._keys.find_unused_parameters
        start_fleet(strategy)
        return fleet.distributed_model(model), fleet.distributed_optimizer(optimizer)


class SemiAutomatic(OneRank):
    """Weights are replicated over a mesh and batches are sharded along it. Paddle derives the communication."""

    def __init__(self) -> None:
        self._mesh = dist.ProcessMesh(list(range(ranks.world_size())), dim_names=["data"])

    def prepare(self, model: paddle.nn.Layer) -> None:
        dist.shard_layer(model, self._mesh)

    def inputs(self, batch: Batch, batch_size: int) -> list[paddle.Tensor]:
        rows = batch_size * batch.pixels.shape[1]
        tensors = [_filled(tensor, rows) for tensor in batch.padded().to_model()]
        return [dtensor_from_local(tensor, self._mesh, [dist.Shard(0)]) for tensor in tensors]

    def loss_weight(self, batch: Batch, step_samples: int) -> float:
        return step_samples  # The loss is already a mean over all ranks.

    def random_stream(self) -> int:
        return 0  # Paddle takes a tensor that is made during the step to be the same on every rank.


def _filled(tensor: paddle.Tensor, rows: int) -> paddle.Tensor:
    """Shards must be of one size. A short one repeats its clips, labelled as padding."""
    missing = rows - len(tensor)
    if missing == 0:
        return tensor
    repeats = tensor.index_select(to_device(np.arange(missing) % len(tensor)))
    return paddle.concat([tensor, repeats if tensor.is_floating_point() else paddle.full_like(repeats, PADDING)])
