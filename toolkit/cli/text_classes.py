"""--classes: which model matches the texts."""

import logging
from argparse import Namespace

from toolkit.inference.text_classes import IMAGE_MODEL, VIDEO_MODEL, with_classes
from toolkit.loader.given_data import holds_images
from toolkit.loader.sources.media_kind import are_images

log = logging.getLogger(__name__)


def apply_classes(flags: Namespace, overrides: list[str]) -> list[str]:
    """Names the model in `flags`, and returns the overrides that give it its classes."""
    weights = flags.weights
    if not weights:
        images = are_images(flags.predict) if flags.predict else flags.data and holds_images(flags.data)
        weights = IMAGE_MODEL if images else VIDEO_MODEL
    chosen, overrides = with_classes(weights, flags.config, overrides, flags.classes)
    if not flags.weights:
        kind = "images" if images else f"videos. For photos, add -w {IMAGE_MODEL}"
        log.info("The classes are matched by %s, the model for %s.", chosen, kind)
    flags.weights = chosen
    return overrides
