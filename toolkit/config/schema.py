"""The config's top-level keys."""

from typing import Any, Literal

from pydantic import Field, PositiveInt

from toolkit.config.alarm_keys import AlarmKeys
from toolkit.config.data_keys import DaliLoaderKeys, DatasetKeys
from toolkit.config.section import Section
from toolkit.config.training_keys import TrainingKeys


class StageKeys(Section):
    decode: dict[str, Any] | None = None
    sample: dict[str, Any] | list[Any] | None = None
    decode_sampler: dict[str, Any] | None = None
    transform: list[Any] | None = None


class PipelineKeys(Section):
    train: StageKeys | None = None
    valid: StageKeys | None = None
    test: StageKeys | None = None


class LinearFitKeys(Section):
    mirror: bool = True
    samples: PositiveInt | None = None
    also_try: list[dict[str, Any]] | None = None
    copies: int | None = Field(None, ge=0, le=20)
    jittered: list[dict[str, Any]] | None = None
    updates: str | None = None


class ConfigKeys(TrainingKeys):
    model_name: str = Field("model", pattern=r"^[^/\\\x00]+$")
    output_dir: str | None = None
    seed: int = Field(0, ge=0, lt=2**32)
    log_level: Literal["DEBUG", "INFO", "WARNING", "ERROR"] = "INFO"
    imports: list[str] = Field(default_factory=list)
    private: bool | None = None
    compile_test: Literal["auto"] | bool = "auto"
    # A record of the commit of each Hugging Face model that the weights began from.
    hub_revisions: dict[str, str] | None = None
    MODEL: dict[str, Any]
    DATASET: DatasetKeys
    PIPELINE: PipelineKeys | None = None
    DALI_LOADER: DaliLoaderKeys | None = None
    OPTIMIZER: dict[str, Any] | None = None
    LINEAR_FIT: LinearFitKeys | None = None
    ALARMS: AlarmKeys | None = None
    MIX: dict[str, Any] | None = None
    METRIC: dict[str, Any] = Field(default_factory=lambda: {"name": "CenterCropMetric"})
    # Free for a user's own tasks.
    CUSTOM: dict[str, Any] | None = None
    # PaddleVideo's second copy of the preprocessing. Prediction runs PIPELINE.test instead.
    INFERENCE: dict[str, Any] | None = None
    use_xpu: Literal[False] | None = None
    use_npu: Literal[False] | None = None
