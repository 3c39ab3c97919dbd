"""The keys of DATASET and DALI_LOADER."""

from typing import Any, Literal

from pydantic import Field, NonNegativeInt, PositiveInt

from toolkit.config.section import Section

SPLITS = ("train", "valid", "test")
# Keys of DATASET that each split receives a copy of, beside `seed` and `num_classes`.
SHARED_WITH_SPLITS = ("class_names", "cache")


class DatasetKeys(Section):
    batch_size: PositiveInt = 8
    valid_batch_size: PositiveInt | None = None
    test_batch_size: PositiveInt | None = None
    num_workers: NonNegativeInt = 2
    valid_num_workers: NonNegativeInt | None = None
    test_num_workers: NonNegativeInt | None = None
    class_names: list[str] | None = None
    label_list: str | None = None
    cache: Literal["auto"] | bool = False
    max_unreadable: float = Field(0.05, ge=0, le=1)
    train: dict[str, Any] | None = None
    valid: dict[str, Any] | None = None
    test: dict[str, Any] | None = None


class DaliLoaderKeys(Section):
    batch_size: PositiveInt
    file_path: str
    num_seg: PositiveInt
    seglen: PositiveInt = 1
    short_size: PositiveInt = 256
    target_size: PositiveInt = 224
    mean: list[float] = [0.485, 0.456, 0.406]
    std: list[float] = [0.229, 0.224, 0.225]
