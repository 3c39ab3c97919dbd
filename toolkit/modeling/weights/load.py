"""Loading a whole model."""

import logging
import os
import re
from pathlib import Path

import numpy as np
from paddle import nn

from toolkit.modeling.contract import NamesClassifier, as_backbone, as_head
from toolkit.modeling.weights.files import has_hub_format, read_arrays
from toolkit.modeling.weights.locate import locate
from toolkit.modeling.weights.pretrained import translated, under
from toolkit.modeling.weights.settings import check_settings
from toolkit.modeling.weights.state import assign, fits, state_arrays

__all__ = ["load_weights", "state_arrays"]

log = logging.getLogger(__name__)

_IMAGE_CLASSIFIER = re.compile(r"(?:fc|out|head|classifier(?:\.1)?)\.(weight|bias)")


def load_weights(model: nn.Layer, source: str | os.PathLike[str], *, replace_classifier: bool = False) -> None:
    """Set every weight of `model`, or raise a WeightsError and set none.

    Args:
        model: What `build_model` returns, or any Paddle layer.
        source: A file, a Hugging Face model's folder, a hub name or an https URL.
        replace_classifier: Whether the model keeps its own classifier if the file's is for another number of classes.

    Example:
        >>> model = build_model(cfg.MODEL, pretrained=False)
        >>> load_weights(model, "output/quickstart/quickstart_best.pdparams")
    """
    path = locate(source)
    arrays = _in_own_names(model, read_arrays(path), path)
    for layer in (model, *model.children()):
        check_settings(layer, path, source, whole_model=True)
    state = model.state_dict()
    classifier = model.classifier_names() if isinstance(model, NamesClassifier) else []
    resized = [name for name in classifier if name in arrays and not fits(arrays[name], state[name])]
    replaced = set(classifier) if resized and replace_classifier else set()
    remedy = "Use the config that these weights were trained with, or give a backbone's weights as its `pretrained`."
    if resized and not replaced:
        remedy = "If they are for other classes, set the model's class count to theirs, or fine-tune with -w."
    derived = {f"{name}.{key}" for name, part in model.named_children() for key in as_backbone(part).derived}
    assign(
        model,
        {name: array for name, array in arrays.items() if name not in replaced},
        title=f"{source} does not fit the model",
        remedy=remedy,
        optional=(replaced | derived).__contains__,
    )
    if replaced:
        log.warning(
            "The classifier in %s is of another size (%s is %s), so it is replaced by a new one for %d classes",
            *(source, resized[0], list(arrays[resized[0]].shape), model.num_classes),
        )


def _in_own_names(model: nn.Layer, arrays: dict[str, np.ndarray], path: Path) -> dict[str, np.ndarray]:
    """Also accept a distillation checkpoint's student, and an image classifier from another library."""
    if "backbone" not in dict(model.named_children()) or under("backbone.", arrays):
        return arrays
    if student := under("Student.0.", arrays):
        return _prefixed("backbone.", student) | _prefixed("head.", under("Student.1.", arrays))
    own = _prefixed("backbone.", translated(model.backbone, arrays, path))
    if translate_head := as_head(model.head).translate_folder:
        return own | _prefixed("head.", translate_head(arrays, path.parent))
    targets = {name.rpartition(".")[2]: name for name in model.classifier_names() if name.startswith("head.")}
    # PyTorch stores a linear layer as [out, in], and Paddle as [in, out].
    from_torch = has_hub_format(path) and not any(name.endswith("._variance") for name in arrays)
    for name, array in arrays.items():
        if (match := _IMAGE_CLASSIFIER.fullmatch(name)) and match[1] in targets:
            own.pop(f"backbone.{name}", None)
            own[targets[match[1]]] = array.T if from_torch else array
    return own


def _prefixed(prefix: str, arrays: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    return {prefix + name: array for name, array in arrays.items()}
