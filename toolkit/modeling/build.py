"""From a config's MODEL section to a model."""

from collections.abc import Mapping
from typing import Any

from paddle import nn

from toolkit.config.node import with_values
from toolkit.modeling.contract import Backbone, as_backbone
from toolkit.modeling.cpu.convolution import accelerate_convolutions
from toolkit.modeling.cpu.linear import accelerate_linears
from toolkit.modeling.recognizer_base import Recognizer
from toolkit.modeling.weights.pretrained import load_pretrained
from toolkit.registry import RECOGNIZERS


def build_model(cfg: Mapping[str, Any], pretrained: bool = True) -> nn.Layer:
    """Build a recognizer, which is a Paddle layer.

    Args:
        cfg: A MODEL section.
        pretrained: Whether to read the weights that it names under `pretrained`.

    Example:
        >>> scores = build_model(cfg.MODEL)(batch.to_model(), mode="test")
    """
    section = cfg if pretrained else with_values(cfg, "pretrained", lambda _: None)
    model = RECOGNIZERS.build(section, where="MODEL", key="framework")
    for layer in model.sublayers(include_self=True) if pretrained else ():
        if isinstance(layer, Recognizer) and _awaits_weights(as_backbone(layer.backbone)):
            load_pretrained(layer.backbone, layer.backbone.pretrained)
    accelerate_convolutions(model)
    accelerate_linears(model)
    return model


def _awaits_weights(backbone: Backbone) -> bool:
    # A backbone written for PaddleVideo has read its own file by now, in `init_weights`.
    reads_its_own = backbone.init_weights and not backbone.translate
    return isinstance(backbone.pretrained, str) and bool(backbone.pretrained.strip()) and not reads_its_own
