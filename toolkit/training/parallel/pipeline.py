"""`pipeline`: each rank holds one stage of the model, and all ranks' batches flow through the stages.

A rank's batch is one of Paddle's micro-batches. It keeps the mixing, the dropout and the BatchNorm statistics that it
would have under data parallelism, so the two give the same weights.
"""

import pickle
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import repeat

import numpy as np
import paddle
from paddle import Tensor
from paddle.distributed import fleet
from paddle.distributed.fleet.meta_parallel import PipelineLayer
from paddle.distributed.fleet.meta_parallel.pp_utils.p2p_communication import P2pHelper
from paddle.optimizer import Optimizer

from toolkit.loader.batch import Batch
from toolkit.modeling.pieces import Features
from toolkit.runtime import ranks
from toolkit.solver.optimizers import narrow
from toolkit.training import batch_norm
from toolkit.training.batch_norm import Arrays
from toolkit.training.epochs import Step
from toolkit.training.parallel.stages import OF_RANK, Stage
from toolkit.training.parallel.strategy import OneRank, joined
from toolkit.training.parallel.workarounds import cpu_pipeline
from toolkit.training.parallel.workarounds.groups import start_fleet
from toolkit.training.precision import FullPrecision

Message = tuple[Tensor, ...]


class Pipeline(OneRank):
    def wrap(
        self, model: paddle.nn.Layer, optimizer: Optimizer, precision: FullPrecision
    ) -> tuple[paddle.nn.Layer, Optimizer]:
        self._order = list(model.state_dict())
        stage = Stage(model, ranks.rank(), ranks.world_size())
        stage.keep_own_weights()
        narrow(optimizer, model)
        self._held, self._parameters = list(model.state_dict()), model.parameters()
        self.passes = _Schedule(stage, precision)
        precision.share_overflows()
        return model, fleet.distributed_optimizer(optimizer)  # It clips by the norm of all stages.

    @contextmanager
    def stepping(self) -> Iterator[None]:
        # Dividing the losses instead would round otherwise than data parallelism does, and AdamW magnifies that.
        with paddle.no_grad():
            for parameter in self._parameters:
                if parameter.grad is not None:
                    parameter.grad.scale_(1 / ranks.world_size())
        yield

    def whole_weights(self, held: Arrays) -> tuple[Arrays, list[Arrays]]:
        arrays = joined(held)
        ordered = [f"model/{key}" for key in self._order]
        whole = {key: arrays[key] for key in (*ordered, *arrays) if OF_RANK not in key}
        first = batch_norm.statistics(whole)
        others = range(ranks.world_size())
        return whole, [{key: arrays.get(f"{key}{OF_RANK}{rank}", first[key]) for key in first} for rank in others]

    def held_weights(self, whole: Arrays, by_rank: Sequence[Arrays]) -> Arrays:
        arrays = whole | by_rank[0]
        for rank in range(1, ranks.world_size()):
            statistics = batch_norm.statistics(whole) | by_rank[rank % len(by_rank)]
            arrays |= {f"{key}{OF_RANK}{rank}": array for key, array in statistics.items()}
        foreign = {key.partition("/")[2] for key in arrays if OF_RANK in key}.union(self._order).difference(self._held)
        return {key: array for key, array in arrays.items() if key.partition("/")[2] not in foreign}

    def whole_optimizer(self, held: Callable[[], Arrays]) -> Arrays:
        return joined(held(), wanted=ranks.rank() == 0)


class _Schedule:
    """Fleet's engine, which has each stage alternate between forward and backward passes."""

    def __init__(self, stage: Stage, precision: FullPrecision) -> None:
        self._stage, self._precision, count = stage, precision, ranks.world_size()
        strategy = fleet.DistributedStrategy()
        strategy.hybrid_configs = {"dp_degree": 1, "pp_degree": count}
        strategy.hybrid_configs["pp_configs"].use_batch_p2p_comm = False  # Gloo has no batched sends.
        strategy.hybrid_configs["pp_configs"].delay_scale_loss = True
        strategy.pipeline_configs = {"accumulate_steps": count}
        start_fleet(strategy)
        groups = fleet.get_hybrid_communicate_group()
        cpu_pipeline.adapt(groups.get_pipe_parallel_group())
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "No shared comm will be constructed")
            layers = PipelineLayer([self._forward] * count, topology=groups.topology(), loss_fn=lambda loss, _: loss)
        self._engine = fleet.distributed_model(layers)

    def __call__(self, batch: Batch, step: Step, weight: float, seed: Callable[[int], None]) -> dict[str, Tensor]:
        shares = ranks.gather((batch.pixels, batch.labels, batch.blend, weight))
        self._waiting: Iterator[tuple[int, Batch, float]] = (
            (rank, replace(batch, pixels=pixels, labels=labels, blend=blend), share)
            for rank, (pixels, labels, blend, share) in enumerate(shares)
        )
        self._seed = seed
        self._outputs: list[dict[str, Tensor]] = []
        # Batches differ in shape, so each message must state its own. The helper keeps them all, so it is renewed.
        self._engine._p2p_helper = P2pHelper(use_cache=False, dynamic_shape=True)
        self._engine.forward_backward_pipeline(repeat((None, None)))
        numbers = [{key: value.numpy() for key, value in outputs.items()} for outputs in self._outputs]
        return {key: paddle.to_tensor(value) for key, value in ranks.gather(numbers)[-1][ranks.rank()].items()}

    def _forward(self, message: Message | None) -> Message | Tensor:
        rank, batch, weight = next(self._waiting)
        self._seed(rank)
        received = None if message is None else _unpacked(message)
        inputs = batch.padded().to_model()
        with self._stage.statistics_of(rank if weight else None), self._precision.casting():
            result = self._stage.run(inputs, received)
            if not self._stage.is_last:
                return _packed(result)
            assert isinstance(result, dict)
            self._outputs.append(
                {key: result[key].detach().astype("float32") for key in result.keys() & {"loss", "top1"}}
            )
            return self._precision.scale(result["loss"].astype("float32") * weight)


def _packed(features: Features) -> Message:
    """The tensors, and a note of how they are nested and of where dropout's random numbers have got to."""
    note = pickle.dumps((paddle.utils.map_structure(lambda _: 0, features), paddle.get_rng_state()))
    tensors = [tensor.contiguous() for tensor in paddle.utils.flatten(features)]
    return (*tensors, paddle.to_tensor(np.frombuffer(note, np.uint8).astype(np.int32)))


def _unpacked(message: Message) -> Features:
    nesting, random_state = pickle.loads(message[-1].numpy().astype(np.uint8).tobytes())
    paddle.set_rng_state(random_state)
    return paddle.utils.pack_sequence_as(nesting, list(message[:-1]))
