"""The config that fine-tunes a Hugging Face model."""

import os
import re
from collections.abc import Iterable
from pathlib import Path

from toolkit.config.node import Config, copied
from toolkit.config.read import read_config
from toolkit.config.resolve import checked
from toolkit.errors import ConfigError
from toolkit.modeling.hub.model import open_hub_model
from toolkit.modeling.weights.locate import hub_name
from toolkit.runs.description import Location

# The earlier blocks are general, and leaving them frozen saves most of the time and the memory of a step.
_BLOCKS_TRAINED = 4
_CROP_AREAS = [0.6, 1.0]
_HEAD_DEVIATION = 0.001


def fine_tuning_config(weights: Location, data: Location | None, overrides: Iterable[str]) -> Config:
    """The backbone starts from `pretrained`, so that the run's config.yaml repeats it. The data is not in it yet."""
    model = open_hub_model(weights)
    if model.reads_text:
        raise ConfigError(f"{weights} takes its classes as text, and is not fine-tuned. To train, leave out -w.")
    cfg = read_config("base/fine_tune")
    cfg.update(model.config)
    if data:
        cfg.model_name += "_" + re.sub(r"[^\w-]+", "_", Path(os.path.abspath(data)).stem)
    backbone, name = cfg.MODEL.backbone, hub_name(weights)
    if name:
        repository = name.partition("@")[0]
        backbone.pretrained = f"hf://{repository}@{cfg.hub_revisions[repository]}"
    else:
        backbone.pretrained = os.path.abspath(os.path.expanduser(weights))
    backbone.frozen_blocks = max(backbone.depth - _BLOCKS_TRAINED, 0)
    cfg.MODEL.head.update(std=_HEAD_DEVIATION, num_classes=cfg.MODEL.head.get("num_classes", 2))
    if not model.classifies and backbone.get("pooling") == "first":
        backbone.pooling = "mean"  # Pretraining gave the first token no special part.
    if backbone.name == "VJEPA2" and not model.classifies:
        cfg.OPTIMIZER.lr_factors["backbone.pooler"] = 0.2  # It starts from nothing.
    cfg.DATASET.pop("multi_label", None)  # The new data decides.
    cfg.PIPELINE.train = _augmented(cfg.PIPELINE.test)
    return checked(cfg, overrides)


def keeps_classifier(before: Config, after: Config) -> bool:
    """Whether the data has exactly the model's own classes, so that its last layer is worth starting from."""
    return bool(before.DATASET.get("class_names") == after.DATASET.get("class_names"))


def _augmented(test: Config) -> Config:
    """Nothing is mirrored, because a direction may be the class."""
    stages: Config = copied(test)
    *_, last, normalising, arranging = stages.transform
    side = last.CenterCrop.target_size if "CenterCrop" in last else min(last.ScaleTo.width, last.ScaleTo.height)
    crop = {"target_size": side, "area_range": _CROP_AREAS, "backend": "pillow"}
    stages.transform = [{"RandomResizedCrop": crop}, normalising, arranging]
    if "sample" in stages:
        stages.sample.random = True
    return stages
