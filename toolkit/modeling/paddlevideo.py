"""The helpers that components written for PaddleVideo import, under their names there."""

import os
from typing import Any

from paddle import nn

from toolkit.modeling.losses import BaseWeightedLoss
from toolkit.modeling.recognizer_base import Recognizer as BaseRecognizer
from toolkit.modeling.weights.pretrained import load_pretrained

__all__ = ["BaseRecognizer", "BaseWeightedLoss", "load_ckpt", "weight_init_"]


def load_ckpt(model: nn.Layer, weight_path: str | os.PathLike[str]) -> None:
    """Fill a backbone as `pretrained:` does."""
    load_pretrained(model, weight_path)


def weight_init_(
    layer: nn.Layer,
    func: str,
    weight_name: str | None = None,
    bias_name: str | None = None,
    bias_value: float = 0.0,
    **arguments: Any,
) -> None:
    """Draw the weight from `paddle.nn.initializer.<func>`, and fill the bias. The two names are not used."""
    starts = {"weight": getattr(nn.initializer, func)(**arguments), "bias": nn.initializer.Constant(bias_value)}
    for name, start in starts.items():
        if (parameter := getattr(layer, name, None)) is not None:
            start(parameter)
