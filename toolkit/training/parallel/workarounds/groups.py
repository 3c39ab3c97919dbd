"""Starting fleet on CPUs, and more than once. For Paddle 3.2.2 to 3.3.

Every gloo group writes its members' addresses under the same keys of one store, so a rank may read those of an earlier
group: from 3 ranks on, `fleet.init` fails at random with "Connection refused". Our groups all span the whole job, so
they can use the connections that the default group has made already.

A second `fleet.init` silently keeps the first one's division of the ranks.
"""

from unittest.mock import patch

import paddle.distributed as dist
from paddle.distributed import collective, fleet
from paddle.distributed.fleet.base import topology
from paddle.distributed.fleet.utils.log_util import set_log_level

set_log_level("ERROR")  # It speaks before `fleet.init` can be told not to.


def start_fleet(strategy: fleet.DistributedStrategy) -> None:
    create = collective._new_process_group_impl

    def shared(backend: str, store: object, rank: int, size: int, *others: object, **options: object) -> object:
        if backend == "gloo" and size == dist.get_world_size():
            return collective._get_default_group().process_group
        return create(backend, store, rank, size, *others, **options)

    topology._HYBRID_PARALLEL_GROUP = None
    with patch.object(collective, "_new_process_group_impl", shared):
        fleet.init(is_collective=True, strategy=strategy, log_level="ERROR")
