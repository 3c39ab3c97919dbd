"""Ranks that share work and never talk to each other, so that they need neither Paddle's launcher nor Paddle."""

import multiprocessing
import os
import signal
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ProcessPoolExecutor, wait
from concurrent.futures.process import BrokenProcessPool
from itertools import islice
from multiprocessing.connection import Connection
from multiprocessing.queues import SimpleQueue
from typing import TypeVar

from toolkit.errors import JobError
from toolkit.runtime.launch import rank_environment
from toolkit.runtime.log import start_logging
from toolkit.runtime.watchdog import exit_now

T = TypeVar("T")
R = TypeVar("R")

_AHEAD = 16  # Pieces a rank, so that the others work on while one has a long piece.
_POLL_SECONDS = 0.1


def shared(work: Callable[[T], R], pieces: Iterable[T], ranks: int, stopped: Callable[[], bool]) -> Iterator[R]:
    """`map(work, pieces)` on that many processes, until `stopped()`. Each rank has its share of the cores, or a GPU."""
    context = multiprocessing.get_context("spawn")
    numbers, (lifeline, parents_end) = context.SimpleQueue(), context.Pipe(duplex=False)
    for number in range(ranks):
        numbers.put(number)
    pool = ProcessPoolExecutor(ranks, context, _start_rank, (numbers, rank_environment(ranks), lifeline))
    pending: deque[Future[R]] = deque()
    remaining = iter(pieces)
    try:
        while not stopped():
            pending.extend([pool.submit(work, piece) for piece in islice(remaining, _AHEAD * ranks - len(pending))])
            if not pending:
                return
            if wait([pending[0]], _POLL_SECONDS).done:
                yield pending.popleft().result()
    except BrokenProcessPool:
        if not stopped():
            raise JobError("A rank was killed, most likely for want of memory. Lower --nproc.") from None
    finally:
        if pending:
            parents_end.close()
        pool.shutdown()


def _start_rank(numbers: "SimpleQueue[int]", environment: dict[str, str], lifeline: Connection) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # A terminal sends it to all, and the parent decides.
    os.environ.update(environment, FLAGS_selected_gpus=str(numbers.get()))
    start_logging()
    threading.Thread(target=_follow_parent, args=(lifeline,), name="lifeline", daemon=True).start()


def _follow_parent(lifeline: Connection) -> None:
    """End this rank when the parent gives up, or is killed outright."""
    lifeline.poll(None)
    exit_now(1)
