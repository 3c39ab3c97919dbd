"""From transformers' config.json to a MODEL section. A setting that changes the answer is followed or refused."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, PositiveInt

from toolkit.errors import WeightsError
from toolkit.modeling.hub.stated import parsed, refuse
from toolkit.modeling.hub.tower import Section, Tower, part_of, ratio_of, tower_of
from toolkit.modeling.weights.hub_files import HUB_SETTINGS, read_settings

TOKENIZER = "tokenizer.json"


class _Prompts(BaseModel):
    projection_dim: PositiveInt = 512
    prompt_layers: PositiveInt = 2
    prompt_num_attention_heads: PositiveInt = 8
    prompt_hidden_act: Literal["quick_gelu"] = "quick_gelu"


def _vit(tower: Tower) -> Section:
    return tower.backbone("ViT")


def _dinov2(tower: Tower) -> Section:
    backbone = tower.backbone("DINOv2", pooling="class_and_mean", mlp_ratio=tower.mlp_ratio)
    if not tower.use_swiglu_ffn:
        return backbone
    hidden = (int(tower.hidden_size * tower.mlp_ratio) * 2 // 3 + 7) // 8 * 8
    return backbone | {"act": "swiglu", "mlp_ratio": ratio_of(hidden, tower.hidden_size)}


def _timesformer(tower: Tower) -> Section:
    return tower.backbone("VisionTransformer", num_seg=tower.num_frames, attention_type=tower.attention_type)


def _videomae(tower: Tower) -> Section:
    bias = tower.qkv_bias if "qkv_bias" in tower.model_fields_set else tower.qv_bias
    clip = {"num_seg": tower.num_frames, "tubelet_size": tower.tubelet_size}
    return tower.backbone("VideoMAE", qkv_bias=bias, pooling="mean" if tower.use_mean_pooling else "first", **clip)


def _vjepa2(tower: Tower) -> Section:
    clip = {"img_size": tower.crop_size, "num_seg": tower.frames_per_clip, "tubelet_size": tower.tubelet_size}
    return tower.backbone("VJEPA2", mlp_ratio=tower.mlp_ratio, pooler_depth=tower.num_pooler_layers, **clip)


@dataclass(frozen=True)
class Family:
    """`name` starts the names of transformers' classes. A family with `text` defaults matches pictures with texts."""

    name: str
    processor: str
    defaults: Section
    backbone: Callable[[Tower], Section] | None = None
    text: Section = field(default_factory=dict)


_CLIP = {"hidden_act": "quick_gelu", "layer_norm_eps": 1e-5}
_SIGLIP = {"hidden_act": "gelu_pytorch_tanh"}
FAMILIES = {
    "videomae": Family("VideoMAE", "VideoMAE", {"num_frames": 16, "layer_norm_eps": 1e-12}, _videomae),
    "timesformer": Family("Timesformer", "VideoMAE", {"num_frames": 8}, _timesformer),
    "vjepa2": Family(
        "VJEPA2", "VJEPA2", {"hidden_size": 1024, "num_hidden_layers": 24, "num_attention_heads": 16}, _vjepa2
    ),
    "vit": Family("ViT", "ViT", {"layer_norm_eps": 1e-12}, _vit),
    "dinov2": Family("Dinov2", "Bit", {"patch_size": 14}, _dinov2),
    "xclip": Family(
        "XCLIP",
        "VideoMAE",
        _CLIP | {"patch_size": 32, "num_frames": 8},
        text=_CLIP | {"hidden_size": 512, "intermediate_size": 2048, "num_attention_heads": 8},
    ),
    "siglip": Family("Siglip", "Siglip", _SIGLIP, text=_SIGLIP),
}
_CLASSIFIERS = ("forvideoclassification", "forimageclassification")
_HEADLESS = ("model", "forpretraining", "formaskedimagemodeling")


def family_of(config: Mapping[str, Any], where: str) -> tuple[Family, bool]:
    """The family, and whether the weights end in a classifier."""
    kind, listed = config.get("model_type"), config.get("architectures")
    architecture = str(listed[0]) if isinstance(listed, list) and listed else ""
    if family := FAMILIES.get(str(kind)):
        ending = architecture.lower().removeprefix(family.name.lower())
        if not architecture or ending in (("model",) if family.text else _CLASSIFIERS + _HEADLESS):
            return family, not family.text and ending not in _HEADLESS
    name = f"{architecture or config.get('architecture') or kind!s:.80}"
    raise WeightsError(
        f"{where} describes the architecture {name!r} (model_type: {kind!r:.80}), which Reelkit cannot open by itself. "
        f"It opens {', '.join(each.name for each in FAMILIES.values())}. For other weights, give a config with -c."
    )


def network_of(family: Family, config: Mapping[str, Any], where: str) -> Section:
    """The MODEL section, without the head's classes."""
    if family.backbone:
        backbone = family.backbone(tower_of(family.defaults, config, where))
        width = backbone["embed_dim"] * (2 if backbone.get("pooling") == "class_and_mean" else 1)
        head = {"name": "TimeSformerHead"} if "num_seg" in backbone else {"name": "ImageHead", "drop_ratio": 0}
        head = {**head, "in_channels": width}
    else:
        backbone, head = _text_matcher(family, config, where)
    framework = "RecognizerTransformer" if "num_seg" in backbone else "ImageRecognizer"
    return {"framework": framework, "backbone": backbone, "head": head}


def _text_matcher(family: Family, config: Mapping[str, Any], where: str) -> tuple[Section, Section]:
    vision, text = part_of(family.defaults, config, "vision", where), part_of(family.text, config, "text", where)
    if family is FAMILIES["siglip"]:
        head = {"name": "SigLIPHead", "in_channels": vision.hidden_size}
        return {"name": "SigLIP", **vision.sizes(), "act": vision.act}, head
    if vision.act != "quick_gelu":
        refuse(where, "hidden_act", vision.hidden_act, "It must be quick_gelu")
    prompts = parsed(_Prompts, config, where)
    width = prompts.projection_dim
    over_time = {"time_depth": vision.mit_num_hidden_layers, "time_heads": vision.mit_num_attention_heads}
    backbone = {"name": "XClip", **vision.sizes(), "num_seg": vision.num_frames, "out_channels": width, **over_time}
    return backbone | {"time_mlp_ratio": ratio_of(vision.mit_intermediate_size, width)}, {
        "name": "XClipHead",
        "in_channels": width,
        "depth": prompts.prompt_layers,
        "num_heads": prompts.prompt_num_attention_heads,
        "epsilon": text.layer_norm_eps,
        "patch_epsilon": vision.layer_norm_eps,
    }


def text_tower_in(folder: Path) -> Tower:
    config, where = read_settings(folder / HUB_SETTINGS), str(folder / HUB_SETTINGS)
    return part_of(family_of(config, where)[0].text, config, "text", where)
