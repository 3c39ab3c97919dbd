"""The top-level keys and sections that steer training."""

from typing import Any

from pydantic import NonNegativeInt, PositiveInt

from toolkit.config.section import Section


class AccumulationKeys(Section):
    global_batch_size: PositiveInt


class PreciseBatchNormKeys(Section):
    preciseBN_interval: PositiveInt = 1
    num_iters_preciseBN: PositiveInt = 200


class MultigridKeys(Section):
    LONG_CYCLE: bool = True
    SHORT_CYCLE: bool = True
    default_batch_size: NonNegativeInt = 0
    default_temporal_size: NonNegativeInt = 0
    default_crop_size: NonNegativeInt = 0
    epoch_factor: float = 1.5
    bn_base_size: PositiveInt = 8
    long_cycle_sampling_rate: NonNegativeInt = 0
    long_cycle_factors: list[Any] | None = None
    short_cycle_factors: list[float] | None = None
    EVAL_FREQ: PositiveInt = 3


class TrainingKeys(Section):
    epochs: PositiveInt = 1
    log_interval: PositiveInt = 10
    save_interval: PositiveInt = 1
    val_interval: PositiveInt = 1
    resume_epoch: NonNegativeInt = 0
    keep_checkpoints: PositiveInt | None = None
    epoch_size: PositiveInt | None = None
    to_static: bool = False
    GRADIENT_ACCUMULATION: AccumulationKeys | None = None
    PRECISEBN: PreciseBatchNormKeys | None = None
    MULTIGRID: MultigridKeys | None = None
