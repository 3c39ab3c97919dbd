"""`sharded`: data parallelism in which each rank keeps the optimizer's state of only some parameters."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext

import paddle
from paddle.distributed import fleet
from paddle.optimizer import Optimizer

from toolkit.errors import ConfigError
from toolkit.runtime import ranks
from toolkit.solver.optimizers import stepped, trainable
from toolkit.training.batch_norm import Arrays
from toolkit.training.parallel.replicated import DataParallel
from toolkit.training.parallel.strategy import joined
from toolkit.training.parallel.workarounds.groups import start_fleet
from toolkit.training.parallel.workarounds.sharded_step import exchanging
from toolkit.training.precision import FullPrecision


class Sharded(DataParallel):
    def wrap(
        self, model: paddle.nn.Layer, optimizer: Optimizer, precision: FullPrecision
    ) -> tuple[paddle.nn.Layer, Optimizer]:
        self._parameters = trainable(model)
        if len(self._parameters) < ranks.world_size():
            raise ConfigError(
                f"PARALLEL.strategy: sharded gives each rank some of the trainable tensors, but there are "
                f"{ranks.world_size()} ranks and MODEL has {len(self._parameters)}. Use data_parallel."
            )
        strategy = fleet.DistributedStrategy()
        strategy.hybrid_configs = {"dp_degree": 1, "sharding_degree": ranks.world_size()}
        strategy.hybrid_configs["sharding_configs"].use_reduce_avg = False  # Gloo and older NCCL can only sum.
        start_fleet(strategy)
        self._hybrid = fleet.distributed_optimizer(optimizer)  # Narrows `optimizer`, and makes it clip over all ranks.
        self._mastered = {key for key, weight in stepped(optimizer, model).items() if weight.dtype != paddle.float32}
        precision.share_overflows()
        return fleet.distributed_model(model), optimizer

    def accumulating(self, wrapped: paddle.nn.Layer) -> AbstractContextManager[object]:
        return nullcontext()  # Gradients travel only when the optimizer steps.

    def stepping(self) -> AbstractContextManager[object]:
        unused = {key for key, parameter in self._parameters.items() if parameter.grad is None}
        if self._keys.find_unused_parameters:
            unused = set.intersection(*ranks.gather(unused))
        elif unused:
            raise ConfigError(
                f"{min(unused)} got no gradient. Freeze it, or set PARALLEL.find_unused_parameters: true."
            )
        return exchanging(self._hybrid, [value for key, value in self._parameters.items() if key not in unused])

    def whole_weights(self, held: Arrays) -> tuple[Arrays, list[Arrays]]:
        # Under AMP's O2 only its owner has a weight in fp32, and so its exact average.
        exact = {key: array for key, array in held.items() if key.partition("/")[2] in self._mastered}
        return super().whole_weights(held | joined(exact))

    def whole_optimizer(self, held: Callable[[], Arrays]) -> Arrays:
        return joined(held(), wanted=ranks.rank() == 0)
