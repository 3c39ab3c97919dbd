"""The step of fleet's sharded optimizer, taken apart. For Paddle 3.2.2 to 3.3.

Its `step` refuses a parameter with a regularizer of its own, which is how most recipes exempt weights from decay,
although the optimizer inside handles them. It also gives an unused parameter a gradient of zero, and so decays it. So
its two exchanges are called here, and the optimizer inside is stepped between them.
"""

from collections.abc import Iterator
from contextlib import contextmanager

import paddle
from paddle.distributed.fleet.meta_optimizers import HybridParallelOptimizer


@contextmanager
def exchanging(hybrid: HybridParallelOptimizer, used: list[paddle.Tensor]) -> Iterator[None]:
    """Before the block, each gradient's mean goes to its owner. After it, the owners send out the new weights."""
    sharding = hybrid._inner_opt
    sharding.reduce_gradients(used, hybrid._hcg)
    yield
    sharding._sharding_sync_parameters()
    sharding.clear_grad(set_to_zero=False)
