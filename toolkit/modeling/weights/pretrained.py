"""`pretrained:`, which starts a backbone from an image checkpoint or from another recognizer."""

import logging
import os

import numpy as np
from paddle import nn

from toolkit.errors import WeightsError
from toolkit.modeling.weights.files import read_arrays
from toolkit.modeling.weights.locate import locate
from toolkit.modeling.weights.state import assign

log = logging.getLogger(__name__)

BACKBONE_PREFIXES = ("backbone.", "Student.0.")


def load_pretrained(backbone: nn.Layer, source: str | os.PathLike[str]) -> None:
    """Fill `backbone`, except for its classifier and the weights that it says start fresh."""
    try:
        arrays = translated(backbone, _backbone_part(read_arrays(locate(source))), source)
    except WeightsError as error:
        raise WeightsError(f"MODEL.backbone.pretrained: {error}") from error
    classifier = _classifier_names(backbone)
    starts_fresh = getattr(backbone, "starts_fresh", lambda name: False)
    assign(
        backbone,
        {name: array for name, array in arrays.items() if name not in classifier},
        title=f"MODEL.backbone.pretrained: {source} does not fit this {type(backbone).__name__}",
        remedy="Give weights of the same architecture and size, or train from scratch with `pretrained: null`.",
        optional=lambda name: name in classifier or starts_fresh(name),
    )
    log.info("Started %s from %s", type(backbone).__name__, source)


def translated(backbone: nn.Layer, arrays: dict[str, np.ndarray], source: object) -> dict[str, np.ndarray]:
    if not hasattr(backbone, "translate"):
        return arrays
    try:
        return dict(backbone.translate(arrays))
    except (ValueError, LookupError) as error:
        raise WeightsError(
            f"{source} does not fit this {type(backbone).__name__} ({type(error).__name__}: {error}). "
            "Give weights of the same architecture and size."
        ) from error


def under(prefix: str, arrays: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    return {name.removeprefix(prefix): array for name, array in arrays.items() if name.startswith(prefix)}


def _backbone_part(arrays: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    return next(filter(None, (under(prefix, arrays) for prefix in BACKBONE_PREFIXES)), arrays)


def _classifier_names(backbone: nn.Layer) -> set[str]:
    layer = getattr(backbone, "classifier_layer", None)
    own = set() if layer is None else {id(parameter) for parameter in layer.parameters()}
    return {name for name, value in backbone.state_dict().items() if id(value) in own}
