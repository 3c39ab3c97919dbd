"""Fleet's pipeline on CPUs. For Paddle 3.2.2 to 3.3.

`PipelineLayer` reads a device number that only GPUs have. And gloo matches a send to a receive by how many calls each
rank has made in the group. A middle stage makes twice as many as its neighbours, so from 3 stages on they would wait
for ever. Each pair of neighbours therefore gets a group, with a store of its own for the reason in `groups.py`.
"""

import os
import socket
from functools import cache

import paddle
import paddle.distributed as dist
from paddle.base import core
from paddle.distributed.communication.group import Group

from toolkit.runtime import ranks

_FIRST_GROUP_ID = 1 << 20  # Paddle counts its own from 0.


def adapt(stages: Group) -> None:
    if dist.get_backend() != "GLOO":
        return
    dist.ParallelEnv._device_id = 0
    if stages.nranks > 2:
        stages._pg = _ByPair(stages.process_group)


class _ByPair:
    """A process group that sends and receives through the pairs."""

    def __init__(self, everyone: core.ProcessGroup) -> None:
        self._everyone, self._pairs = everyone, _pairs()

    def send(self, tensor: paddle.Tensor, peer: int, sync_op: bool) -> object:
        return self._pairs[peer][0].send(tensor, int(peer > ranks.rank()), sync_op)

    def recv(self, tensor: paddle.Tensor, peer: int, sync_op: bool) -> object:
        return self._pairs[peer][0].recv(tensor, int(peer > ranks.rank()), sync_op)

    def __getattr__(self, name: str) -> object:
        return getattr(self._everyone, name)


@cache
def _pairs() -> dict[int, tuple[core.ProcessGroup, core.TCPStore]]:
    """By neighbour. The lower rank of a pair serves its store."""
    rank, last = ranks.rank(), ranks.world_size() - 1
    with socket.create_server((os.environ["PADDLE_CURRENT_ENDPOINT"].rpartition(":")[0], 0)) as free:
        address = free.getsockname()
    stores = {rank + 1: core.TCPStore(*address, is_master=True, world_size=1)} if rank < last else {}
    addresses = ranks.gather(address)
    if rank > 0:
        stores[rank - 1] = core.TCPStore(*addresses[rank - 1], is_master=False, world_size=1)
    return {
        peer: (core.ProcessGroupGloo.create(store, int(rank > peer), 2, _FIRST_GROUP_ID + min(rank, peer)), store)
        for peer, store in sorted(stores.items())
    }
