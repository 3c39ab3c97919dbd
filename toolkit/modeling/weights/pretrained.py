"""`pretrained:`, which starts a backbone from an image checkpoint or from another recognizer."""

import logging
import os

import numpy as np
from paddle import nn

from toolkit.errors import WeightsError
from toolkit.modeling.contract import as_backbone
from toolkit.modeling.weights.files import read_arrays
from toolkit.modeling.weights.locate import locate
from toolkit.modeling.weights.settings import check_settings
from toolkit.modeling.weights.state import assign, keys_of

log = logging.getLogger(__name__)

BACKBONE_PREFIXES = ("backbone.", "Student.0.")


def load_pretrained(backbone: nn.Layer, source: str | os.PathLike[str], where: str = "MODEL.backbone") -> None:
    """Fill `backbone`, except for its classifier and the weights that it says start fresh."""
    try:
        path = locate(source)
        arrays = translated(backbone, _backbone_part(read_arrays(path)), source)
        check_settings(backbone, path, source)
    except WeightsError as error:
        raise WeightsError(f"{where}.pretrained: {error}") from error
    offers = as_backbone(backbone)
    classifier = [] if offers.classifier_layer is None else keys_of(offers.classifier_layer, backbone)
    assign(
        backbone,
        {name: array for name, array in arrays.items() if name not in classifier},
        title=f"{where}.pretrained: {source} does not fit this {type(backbone).__name__}",
        remedy="Give weights of the same architecture and size, or train from scratch with `pretrained: null`.",
        optional=lambda name: name in classifier or bool(offers.starts_fresh and offers.starts_fresh(name)),
    )
    log.info("Started %s from %s", type(backbone).__name__, source)


def translated(backbone: nn.Layer, arrays: dict[str, np.ndarray], source: object) -> dict[str, np.ndarray]:
    translate = as_backbone(backbone).translate
    try:
        return dict(translate(arrays)) if translate else arrays
    except (ValueError, LookupError) as error:
        raise WeightsError(
            f"{source} does not fit this {type(backbone).__name__} ({type(error).__name__}: {error}). "
            "Give weights of the same architecture and size."
        ) from error


def under(prefix: str, arrays: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    return {name.removeprefix(prefix): array for name, array in arrays.items() if name.startswith(prefix)}


def _backbone_part(arrays: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    return next(filter(None, (under(prefix, arrays) for prefix in BACKBONE_PREFIXES)), arrays)
