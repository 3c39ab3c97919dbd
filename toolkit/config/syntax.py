"""YAML text to values: with line numbers, within limits, and with no tag that runs code."""

import copy
import re
from collections.abc import Iterator
from typing import Any

import yaml

from toolkit.config.node import Config
from toolkit.errors import ConfigError

MAX_DEPTH = 32
MAX_VALUES = 200_000

_WORDS = {
    **dict.fromkeys(["", "~", "null", "Null", "NULL", "None"], None),
    **{form: True for word in ("true", "yes", "on") for form in (word, word.title(), word.upper())},
    **{form: False for word in ("false", "no", "off") for form in (word, word.title(), word.upper())},
}
_INTEGER = re.compile(r"[-+]?[0-9]{1,30}(_[0-9]{3}){0,9}")
_FLOAT = re.compile(r"[-+]?([0-9]{1,30}(\.[0-9]*)?|\.[0-9]+)([eE][-+]?[0-9]{1,3})?")
_SLIPS = {
    r" *\t": "is indented with a tab. YAML allows only spaces; replace the tabs.",
    r"\s*```": "is a Markdown code fence. Delete the lines that start with ```.",
    r"[\w -]*:?[\xa0\u3000]": "has a no-break or full-width space, as pasted text often does. Type a plain space.",
    r"[\w -]*\uff1a": "has a full-width colon. Type a plain colon and a space.",
}
_TAG_PREFIX = "tag:yaml.org,2002:"
_HARMLESS_TAGS = {None, "!", *(_TAG_PREFIX + tag for tag in ("str", "int", "float", "bool", "null", "map", "seq"))}


def scalar(text: str) -> Any:
    """An unquoted value. Unlike in PyYAML, `1e-4` is a number, `None` is null and `010` is ten."""
    if text in _WORDS:
        return _WORDS[text]
    if _INTEGER.fullmatch(text):
        return int(text)
    return float(text) if _FLOAT.fullmatch(text) else text


def parse_yaml(text: str, name: str, *, numbered: bool = True) -> Any:
    # A path's bytes that are not UTF-8 are stored as escapes, which only the slower parser accepts.
    is_fast = yaml.__with_libyaml__ and "\\uDC" not in text
    events = yaml.parse(text, Loader=yaml.CSafeLoader if is_fast else yaml.SafeLoader)
    builder = _Builder(events, name, numbered)
    try:
        return builder.document()
    except yaml.MarkedYAMLError as error:
        mark = error.problem_mark or error.context_mark
        raise ConfigError(f"{builder.at(mark)}: {_explain(error, mark, text)}") from error
    except (yaml.YAMLError, UnicodeError) as error:
        raise ConfigError(f"{name}: this is not YAML text ({str(error).splitlines()[0]}).") from error


def _explain(error: yaml.MarkedYAMLError, mark: Any, text: str) -> str:
    # The parser often notices a fault only on the line after it.
    for number, line in reversed(list(enumerate(text.splitlines(), 1))[: mark.line + 1][-2:] if mark else []):
        for pattern, cause in _SLIPS.items():
            if re.match(pattern, line):
                return f"{'this line' if number == mark.line + 1 else f'line {number}'} {cause}"
    opened = f" ({error.context}, from line {error.context_mark.line + 1})" if error.context_mark else ""
    return f"{error.problem}{opened}. Check the indentation, and quote a value that holds any of : # {{ [ ,"


class _Builder:
    """Builds from the parser's events, so that a limit stops it before the memory is spent."""

    def __init__(self, events: Iterator[yaml.Event], name: str, numbered: bool) -> None:
        self.events, self.name, self.numbered = events, name, numbered
        self.anchors: dict[str, tuple[Any, int, int]] = {}
        self.values = 0
        self.deepest = 0

    def at(self, mark: Any) -> str:
        return f"{self.name}, line {mark.line + 1}" if self.numbered and mark else self.name

    def document(self) -> Any:
        documents: list[Any] = []
        for event in self.events:
            if isinstance(event, yaml.NodeEvent) and (value := self.node(event, 0)) is not None:
                if documents:
                    raise ConfigError(f"{self.at(event.start_mark)}: a second document starts; remove the `---`.")
                documents.append(value)
        return documents[0] if documents else None

    def node(self, event: Any, depth: int) -> Any:
        if isinstance(event, yaml.AliasEvent):
            return self.alias(event, depth)
        if event.tag not in _HARMLESS_TAGS:
            raise ConfigError(f"{self.at(event.start_mark)}: the tag {event.tag} is not allowed; use a plain value.")
        values_before, deepest_before, self.deepest = self.values, self.deepest, depth
        self.spend(event, 1, depth)
        value: Any
        if isinstance(event, yaml.ScalarEvent):
            is_text = event.tag == _TAG_PREFIX + "str" or (event.style and event.tag is None)
            value = event.value if is_text else scalar(event.value)
        elif isinstance(event, yaml.SequenceStartEvent):
            value = [self.node(child, depth + 1) for child in self.children()]
        else:
            value = self.mapping(depth + 1)
        if event.anchor:
            self.anchors[event.anchor] = value, self.values - values_before, self.deepest - depth
        self.deepest = max(self.deepest, deepest_before)
        return value

    def children(self) -> Iterator[Any]:
        while not isinstance(event := next(self.events), yaml.CollectionEndEvent):
            yield event

    def alias(self, event: Any, depth: int) -> Any:
        if event.anchor not in self.anchors:
            raise ConfigError(f"{self.at(event.start_mark)}: *{event.anchor} refers to no finished &{event.anchor}.")
        value, count, height = self.anchors[event.anchor]
        self.spend(event, count, depth + height)
        return copy.deepcopy(value)

    def spend(self, event: Any, count: int, depth: int) -> None:
        # Long text counts too, because every alias of it is written out when the config is saved.
        self.values += count + len(getattr(event, "value", "")) // 100
        self.deepest = max(self.deepest, depth)
        if depth > MAX_DEPTH:
            raise ConfigError(f"{self.at(event.start_mark)}: nesting is deeper than the limit of {MAX_DEPTH} levels.")
        if self.values > MAX_VALUES:
            raise ConfigError(f"{self.at(event.start_mark)}: over the limit of {MAX_VALUES:,} values, with aliases.")

    def mapping(self, depth: int) -> Config:
        result, merged = Config(), []
        for event in self.children():
            source = self.at(event.start_mark)
            if not isinstance(event, yaml.ScalarEvent):
                raise ConfigError(f"{source}: a key must be plain text.")
            key, value = event.value, self.node(next(self.events), depth)
            if key == "<<":
                merged += value if isinstance(value, list) else [value]
                if not all(isinstance(other, Config) for other in merged):
                    raise ConfigError(f"{source}: `<<` merges only mappings.")
            elif key not in result:
                result.set_from(source, key, value)
            elif result[key] != value:
                raise ConfigError(
                    f"{source}: {key} is set again to another value (first at {result.source_of(key)}). Keep one."
                )
        for other in merged:
            for key in [key for key in other if key not in result]:
                result.set_from(other.source_of(key), key, other[key])
        return result
