"""This process's place among the ranks of a job. With one rank, nothing here loads Paddle."""

import io
import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr
from typing import TypeVar

T = TypeVar("T")

COMMON_SIZE = "REELKIT_COMMON_SIZE"
_OVERSLEEP = 0.05  # A waiting rank notices the last one within this share of its wait.
_LONGEST_PAUSE = 0.005
_WISH = 1 << 20  # What a wish adds to a counter of arrivals. It is more than any number of ranks.

_alone = False
_counters = [("reelkit/arrivals/0", 0), ("reelkit/arrivals/1", 0)]


def rank() -> int:
    return int(os.environ.get("PADDLE_TRAINER_ID", "0"))


def world_size() -> int:
    return int(os.environ.get("PADDLE_TRAINERS_NUM", "1"))


def common_size() -> int | None:
    """Under a range of nodes, the least number that each of the job's possible world sizes divides."""
    return int(os.environ[COMMON_SIZE]) if COMMON_SIZE in os.environ else None


def in_group() -> bool:
    """Whether there are other ranks, and collectives can reach them."""
    joined = world_size() > 1 and "paddle" in sys.modules and sys.modules["paddle"].distributed.is_initialized()
    return joined and not _alone


@contextmanager
def alone(wish: bool = True) -> Iterator[None]:
    """During the block this rank works as a single process would; or, for False, with the others again."""
    global _alone
    earlier, _alone = _alone, wish
    try:
        yield
    finally:
        _alone = earlier


def join() -> None:
    if world_size() == 1 or in_group():
        return
    import paddle

    from toolkit.runtime.no_delay import no_delay

    if not paddle.device.is_compiled_with_cuda() or paddle.device.cuda.device_count() == 0:
        os.environ.setdefault("PADDLE_DISTRI_BACKEND", "gloo")
    with no_delay(), redirect_stderr(io.StringIO()):  # Paddle lists its own internal flags as "modified".
        paddle.distributed.init_parallel_env()


def meet(wish: bool = False) -> bool:
    """Wait, however long it takes, until all CPU ranks are here. Gloo gives up after a fixed time, under a minute.

    It returns whether any of them has the wish, which costs nothing more. GPU ranks do not meet, and get False.
    """
    if not in_group() or sys.modules["paddle"].distributed.get_backend() != "GLOO":
        return False
    store = sys.modules["paddle"].base.core.create_or_get_global_tcp_store()
    # Two counters take turns, so that a rank that has run on cannot change one that another has yet to read.
    _counters.reverse()
    key, before = _counters[0]
    total, began = store.add(key, 1 + wish * _WISH), time.monotonic()
    while (total - before) % _WISH < world_size():
        time.sleep(min((time.monotonic() - began) * _OVERSLEEP, _LONGEST_PAUSE))
        total = store.add(key, 0)
    _counters[0] = key, total
    return bool((total - before) // _WISH)


def gather(value: T) -> list[T]:
    """Every rank's value, in rank order, on every rank."""
    if not in_group():
        return [value]
    meet()
    values: list[T] = []
    sys.modules["paddle"].distributed.all_gather_object(values, value)
    return values


def broadcast(value: T) -> T:
    """Rank 0's value, on every rank."""
    if not in_group():
        return value
    meet()
    values = [value]
    sys.modules["paddle"].distributed.broadcast_object_list(values, src=0)
    return values[0]


def barrier() -> None:
    if in_group():
        meet()
        sys.modules["paddle"].distributed.barrier()
