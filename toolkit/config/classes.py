"""The class count, in whichever component owns the classifier."""

from collections.abc import Iterator, Mapping
from typing import Any

from toolkit.config.limits import LIMITS
from toolkit.config.node import Config, copied
from toolkit.errors import ConfigError
from toolkit.registry import BACKBONES, HEADS, RECOGNIZERS, place

_KEYS = ("num_classes", "class_num")


def class_count(model: Mapping[str, Any]) -> int | None:
    for node, key, default in _owners(model):
        count = node.get(key, default)
        if count is not None and not (isinstance(count, int) and 2 <= count <= LIMITS[key]):
            raise ConfigError(
                f"{place(node, key, class_count_key(model).rpartition('.')[0])} is {count!r:.80}; "
                f"it must be a whole number from 2 to {LIMITS[key]:,}, without quotes."
            )
        return count
    return None


def class_count_key(model: Mapping[str, Any]) -> str:
    """The key to name in a message."""
    for node, key, _ in _owners(model):
        return ".".join(["MODEL", *(part for part in ("head", "backbone") if model.get(part) is node), key])
    return "MODEL.head.num_classes"


def with_class_count(model: Config, count: int) -> Config:
    resized: Config = copied(model)
    owners = list(_owners(resized))
    if not owners:
        raise ConfigError("MODEL: no part takes num_classes, so the class count cannot follow the data.")
    for node, key, _ in owners:
        node[key] = count
    return resized


def _owners(model: Any) -> Iterator[tuple[Any, str, Any]]:
    """Each (section, key, default) that sizes a classifier: one, or one for each model of a distillation."""
    if isinstance(model.get("models"), list):
        for named in model["models"]:
            for member in named.values() if isinstance(named, Mapping) else ():
                yield from _owners(member) if isinstance(member, Mapping) else ()
        return
    for node, registry, name_key in (
        (model.get("head"), HEADS, "name"),
        (model.get("backbone"), BACKBONES, "name"),
        (model, RECOGNIZERS, "framework"),
    ):
        if isinstance(node, Mapping) and node.get(name_key) in registry:
            defaults = registry.parameters(node[name_key]).defaults
            if keys := [key for key in _KEYS if key in node] or [key for key in _KEYS if key in defaults]:
                yield node, keys[0], defaults.get(keys[0])
                return
