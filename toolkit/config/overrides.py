"""`-o a.b.0.c=value`."""

import re
from collections.abc import Iterable
from typing import Any

from toolkit.config.node import Config
from toolkit.config.syntax import MAX_DEPTH, parse_yaml
from toolkit.errors import ConfigError


def apply_overrides(cfg: Config, overrides: Iterable[str] | None) -> None:
    for override in [overrides] if isinstance(overrides, str) else overrides or ():
        _apply(cfg, override)


def _apply(cfg: Config, override: str) -> None:
    source = f"-o {override}"
    path, equals, text = override.partition("=")
    keys = path.strip().split(".")
    if not equals or not all(keys) or len(keys) > MAX_DEPTH:
        raise ConfigError(f"{source}: write KEY=VALUE, such as -o DATASET.batch_size=8.")
    node: Any = cfg
    for depth, key in enumerate(keys):
        where = ".".join(keys[:depth])
        is_last = depth == len(keys) - 1
        if isinstance(node, list):
            index = _index(node, key, source, where)
            if is_last:
                node[index] = _value(text, source)
            node = node[index]
        elif isinstance(node, Config):
            if is_last or node.get(key) is None:
                node.set_from(source, key, _value(text, source) if is_last else Config())
            node = node[key]
        else:
            raise ConfigError(f"{source}: {where} is the value {node!r}, and has no key {key}.")


def _index(items: list[Any], key: str, source: str, where: str) -> int:
    if key not in map(str, range(-len(items), len(items))):
        raise ConfigError(f"{source}: {where} is a list of {len(items)}; give a position from 0, not '{key}'.")
    return int(key)


def _value(text: str, source: str) -> Any:
    if re.search(r"[\udc80-\udcff]", text):  # A path with bytes that are not UTF-8, which YAML cannot hold.
        return text.strip()
    value = parse_yaml(text, source, numbered=False)
    # A path may hold " #", which would start a comment.
    return text.strip() if isinstance(value, str) and text.strip().startswith(value) and value else value
