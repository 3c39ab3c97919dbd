"""What the loop asks of a strategy, with the answers of a single rank."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Protocol

import numpy as np
import paddle
import paddle.distributed as dist
from paddle.optimizer import Optimizer

from toolkit.loader.batch import Batch
from toolkit.runtime import ranks
from toolkit.training import batch_norm
from toolkit.training.batch_norm import Arrays
from toolkit.training.epochs import Step
from toolkit.training.precision import FullPrecision
from toolkit.training.to_static import compile_backbones


class Passes(Protocol):
    """An engine of Paddle's that orders a step's forward and backward passes itself."""

    def __call__(
        self, batch: Batch, step: Step, weight: float, seed: Callable[[int], None]
    ) -> dict[str, paddle.Tensor]:
        """Add the gradients of `weight * loss`, and return the model's outputs. `seed` starts a rank's dropout."""


class OneRank:
    passes: Passes | None = None

    def prepare(self, model: paddle.nn.Layer) -> None:
        """Replace layers or parameters, before an optimizer takes hold of them."""

    def wrap(
        self, model: paddle.nn.Layer, optimizer: Optimizer, precision: FullPrecision
    ) -> tuple[paddle.nn.Layer, Optimizer]:
        """What to call for a forward pass, and what to step."""
        return model, optimizer

    def compile(self, model: paddle.nn.Layer) -> None:
        """Under `to_static`, at the start of each phase."""
        compile_backbones(model)

    def accumulating(self, wrapped: paddle.nn.Layer) -> AbstractContextManager[object]:
        """Around a step whose gradients stay on this rank for now."""
        return nullcontext()

    def stepping(self) -> AbstractContextManager[object]:
        """Around a step of the optimizer."""
        return nullcontext()

    def inputs(self, batch: Batch, batch_size: int) -> list[paddle.Tensor]:
        return batch.padded().to_model()

    def loss_weight(self, batch: Batch, step_samples: int) -> float:
        """Turns this rank's mean loss into its part of a sum over the step's samples."""
        return len(batch) * ranks.world_size()  # The ranks' gradients are averaged, not summed.

    def random_stream(self) -> int:
        return ranks.rank()

    def whole_weights(self, held: Arrays) -> tuple[Arrays, list[Arrays]]:
        """From what each rank holds of the weights: all of them, and the BatchNorm statistics of each rank."""
        return held, ranks.gather(batch_norm.statistics(held))

    def held_weights(self, whole: Arrays, by_rank: Sequence[Arrays]) -> Arrays:
        """The reverse of `whole_weights`. The run that they come from may have had another number of ranks."""
        return whole | by_rank[ranks.rank() % len(by_rank)]

    def whole_optimizer(self, held: Callable[[], Arrays]) -> Arrays:
        """The optimizer's state on rank 0, which saves it. Every rank calls it."""
        return held() if ranks.rank() == 0 else {}


def joined(held: Arrays, wanted: bool = True) -> Arrays:
    """The arrays of all ranks, on those that want them. They go one by one, since no device may have room for all."""
    whole = dict(held) if wanted else {}
    layout = {key: (array.shape, array.dtype) for key, array in held.items()}
    for owner, layouts in enumerate(ranks.gather(layout)):
        mine = owner == ranks.rank()
        for key, (shape, dtype) in layouts.items():
            tensor = paddle.to_tensor(held[key] if mine else np.empty(shape, dtype))
            dist.broadcast(tensor, src=owner)
            if wanted and not mine:
                whole[key] = tensor.numpy()
    return whole
