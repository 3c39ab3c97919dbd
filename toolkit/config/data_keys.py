"""The keys of DATASET and DALI_LOADER."""

import re
from typing import Any, Literal

from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt, field_validator

from toolkit.config.section import Section

SPLITS = ("train", "valid", "test")
VIDEO_FORMATS = {"VideoDataset", "SFVideoDataset", "FrameDataset", "MotionDataset"}
VIEW_KEYS = ("num_ensemble_views", "num_spatial_crops")
# Each split holds a copy of these, because `build_dataset` is given a split alone.
# Some have other names there, which leaves `group`, `encoding` and the like free as arguments of a user's dataset.
READING_KEYS = {
    "list_encoding": "encoding",
    "several_labels": "multi_label",
    "gap_meaning": "gaps",
    "annotation_options": "annotations",
}
SHARED_WITH_SPLITS = {
    key: key for key in ("class_names", "label_list", "held_out", "cache", "cache_dir", "cache_gb", "cache_evaluation")
} | {"group_pattern": "group", **READING_KEYS}
COPIED_TO_SPLITS = ("seed", "num_classes", *SHARED_WITH_SPLITS)


class AnnotationKeys(Section):
    videos: str | None = None
    tiers: list[str] | None = None
    point_seconds: PositiveFloat | None = None
    fps: PositiveFloat | None = None

    @field_validator("tiers", mode="before")
    @classmethod
    def _take_one_name(cls, tiers: Any) -> Any:
        return [tiers] if isinstance(tiers, str | int) else tiers


class DatasetKeys(Section):
    batch_size: PositiveInt = 8
    valid_batch_size: PositiveInt | None = None
    test_batch_size: PositiveInt | None = None
    num_workers: NonNegativeInt = 2
    valid_num_workers: NonNegativeInt | None = None
    test_num_workers: NonNegativeInt | None = None
    shuffle_valid: bool | None = None  # PaddleVideo's. The order cannot change an exact metric.
    class_names: list[str] | None = None
    label_list: str | None = None
    held_out: list[str] | None = None
    group: str | None = None
    encoding: str | None = None
    multi_label: bool | None = None
    gaps: Literal["none", "unknown"] | None = None
    annotations: AnnotationKeys | None = None
    cache: Literal["auto"] | bool = False
    cache_dir: str | None = None
    cache_gb: PositiveFloat | None = None
    cache_evaluation: bool | None = None
    max_unreadable: float = Field(0.05, ge=0, le=1)
    train: dict[str, Any] | None = None
    valid: dict[str, Any] | None = None
    test: dict[str, Any] | None = None

    @field_validator("group")
    @classmethod
    def _require_a_pattern(cls, pattern: str | None) -> str | None:
        try:
            re.compile(pattern or "")
        except re.error as error:
            raise ValueError(f"It is not a regular expression: {error}") from error
        return pattern

    @field_validator("encoding")
    @classmethod
    def _require_an_encoding(cls, name: str | None) -> str | None:
        try:
            "a".encode(name or "utf-8")
        except LookupError as error:
            raise ValueError("Name an encoding, such as utf-8, cp1252, gbk or shift_jis") from error
        return name

    @field_validator("class_names", mode="before")
    @classmethod
    def _ask_for_quotes(cls, names: Any) -> Any:
        if isinstance(names, list) and any(isinstance(name, int | float | None) for name in names):
            raise ValueError("YAML reads yes, no, on, off, null and numbers as values. Put each name in quotes")
        return names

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
