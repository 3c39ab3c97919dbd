"""This process's place among the ranks of a job. With one rank, nothing here loads Paddle."""

import io
import os
import sys
from contextlib import redirect_stderr
from typing import TypeVar

T = TypeVar("T")


def rank() -> int:
    return int(os.environ.get("PADDLE_TRAINER_ID", "0"))


def world_size() -> int:
    return int(os.environ.get("PADDLE_TRAINERS_NUM", "1"))


def in_group() -> bool:
    """Whether there are other ranks, and collectives can reach them."""
    return world_size() > 1 and "paddle" in sys.modules and sys.modules["paddle"].distributed.is_initialized()


def join() -> None:
    if world_size() == 1 or in_group():
        return
    import paddle

    if not paddle.device.is_compiled_with_cuda() or paddle.device.cuda.device_count() == 0:
        os.environ.setdefault("PADDLE_DISTRI_BACKEND", "gloo")
    with redirect_stderr(io.StringIO()):  # Paddle lists its own internal flags as "modified".
        paddle.distributed.init_parallel_env()


def gather(value: T) -> list[T]:
    """Every rank's value, in rank order, on every rank."""
    if not in_group():
        return [value]
    values: list[T] = []
    sys.modules["paddle"].distributed.all_gather_object(values, value)
    return values


def broadcast(value: T) -> T:
    """Rank 0's value, on every rank."""
    if not in_group():
        return value
    values = [value]
    sys.modules["paddle"].distributed.broadcast_object_list(values, src=0)
    return values[0]


def barrier() -> None:
    if in_group():
        sys.modules["paddle"].distributed.barrier()
