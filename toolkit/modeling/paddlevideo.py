"""The helpers that components written for PaddleVideo import, under their names there."""

import os
from typing import Any

from paddle import nn

from toolkit.modeling.losses import BaseWeightedLoss
from toolkit.modeling.recognizer_base import Recognizer as BaseRecognizer
from toolkit.modeling.weights.pretrained import load_pretrained

__all__ = ["BaseRecognizer", "BaseWeightedLoss", "load_ckpt", "weight_init_"]


def load_ckpt(model: nn.Layer, weight_path: str | os.PathLike[str]) -> None:
    """Fill a backbone as `pretrained:` does.

    Args:
        model: The backbone.
        weight_path: A file, a hub name or an https URL.

    Example:
        >>> load_ckpt(self, self.pretrained)  # In `init_weights`.
    """
    load_pretrained(model, weight_path)


def weight_init_(
    layer: nn.Layer,
    func: str,
    weight_name: str | None = None,
    bias_name: str | None = None,
    bias_value: float = 0.0,
    **arguments: Any,
) -> None:
    """Draw the weight from `paddle.nn.initializer.<func>`, and fill the bias.

    Args:
        layer: Its `weight` and `bias` are set, if it has them.
        func: The initializer's name, which is given the other `arguments`.
        weight_name, bias_name: Not used.
        bias_value: The value of every bias.

    Example:
        >>> weight_init_(self.fc, "Normal", std=0.01)
    """
    starts = {"weight": vars(nn.initializer)[func](**arguments), "bias": nn.initializer.Constant(bias_value)}
    for name, parameter in layer.named_parameters(include_sublayers=False):
        if name in starts:
            starts[name](parameter)
