"""From the settings of transformers' image or video processor to the steps of a pipeline."""

import re
from collections.abc import Mapping
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, Field, PositiveFloat, PositiveInt, TypeAdapter, ValidationError

from toolkit.modeling.hub.stated import Square, parsed, refuse
from toolkit.modeling.hub.tower import Section

# In the order in which transformers prefers them. The first holds the processor under one of `_NESTED`.
IMAGE_FILES = ("processor_config.json", "preprocessor_config.json")
VIDEO_FILES = (IMAGE_FILES[0], "video_preprocessor_config.json", IMAGE_FILES[1])
_NESTED = ("video_processor", "image_processor")
_TYPE_KEYS = ("video_processor_type", "image_processor_type", "feature_extractor_type")
_TYPE_ENDING = re.compile(r"(VideoProcessor|ImageProcessor|FeatureExtractor)(Fast|Pil)?$")

_IMAGENET = {"image_mean": [0.485, 0.456, 0.406], "image_std": [0.229, 0.224, 0.225]}
_OPENAI = {"image_mean": [0.48145466, 0.4578275, 0.40821073], "image_std": [0.26862954, 0.26130258, 0.27577711]}
_CROPS = {"default_to_square": False, "do_center_crop": True}
_DEFAULTS: dict[str, Section] = {
    "ViT": {},
    "Siglip": {"resample": 3},
    "DeiT": {"resample": 3, "size": 256, "do_center_crop": True},
    "Bit": {**_CROPS, **_OPENAI, "resample": 3},
    "CLIP": {**_CROPS, **_OPENAI, "resample": 3},
    "VideoMAE": _CROPS,
    "Timesformer": {**_CROPS, **_IMAGENET},
    "VJEPA2": {**_CROPS, **_IMAGENET, "crop_size": 256},
}
_FILTERS = {2: "bilinear", 3: "bicubic"}
_SIZES: TypeAdapter[dict[str, int]] = TypeAdapter(dict[str, PositiveInt])

_ByChannel = BeforeValidator(lambda value: [value] * 3 if isinstance(value, int | float) else value)


class _Processor(BaseModel, allow_inf_nan=False):
    do_resize: bool = True
    size: Any = 224
    default_to_square: bool = True
    resample: Literal[2, 3] = 2
    do_center_crop: bool = False
    crop_size: Square = 224
    do_rescale: bool = True
    rescale_factor: PositiveFloat = 1 / 255
    do_normalize: bool = True
    image_mean: Annotated[list[float], _ByChannel, Field(min_length=3, max_length=3)] = [0.5] * 3
    image_std: Annotated[list[PositiveFloat], _ByChannel, Field(min_length=3, max_length=3)] = [0.5] * 3
    do_pad: Literal[False] = False
    size_divisor: None = None
    fps: None = None


def processor_in(settings: Mapping[str, Any], file: str) -> Mapping[str, Any] | None:
    if file != IMAGE_FILES[0]:
        return settings
    return next((settings[key] for key in _NESTED if isinstance(settings.get(key), dict)), None)


def transform_of(settings: Mapping[str, Any], usual: str, side: int | None, where: str) -> list[Section]:
    """The ops up to the normalising. `side` is the only size of picture that the network takes, if there is one."""
    key = next((key for key in _TYPE_KEYS if settings.get(key)), _TYPE_KEYS[0])
    if (kind := _TYPE_ENDING.sub("", str(settings.get(key) or usual))) not in _DEFAULTS:
        refuse(where, key, settings[key], f"It knows the processors of {', '.join(_DEFAULTS)}")
    # A switch of null is off, and any other null leaves the default.
    given = {key: bool(value) if key.startswith("do_") else value for key, value in settings.items()}
    stated = parsed(_Processor, _DEFAULTS[kind] | {key: v for key, v in given.items() if v is not None}, where)
    if kind == "VJEPA2":  # transformers works this out anew, whatever the file says.
        stated.size = {"shortest_edge": int(stated.crop_size * 256 / 224)}
    return [*_geometry(stated, side, where), {"Normalization": _normalisation(stated)}]


def _geometry(stated: _Processor, side: int | None, where: str) -> list[Section]:
    ops: list[Section] = []
    size, made = _size(stated, where) if stated.do_resize else {}, None
    scaling = {"backend": "torchvision", "interpolation": _FILTERS[stated.resample]}
    if "shortest_edge" in size:
        ops.append({"Scale": {"short_size": size["shortest_edge"], "fixed_ratio": False, **scaling}})
    elif size:
        ops.append({"ScaleTo": {**size, **scaling}})
        made = size["height"], size["width"]
    if stated.do_center_crop:
        if stated.crop_size > min(size.values(), default=stated.crop_size):
            refuse(where, "crop_size", stated.crop_size, "It is larger than size, so the picture would be padded")
        ops.append({"CenterCrop": {"target_size": stated.crop_size, "do_round": False}})
        made = stated.crop_size, stated.crop_size
    if made is None:
        refuse(where, "do_center_crop", False, "Pictures must come to one size, by a crop or by a height and width")
    if side and made != (side, side):
        key, value = ("crop_size", stated.crop_size) if stated.do_center_crop else ("size", stated.size)
        refuse(where, key, value, f"The network in config.json takes {side} x {side}")
    return ops


def _size(stated: _Processor, where: str) -> dict[str, int]:
    size = stated.size
    if isinstance(size, int):
        size = [size, size] if stated.default_to_square else {"shortest_edge": size}
    if isinstance(size, list) and len(size) == 2:
        size = {"height": size[0], "width": size[1]}
    try:
        sides = _SIZES.validate_python({key: side for key, side in size.items() if side is not None})
    except (AttributeError, ValidationError):
        sides = {}
    if set(sides) not in ({"shortest_edge"}, {"height", "width"}):
        refuse(where, "size", stated.size, "It must give shortest_edge alone, or height and width")
    return sides


def _normalisation(stated: _Processor) -> Section:
    """Our op always divides by 255, so another factor goes into the mean and the deviation."""
    unit = 1 / (255 * (stated.rescale_factor if stated.do_rescale else 1))
    mean, std = (stated.image_mean, stated.image_std) if stated.do_normalize else ([0.0] * 3, [1.0] * 3)
    return {"mean": [value * unit for value in mean], "std": [value * unit for value in std]}
