"""The ways in which ranks share a step. One is picked before the loop starts."""

from toolkit.config.training_keys import ParallelKeys
from toolkit.errors import ConfigError
from toolkit.runtime import ranks
from toolkit.training.parallel.compiled import Compiled
from toolkit.training.parallel.pipeline import Pipeline
from toolkit.training.parallel.replicated import DataParallel, Fleet, SemiAutomatic
from toolkit.training.parallel.sharded import Sharded
from toolkit.training.parallel.strategy import OneRank


def choose_strategy(keys: ParallelKeys, device: str, to_static: bool) -> OneRank:
    if ranks.world_size() == 1:
        return OneRank()
    if keys.sync_batch_norm and device == "cpu":
        raise ConfigError("PARALLEL.sync_batch_norm needs GPUs: Paddle has no CPU kernel for it. Set it to false.")
    if keys.strategy == "auto":
        return Compiled() if to_static else SemiAutomatic()
    if keys.strategy == "pipeline":
        return Pipeline()
    return {"data_parallel": DataParallel, "fleet": Fleet, "sharded": Sharded}[keys.strategy](keys)
