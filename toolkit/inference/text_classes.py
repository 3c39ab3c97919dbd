"""Classes that are given as text: from what the user wrote to a model and the overrides of its config."""

import csv
import json
from collections.abc import Iterable, Mapping, Sequence

from toolkit.config.node import Config, section_at
from toolkit.errors import ConfigError
from toolkit.runs.description import Location

VIDEO_MODEL, IMAGE_MODEL = "microsoft/xclip-base-patch32", "google/siglip-base-patch16-224"
MOST_CLASSES = 2000

Classes = str | Sequence[str] | Mapping[str, str]


def with_classes(
    weights: Location | None, config: object, overrides: Iterable[str] | None, classes: Classes | None
) -> tuple[Location, list[str]]:
    """The weights and the overrides that stand for these arguments."""
    given = [overrides] if isinstance(overrides, str) else list(overrides or ())
    if classes is None:
        if not weights:
            raise ConfigError("Give weights, or classes as text.")
        return weights, given
    if config is not None:
        raise ConfigError("Classes as text take their settings from the model's own files. Leave out the config.")
    texts = texts_by_name(classes)
    lists = {"DATASET.class_names": list(texts), "MODEL.head.texts": list(texts.values())}
    stated = [f"{key}={json.dumps(values, ensure_ascii=False)}" for key, values in lists.items()]
    return weights or VIDEO_MODEL, [*stated, f"MODEL.head.num_classes={len(texts)}", *given]


def states_texts(overrides: Iterable[str]) -> bool:
    return any(override.startswith("MODEL.head.texts=") for override in overrides)


def texts_by_name(classes: Classes) -> dict[str, str]:
    """One string is a list with commas, where an entry is `TEXT` or `NAME=TEXT`. In a real list, each is a text."""
    if isinstance(classes, str):
        entries = [entry for row in csv.reader(classes.splitlines(), skipinitialspace=True) for entry in row]
        pairs = [(entry.partition("=")[0], entry.split("=", 1)[-1]) for entry in entries if entry.strip()]
    else:
        pairs = list(classes.items() if isinstance(classes, Mapping) else ((text, text) for text in classes))
    if not 2 <= len(pairs) <= MOST_CLASSES:
        raise ConfigError(
            f"--classes names {len(pairs)} class(es). The model chooses one, so give from 2 to {MOST_CLASSES:,}, "
            'and include what it will usually see: "a fight,people walking".'
        )
    texts: dict[str, str] = {}
    for name, text in ((" ".join(str(side).split()) for side in pair) for pair in pairs):
        if not (name and text and f"{name}{text}".isprintable()):
            raise ConfigError(f"--classes: {f'{name}={text}'!r:.80} has an empty side or an invisible character.")
        if name in texts:
            raise ConfigError(f"--classes names {name!r:.80} twice. Give each class once.")
        texts[name] = text
    return texts


def require_a_choice(cfg: Config) -> None:
    if cfg.DATASET.get("multi_label") and section_at(cfg, "MODEL", "head").get("name") == "XClipHead":
        raise ConfigError(
            "X-CLIP only compares its texts with each other, so DATASET.multi_label does not apply. "
            f"To score each text on single frames, add -w {IMAGE_MODEL}."
        )
