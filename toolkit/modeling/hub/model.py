"""A Hugging Face model, by name or in a folder, as one of our configs."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, Field

from toolkit.config.limits import LIMITS
from toolkit.config.node import Config, copied
from toolkit.errors import WeightsError
from toolkit.modeling.hub.networks import TOKENIZER, Family, family_of, network_of
from toolkit.modeling.hub.processors import IMAGE_FILES, VIDEO_FILES, processor_in, transform_of
from toolkit.modeling.hub.stated import parsed, refuse
from toolkit.modeling.weights import hub
from toolkit.modeling.weights.hub_files import HUB_SETTINGS, WEIGHT_FILES, read_settings, weights_in
from toolkit.modeling.weights.locate import hub_name, hub_revisions, locate
from toolkit.target import Target

Source = str | os.PathLike[str]


class _Labels(BaseModel):
    id2label: dict[int, str | int] | None = None
    num_labels: int = Field(2, le=LIMITS["num_classes"])
    problem_type: Literal["single_label_classification", "multi_label_classification"] | None = None


@dataclass(frozen=True)
class HubModel:
    """`config` has class names only if the model `classifies`. One that `reads_text` gets them from the user."""

    config: Config
    classifies: bool
    reads_text: bool


def is_hub_model(source: Source) -> bool:
    """Whether it is a name on the hub, or weights with a config.json beside them. Nothing is downloaded."""
    path = Path(os.path.expanduser(source))
    weights = weights_in(path) if os.path.isdir(path) else path
    return bool(
        hub_name(source) or (weights and weights.name in WEIGHT_FILES and weights.with_name(HUB_SETTINGS).is_file())
    )


def open_hub_model(source: Source) -> HubModel:
    name = hub_name(source)
    where = f"{source}: its {HUB_SETTINGS}"
    if name and not hub.cached_weights(name):  # An unknown architecture is refused before gigabytes are fetched.
        family_of(read_settings(hub.fetch(name, HUB_SETTINGS)), where)
    files = _Files(source, name, locate(source))
    settings = read_settings(files.first(HUB_SETTINGS))
    family, classifies = family_of(settings, where)
    network = network_of(family, settings, where)
    if family.text:
        files.first(TOKENIZER)
    title = name.partition("@")[0].rpartition("/")[2] if name else Path(os.path.abspath(files.weights)).parent.name
    stages = _stages(files, family, network["backbone"])
    config = Config(
        model_name=re.sub(r"[^\w.-]+", "_", title).strip(".") or "model",
        MODEL=network,
        DATASET={"batch_size": 2 if "sample" in stages else 16},
        PIPELINE={"valid": stages, "test": stages},
        hub_revisions=hub_revisions([source]) or None,
    )
    if classifies:
        config.DATASET.update(_classes(settings, where))
        config.MODEL.head.num_classes = len(config.DATASET.class_names)
    return HubModel(copied(config), classifies, bool(family.text))


@dataclass(frozen=True)
class _Files:
    source: Source
    name: str | None
    weights: Path

    def first(self, *files: str) -> Path:
        if self.name:
            return hub.fetch(self.name, *files, revision=hub.revision_of(self.weights))
        for file in map(self.weights.with_name, files):
            if file.is_file():
                return file
        raise WeightsError(
            f"{self.source} has no {files[-1]}. Save the model's processor into the folder, or give a config with -c."
        )


def _stages(files: _Files, family: Family, backbone: Mapping[str, Any]) -> dict[str, Any]:
    frames = backbone.get("num_seg")
    names = VIDEO_FILES if frames else IMAGE_FILES
    file = files.first(*names)
    if (settings := processor_in(read_settings(file), file.name)) is None:
        settings = read_settings(file := files.first(*names[1:]))
    side = None if backbone["name"] == "DINOv2" else backbone["img_size"]  # It alone resizes its places to fit.
    transform = transform_of(settings, family.processor, side, f"{files.source}: its {file.name}")
    if not frames:
        return {"transform": [*transform, {"Image2Array": None}]}
    sampler = {"name": "EvenSampler", "num_frames": frames}
    return {"sample": sampler, "transform": [*transform, {"Image2Array": {"data_format": "cthw"}}]}


def _classes(settings: Mapping[str, Any], where: str) -> dict[str, Any]:
    labels = parsed(_Labels, settings, where)
    names = labels.id2label or {number: f"LABEL_{number}" for number in range(labels.num_labels)}
    if len(names) < 2 or sorted(names) != list(range(len(names))):
        refuse(where, "id2label", names, "It must name two or more classes, numbered from 0")
    target = Target.of([names[number] for number in sorted(names)])
    several = labels.problem_type == "multi_label_classification"
    return {"class_names": target.class_names, "multi_label": several or None}
