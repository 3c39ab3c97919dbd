"""The ways in which ranks share a step. One is picked before the loop starts."""

from toolkit.config.training_keys import ParallelKeys
from toolkit.errors import ConfigError
from toolkit.runtime import ranks
from toolkit.training.parallel.replicated import DataParallel, Fleet, SemiAutomatic
from toolkit.training.parallel.strategy import OneRank


def choose_strategy(keys: ParallelKeys, device: str, to_static: bool) -> OneRank:
    if ranks.world_size() == 1:
        return OneRank()
    if keys.sync_batch_norm and device == "cpu":
        raise ConfigError("PARALLEL.sync_batch_norm needs GPUs: Paddle has no CPU kernel for it. Set it to false.")
    # These reach into Paddle's private modules, whose change in a later version must not stop any other training.
    if keys.strategy == "sharded":
        from toolkit.training.parallel.sharded import Sharded

        return Sharded(keys)
    if keys.strategy == "pipeline":
        from toolkit.training.parallel.pipeline import Pipeline

        return Pipeline()
    if keys.strategy == "auto" and to_static:
        from toolkit.training.parallel.compiled import Compiled

        return Compiled()
    if keys.strategy == "auto":
        return SemiAutomatic()
    return Fleet(keys) if keys.strategy == "fleet" else DataParallel(keys)
