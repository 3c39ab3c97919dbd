"""The top-level keys and sections that steer training."""

from typing import Any, Literal

from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt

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
    epoch_factor: PositiveFloat = 1.5
    bn_base_size: PositiveInt = 8
    long_cycle_sampling_rate: NonNegativeInt = 0
    long_cycle_factors: list[Any] | None = None
    short_cycle_factors: list[float] | None = None
    EVAL_FREQ: PositiveInt = 3


class ParallelKeys(Section):
    strategy: Literal["data_parallel", "fleet", "auto", "sharded", "pipeline"] = "data_parallel"
    sync_batch_norm: bool = False
    find_unused_parameters: bool = False
    step_timeout: PositiveFloat = 600
    first_step_timeout: PositiveFloat = 1800
    join_timeout: PositiveFloat = 120


class AmpKeys(Section):
    level: Literal["O1", "O2"] = "O1"
    dtype: Literal["float16", "bfloat16"] = "float16"
    init_loss_scaling: PositiveFloat = 2.0**16
    fp32_ops: list[str] = Field(default_factory=list)


class AverageKeys(Section):
    decay: float = Field(0.999, gt=0, lt=1)


class DebugKeys(Section):
    check_nan: bool = True
    dump_interval: PositiveInt = 100
    outputs: list[str] = Field(default_factory=list)
    parameters: list[str] = Field(default_factory=list)


class TrainingKeys(Section):
    epochs: PositiveInt = 1
    log_interval: PositiveInt = 10
    save_interval: PositiveInt = 1
    val_interval: PositiveInt = 1
    resume_epoch: NonNegativeInt = 0
    keep_checkpoints: PositiveInt | None = None
    epoch_size: PositiveInt | None = None
    to_static: bool = False
    tensorboard: bool = False
    frozen_statistics: bool | None = None
    max_nonfinite_steps: PositiveInt = 10
    GRADIENT_ACCUMULATION: AccumulationKeys | None = None
    PRECISEBN: PreciseBatchNormKeys | None = None
    MULTIGRID: MultigridKeys | None = None
    PARALLEL: ParallelKeys | None = None
    AMP: AmpKeys | None = None
    EMA: AverageKeys | None = None
    DEBUG: DebugKeys | None = None
