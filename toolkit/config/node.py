"""The config's container."""

import os
from collections.abc import Callable, Mapping
from typing import Any


class Config(dict[str, Any]):
    """A mutable dict with attribute access, which remembers the line that set each key."""

    def __init__(self, *mappings: Any, **values: Any) -> None:
        super().__init__()
        self.update(*mappings, **values)

    def __getattr__(self, key: str) -> Any:
        try:
            return self[key]
        except KeyError:
            raise AttributeError(f"the config has no key {key!r} here") from None

    def __setattr__(self, key: str, value: Any) -> None:
        self[key] = value

    def __delattr__(self, key: str) -> None:
        del self[key]

    def __setitem__(self, key: str, value: Any) -> None:
        super().__setitem__(key, _as_node(value))
        if key == "model_name" and self.source_of("output_dir") == f"the default {self.get('output_dir')}":
            self.set_default_output_dir()

    def set_default_output_dir(self) -> None:
        """The default is marked as such, so that it follows a `model_name` that is changed later."""
        default = os.path.join("output", str(self["model_name"]))
        self.set_from(f"the default {default}", "output_dir", default)

    def update(self, *mappings: Any, **values: Any) -> None:
        for key, value in dict(*mappings, **values).items():
            self[key] = value

    def setdefault(self, key: str, default: Any = None) -> Any:
        if key not in self:
            self[key] = default
        return self[key]

    def copy(self) -> "Config":
        twin = Config()
        for key, value in self.items():
            twin.set_from(self.source_of(key), key, value)
        return twin

    def set_from(self, source: str | None, key: str, value: Any) -> None:
        self[key] = value
        vars(self).setdefault("_sources", {})[key] = source

    def source_of(self, key: str) -> str | None:
        source: str | None = vars(self).get("_sources", {}).get(key)
        return source


def _as_node(value: Any) -> Any:
    if isinstance(value, dict) and not isinstance(value, Config):
        return Config(value)
    if isinstance(value, list) and any(type(item) is dict for item in value):
        return [_as_node(item) for item in value]
    return value


def section_at(node: object, *keys: str) -> Config:
    """The section that `keys` lead to, or an empty one."""
    for key in keys:
        node = node.get(key) if isinstance(node, Config) else None
    return node if isinstance(node, Config) else Config()


def copied(node: Any) -> Any:
    """A copy of every section and list, with its line numbers. Objects that a caller has put in are shared."""
    return with_values(node, "", lambda value: value)


def with_values(node: Any, key: str, change: Callable[[Any], Any]) -> Any:
    """A copy in which each value of `key`, at any depth, has gone through `change`."""
    if isinstance(node, dict):
        twin = Config()
        for name, value in node.items():
            source = node.source_of(name) if isinstance(node, Config) else None
            twin.set_from(source, name, change(value) if name == key else with_values(value, key, change))
        return twin
    return [with_values(item, key, change) for item in node] if isinstance(node, list) else node


def plain(node: Any) -> Any:
    """A deep copy in the containers that JSON and YAML know."""
    if isinstance(node, Mapping):
        return {key: plain(value) for key, value in node.items()}
    if isinstance(node, list | tuple):
        return [plain(item) for item in node]
    return os.fspath(node) if isinstance(node, os.PathLike) else node
