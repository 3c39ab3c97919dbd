"""`dist.to_static` on CPUs, and beside an eager model. For Paddle 3.2.2 to 3.3.

On CPUs it tries to connect the ranks through NCCL, and fails with "No CUDA device found". Its operators can use gloo
instead, through the connection that an eager `reshard` makes.

It moves the weights into the executor's scope and leaves the layer empty. They are shared between the two instead, so
that the eager optimizer, the average and the checkpoints still see them.
"""

import logging
import os
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from unittest.mock import patch

import paddle
import paddle.distributed as dist
from paddle.distributed.auto_parallel.static import engine
from paddle.distributed.auto_parallel.static.helper import ProgramHelper
from paddle.distributed.auto_parallel.static.process_group import ProcessGroup


@contextmanager
def building(mesh: dist.ProcessMesh) -> Iterator[None]:
    on_cpu = dist.get_backend() == "GLOO"
    if on_cpu:
        dist.reshard(dist.shard_tensor(paddle.zeros(mesh.shape), mesh, [dist.Shard(0)]), mesh, [dist.Replicate()])
    quiet = logging.getLogger("auto_parallel")
    quiet.disabled = True
    try:
        with (
            warnings.catch_warnings(),
            patch.dict(os.environ, POD_NAME=""),  # Under the launcher it would start fleet, which it does not need.
            patch.object(engine, "get_logger", lambda _: quiet),  # It would take over the root logger.
            patch.object(ProcessGroup, "instantiate", lambda _: None) if on_cpu else nullcontext(),
            patch.object(ProgramHelper, "init_pir", lambda *_: None),
        ):
            warnings.filterwarnings("ignore", "Tensor do not have 'place' interface")
            yield
    finally:
        paddle.disable_static()  # An error would leave the whole process in static mode.


@contextmanager
def lent(tensors: Sequence[paddle.Tensor]) -> Iterator[None]:
    """Within the block the graph reads these tensors. After it they hold what it wrote: BatchNorm's statistics."""
    scope = paddle.static.global_scope()
    pairs = [(scope.var(tensor.name).get_tensor(), tensor.get_tensor().get_tensor()) for tensor in tensors]
    for static, eager in pairs:
        static._share_data_with(eager)
    yield
    for static, eager in pairs:
        eager._share_data_with(static)
