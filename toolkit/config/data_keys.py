"""The keys of DATASET and DALI_LOADER."""

from typing import Any, Literal

from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt, field_validator

from toolkit.config.section import Section

SPLITS = ("train", "valid", "test")
# Each split holds a copy of these, because `build_dataset` is given a split alone.
SHARED_WITH_SPLITS = ("class_names", "label_list", "held_out", "cache", "cache_dir", "cache_gb", "cache_evaluation")
COPIED_TO_SPLITS = ("seed", "num_classes", *SHARED_WITH_SPLITS)


class DatasetKeys(Section):
    batch_size: PositiveInt = 8
    valid_batch_size: PositiveInt | None = None
    test_batch_size: PositiveInt | None = None
    num_workers: NonNegativeInt = 2
    valid_num_workers: NonNegativeInt | None = None
    test_num_workers: NonNegativeInt | None = None
    class_names: list[str] | None = None
    label_list: str | None = None
    held_out: list[str] | None = None
    cache: Literal["auto"] | bool = False
    cache_dir: str | None = None
    cache_gb: PositiveFloat | None = None
    cache_evaluation: bool | None = None
    max_unreadable: float = Field(0.05, ge=0, le=1)
    train: dict[str, Any] | None = None
    valid: dict[str, Any] | None = None
    test: dict[str, Any] | None = None

    @field_validator("class_names")
    @classmethod
    def _refuse_a_repeated_name(cls, names: list[str] | None) -> list[str] | None:
        if names and len(set(names)) < len(names):
            raise ValueError("Each class needs a name of its own")
        return names


class DaliLoaderKeys(Section):
    batch_size: PositiveInt
    file_path: str | None = None
    data_prefix: str | None = None
    label_offset: NonNegativeInt = 0
    num_seg: PositiveInt
    seglen: PositiveInt = 1
    short_size: PositiveInt = 256
    target_size: PositiveInt = 224
    mean: list[float] = Field([0.485, 0.456, 0.406], min_length=3, max_length=3)
    std: list[PositiveFloat] = Field([0.229, 0.224, 0.225], min_length=3, max_length=3)
