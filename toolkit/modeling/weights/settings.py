"""Settings that change a backbone's result and not the shapes of its weights, checked against what a file states."""

import json
import logging
import math
import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from paddle import nn

from toolkit.config.node import Config, section_at, with_values
from toolkit.errors import WeightsError
from toolkit.modeling.hub.tower import activation_of
from toolkit.modeling.weights.files import has_hub_format, read_metadata
from toolkit.modeling.weights.hub_files import HUB_SETTINGS, WEIGHT_FILES, read_settings
from toolkit.registry import BACKBONES

log = logging.getLogger(__name__)

Settings = dict[str, Any]

_MUST_AGREE = ("num_heads", "qk_scale", "epsilon", "act", "fuse_bn_relu", "descriptors", "channels")
# Training adapts to a change in these, so they are not compared for `pretrained`.
_SHOULD_AGREE = ("name", "num_seg", "shift_ratio", "attention_type", "window_size", "alpha", "spatial_strides")
_EPSILON_TOLERANCE = 1e-5  # The usual values, from 1e-12 to 1e-5, all vanish beside a layer's variance.
# What our networks always do, under transformers' keys and then timm's. Each value is a pattern.
_FIXED = {
    "ViT": {"hidden_act": "gelu.*", "act_layer": "gelu.*"},
    "ResNet": {
        "hidden_act": "relu",
        "downsample_in_first_stage": "False",
        "downsample_in_bottleneck": "False",
        "act_layer": "relu",
        "output_stride": "32",
        "architecture": "(?!resnet(aa|blur)).*",
    },
}
# timm's config.json gives only the architecture's name.
_TIMM_NAME = re.compile(r"(?:vit|deit)_([a-z]+)_patch\d+_(?:\d+|dinov2)")
_TIMM_HEADS = {"tiny": 3, "small": 6, "base": 12, "large": 16, "huge": 16}


def build_backbone(section: Mapping[str, Any], where: str) -> nn.Layer:
    """A built-in backbone remembers its section, for `check_settings`. A user's may mean anything by its keys."""
    backbone = BACKBONES.build(section, where=where)
    if BACKBONES.is_built_in(section["name"]):
        backbone._built_from = where, _with_defaults(section)
    return backbone


def check_settings(backbone: nn.Layer, path: Path, source: object, whole_model: bool = False) -> None:
    """Raise a WeightsError if the weights at `path` were trained under other settings than `backbone` has."""
    where, own = vars(backbone).get("_built_from", ("", {}))
    if not own:
        return
    stated = _hub_settings(path, own, source) if has_hub_format(path) else _stored_settings(path, where)
    for key in _MUST_AGREE + _SHOULD_AGREE * whole_model:
        if key in own and key in stated and not _agree(key, own, stated[key]):
            message = (
                f"{source} was trained with {key}: {json.dumps(stated[key]):.80}, but {where}.{key} is "
                f"{json.dumps(own[key])}. The weights would fit and give other results."
            )
            if key in _MUST_AGREE:
                raise WeightsError(f"{message} Set it to their value.")
            log.warning("%s Keep that only if you train them further.", message)


def _with_defaults(section: Mapping[str, Any]) -> Settings:
    settings = {**BACKBONES.parameters(section["name"]).defaults, **with_values(section, "pretrained", lambda _: None)}
    return dict(json.loads(json.dumps(settings, default=str)))


def _agree(key: str, own: Settings, stated: Any) -> bool:
    with suppress(TypeError, ValueError):
        if key == "epsilon":
            return abs(float(own[key]) - float(stated)) <= _EPSILON_TOLERANCE
        if key == "qk_scale":
            usual = (own["embed_dim"] / own["num_heads"]) ** -0.5
            return math.isclose(float(own[key] or usual), float(stated or usual), rel_tol=1e-3)
    return own[key] == stated or str(own[key]) == str(stated)


def _stored_settings(path: Path, where: str) -> Settings:
    section = section_at(Config(read_metadata(path) or {}), "config", *where.split("."))
    return _with_defaults(section) if BACKBONES.is_built_in(section.get("name")) else {}


def _hub_settings(path: Path, own: Settings, source: object) -> Settings:
    config = _hub_config(path)
    family = "ViT" if own.keys() & {"attention_type", "tubelet_size"} else "ResNet" if "group_width" in own else ""
    act = activation_of(config) if family == "ViT" and own["act"] != "gelu" else None
    for key, pattern in ({} if act else _FIXED.get(family, {})).items():
        if key in config and not re.fullmatch(pattern, str(config[key])):
            raise WeightsError(
                f"{source} has {key}: {config[key]!r:.80} in its {HUB_SETTINGS}, which Reelkit's {family} cannot "
                "follow. The weights would give other results. Choose another model."
            )
    if family != "ViT":
        return {}
    size = _TIMM_NAME.sub(r"\1", str(config.get("architecture")))
    heads = config.get("num_attention_heads", config.get("num_heads", _TIMM_HEADS.get(size)))
    if heads is None:
        log.warning(
            "No %s beside %s gives its number of heads, so num_heads: %s cannot be checked. A wrong one fits too.",
            *(HUB_SETTINGS, source, own["num_heads"]),
        )
        return {}
    stated = {"num_heads": heads, "qk_scale": None, "epsilon": config.get("layer_norm_eps", 1e-6)}
    return stated | ({"act": act} if act else {})


def _hub_config(path: Path) -> Settings:
    """A config.json describes only the standard files beside it. timm keeps its exceptions under `model_args`."""
    file = path.with_name(HUB_SETTINGS)
    if path.name not in WEIGHT_FILES or not file.is_file():
        return {}
    config = read_settings(file)
    return config | config["model_args"] if isinstance(config.get("model_args"), dict) else config
