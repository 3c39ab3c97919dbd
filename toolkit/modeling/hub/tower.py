"""One transformer as a config.json states it."""

from collections.abc import Mapping
from typing import Any, Literal

from pydantic import BaseModel, Field, PositiveFloat, PositiveInt, field_validator

from toolkit.modeling.argument_types import Activation, Rate
from toolkit.modeling.hub.stated import Square, parsed, refuse

Section = dict[str, Any]

_ACTIVATIONS: dict[str, Activation] = {
    **dict.fromkeys(["gelu", "gelu_python"], "gelu"),
    **dict.fromkeys(["gelu_new", "gelu_fast", "gelu_pytorch_tanh", "gelu_python_tanh", "gelu_accurate"], "gelu_tanh"),
    **dict.fromkeys(["silu", "swish"], "silu"),
    "quick_gelu": "quick_gelu",
    "relu": "relu",
}


class Tower(BaseModel):
    """A transformer under transformers' keys. A file leaves out those that have its family's default."""

    hidden_size: PositiveInt = 768
    num_hidden_layers: PositiveInt = 12
    num_attention_heads: PositiveInt = 12
    intermediate_size: PositiveInt = 3072
    mlp_ratio: PositiveFloat = 4
    hidden_act: str = "gelu"
    layer_norm_eps: float = Field(1e-6, gt=0, le=1e-3)  # The most that Paddle allows.
    qkv_bias: bool = True
    head_dim: int | None = None
    pruned_heads: dict | None = Field(None, max_length=0)
    image_size: Square = 224
    patch_size: Square = 16
    num_channels: Literal[3] = 3
    in_chans: Literal[3] = 3
    num_frames: PositiveInt = 1
    tubelet_size: PositiveInt = 2
    hidden_dropout_prob: Rate = 0
    attention_probs_dropout_prob: Rate = 0
    drop_path_rate: Rate = 0
    # Each of the rest belongs to one family.
    use_swiglu_ffn: bool = False
    attention_type: Literal["divided_space_time", "joint_space_time"] = "divided_space_time"
    qv_bias: bool = True
    use_mean_pooling: bool = True
    crop_size: Square = 256
    frames_per_clip: PositiveInt = 64
    num_pooler_layers: int = Field(3, ge=0, le=256)
    mit_num_hidden_layers: int = Field(1, ge=1, le=256)
    mit_num_attention_heads: PositiveInt = 8
    mit_intermediate_size: PositiveInt = 2048
    vision_use_head: Literal[True] = True

    @field_validator("hidden_act")
    @classmethod
    def _require_a_known_activation(cls, name: str) -> str:
        if name not in _ACTIVATIONS:
            raise ValueError(f"It must be one of {', '.join(_ACTIVATIONS)}")
        return name

    @property
    def act(self) -> Activation:
        return _ACTIVATIONS[self.hidden_act]

    @property
    def ratio(self) -> float:
        return ratio_of(self.intermediate_size, self.hidden_size)

    def sizes(self) -> Section:
        return {
            "img_size": self.image_size,
            "patch_size": self.patch_size,
            "embed_dim": self.hidden_size,
            "depth": self.num_hidden_layers,
            "num_heads": self.num_attention_heads,
            "mlp_ratio": self.ratio,
            "epsilon": self.layer_norm_eps,
        }

    def backbone(self, name: str, **own: Any) -> Section:
        drops = {"drop_rate": self.hidden_dropout_prob, "attn_drop_rate": self.attention_probs_dropout_prob}
        common = {"qkv_bias": self.qkv_bias, "act": self.act, "drop_path_rate": self.drop_path_rate}
        return {"name": name, **self.sizes(), **common, **drops, **own}


def activation_of(config: Mapping[str, Any]) -> Activation | None:
    return "swiglu" if config.get("use_swiglu_ffn") else _ACTIVATIONS.get(str(config.get("hidden_act")))


def part_of(defaults: Section, config: Mapping[str, Any], part: str, where: str) -> Tower:
    """Old files may hold a second section, which wins."""
    values = config.get(f"{part}_config_dict") or config.get(f"{part}_config") or {}
    if not isinstance(values, dict):
        refuse(where, f"{part}_config", values, "It must hold keys")
    return tower_of(defaults, values, where)


def tower_of(defaults: Section, values: Mapping[str, Any], where: str) -> Tower:
    tower = parsed(Tower, {**defaults, **values}, where)
    if tower.hidden_size != tower.num_attention_heads * (
        tower.head_dim or tower.hidden_size // tower.num_attention_heads
    ):
        key = "head_dim" if tower.head_dim else "num_attention_heads"
        refuse(where, key, values.get(key), "The heads must share hidden_size evenly")
    return tower


def ratio_of(hidden: int, width: int) -> float:
    """Blocks round `width * ratio` down, and a quotient may fall just short."""
    return hidden / width if int(width * (hidden / width)) == hidden else (hidden + 0.5) / width
