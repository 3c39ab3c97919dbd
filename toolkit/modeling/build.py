"""From a config's MODEL section to a model."""

from collections.abc import Mapping
from typing import Any

from paddle import nn

from toolkit.modeling.cpu.convolution import accelerate_convolutions
from toolkit.modeling.recognizer_base import Recognizer
from toolkit.modeling.weights.pretrained import load_pretrained
from toolkit.registry import RECOGNIZERS


def build_model(cfg: Mapping[str, Any], pretrained: bool = True) -> nn.Layer:
    """Build the recognizer that `cfg.framework` names. With `pretrained=False`, no weight file is read."""
    model = RECOGNIZERS.build(cfg if pretrained else _without_pretrained(cfg), where="MODEL", key="framework")
    for layer in model.sublayers(include_self=True) if pretrained else ():
        if isinstance(layer, Recognizer) and _awaits_weights(layer.backbone):
            load_pretrained(layer.backbone, layer.backbone.pretrained)
    accelerate_convolutions(model)
    return model


def _awaits_weights(backbone: nn.Layer) -> bool:
    source = getattr(backbone, "pretrained", None)
    # A backbone written for PaddleVideo has read its own file by now, in `init_weights`.
    reads_its_own = hasattr(backbone, "init_weights") and not hasattr(backbone, "translate")
    return isinstance(source, str) and bool(source.strip()) and not reads_its_own


def _without_pretrained(node: Any) -> Any:
    if isinstance(node, dict):
        return type(node)(
            {key: None if key == "pretrained" else _without_pretrained(child) for key, child in node.items()}
        )
    return [_without_pretrained(child) for child in node] if isinstance(node, list) else node
