"""Files that name the classes in the order of their ids."""

import csv
import json
import re
from pathlib import Path
from typing import Any

import yaml

from toolkit.errors import DataError
from toolkit.loader.sources.left_out import say_once
from toolkit.loader.sources.names import canonical, words
from toolkit.loader.sources.rows import DELIMITERS, SEPARATORS, unquoted
from toolkit.loader.sources.text import is_comment, numbered_lines, raw_lines
from toolkit.target import Target

_ID = r"""["']?(?P<id>\d{1,9})(?:[.,]0*)?["']?"""
_ID_AND_NAME = re.compile(rf"{_ID}[:={SEPARATORS}]+(?P<name>.+)")
_NAME_AND_ID = re.compile(rf"(?P<name>.*[^:={SEPARATORS}])[:={SEPARATORS}]+{_ID}")
_ID_TITLES = ("id", "index", "idx")
_NAME_TITLES = ("name", "label", "key", "class", "category")
_KEYS_OF_NAMES = ("id2label", "label2id", "names", "classes", "labels", "class_names", "categories")
_JSON_START = re.compile(r'\s*(\{\s*"|\[\s*["{\[])')
_PYTHON_START = re.compile(r"\s*(\{\s*('|\d+:)|\[\s*')")
_LONGEST_JSON_LINE = 1 << 24

_Named = tuple[str, int, str]  # Where it is written, the id and the name.


def read_label_list(file: Path, encoding: str | None = None) -> list[str]:
    """Names alone, or each with an id that counts from 0 or 1. Classes that share a name get their ids added."""
    text = "".join(raw_lines(file, encoding, _LONGEST_JSON_LINE))
    try:
        if file.suffix.lower() == ".json" or _JSON_START.match(text):
            names = _of_document(file, json.loads(text))
        elif file.suffix.lower() in (".yaml", ".yml") or _PYTHON_START.match(text):
            names = _of_document(file, yaml.load(text, yaml.BaseLoader))  # It leaves `no` and `007` as text.
        else:
            names = _of_columns(file, text) or _of_lines(file, encoding)
    except (ValueError, RecursionError, yaml.YAMLError, csv.Error) as error:
        raise DataError(f"{file}: this is not valid JSON, YAML or CSV ({error}).") from error
    if not names:
        raise DataError(f"{file}: it names no classes. Each line should hold an id and a name, as in '0 abseiling'.")
    return Target.of([canonical(name.replace("\xa0", " ")) for name in names]).class_names


def _of_lines(file: Path, encoding: str | None) -> list[str]:
    stripped = ((number, line.strip(SEPARATORS)) for number, line in numbered_lines(file, encoding))
    lines = [(number, line) for number, line in stripped if line.strip(SEPARATORS + '"') and not is_comment(line)]
    for form in (_ID_AND_NAME, _NAME_AND_ID):
        matches = [form.fullmatch(line) for _, line in lines]
        found = [match for match in matches if match]
        if len(found) <= len(lines) / 2:
            continue
        if form is _NAME_AND_ID and not _are_ids(found):
            break
        named = []
        for (number, line), match in zip(lines, matches, strict=True):
            if match:
                named.append((f"{file}, line {number}", int(match["id"]), unquoted(match["name"])))
            elif named:
                raise DataError(f"{file}, line {number}: expected an id and a name, but found '{line[:200]}'.")
            elif not re.search(r"(?i)\b(id|index|name|label|class|sep)", line):
                say_once(f"{file}, line {number}: '{line[:200]}' is taken for a title, and skipped.")
        return _in_id_order(file, named)
    names = [unquoted(line) for _, line in lines]
    if names and file.suffix.lower() in (".csv", ".tsv") and (words(names[0]) or [""])[-1] in _NAME_TITLES:
        say_once(f"{file}, line {lines[0][0]}: '{names.pop(0)[:200]}' is taken for a title, and skipped.")
    return names


def _are_ids(found: list[re.Match[str]]) -> bool:
    """`level 1` and `level 2` are names, and so are `Formula 1` and `Boeing 747`."""
    if all(re.search(r"[\t,;|:=]", match.string[match.end("name") :]) for match in found):
        return True
    counted = max(int(match["id"]) for match in found) <= len(found)
    return counted and len({match["name"] for match in found}) == len(found)


def _of_columns(file: Path, text: str) -> list[str]:
    """A table of more than two columns, whose header names the id and the name."""
    lines = [(number, line) for number, line in enumerate(text.split("\n"), 1) if line.strip(SEPARATORS + '"')]
    lines = [(number, line) for number, line in lines if not is_comment(line)]
    delimiter = next((mark for mark in DELIMITERS if lines and lines[0][1].count(mark) > 1), None)
    if delimiter is None:
        return []
    titles, *rows = (next(csv.reader([line], delimiter=delimiter)) for _, line in lines)
    last_words = [(words(title) or [""])[-1] for title in titles]
    ids, names = ([last_words.index(word) for word in own if word in last_words] for own in (_ID_TITLES, _NAME_TITLES))
    named = []
    for (number, line), row in zip(lines[1:], rows, strict=True) if ids and names else ():
        if len(row) <= max(ids[0], names[0]) or not (match := re.fullmatch(_ID, row[ids[0]].strip())):
            raise DataError(f"{file}, line {number}: expected an id and a name, but found '{line[:200]}'.")
        named.append((f"{file}, line {number}", int(match["id"]), row[names[0]].strip()))
    return _in_id_order(file, named) if named else []


def _of_document(file: Path, content: Any) -> list[str]:
    """A list of names or of records, or a map with the ids on either side. It may lie under a key of its own."""
    if isinstance(content, dict):
        content = next((content[key] for key in _KEYS_OF_NAMES if isinstance(content.get(key), dict | list)), content)
    if isinstance(content, list) and all(isinstance(name, str) for name in content):
        return content
    pairs = list(content.items()) if isinstance(content, dict) else []
    if isinstance(content, list) and all(isinstance(record, dict) for record in content):
        pairs = [(record.get("name"), record.get("id")) for record in content]
    # Keras writes ImageNet's as {"0": ["n01440764", "tench"]}.
    pairs = [(key, value[-1] if isinstance(value, list) and value else value) for key, value in pairs]
    texts = [(key, value) for key, value in pairs if isinstance(key, str) and isinstance(value, str | int | float)]
    by_key = [(key, value) for key, value in texts if isinstance(value, str)]
    for side in (by_key, [(str(value).removesuffix(".0"), key) for key, value in texts]):
        if pairs and len(side) == len(pairs) and all(re.fullmatch(r"\d{1,9}", number) for number, _ in side):
            return _in_id_order(file, [(str(file), int(number), name) for number, name in side])
    raise DataError(f'{file}: expected JSON such as ["cat", "dog"], {{"cat": 0, "dog": 1}} or {{"0": "cat"}}.')


def _in_id_order(file: Path, named: list[_Named]) -> list[str]:
    names: dict[int, str] = {}
    for place, number, name in named:
        if number in names:
            raise DataError(f"{place}: id {number} is already '{names[number]}'.")
        names[number] = name
    first = min(min(names), 1)
    ids = range(first, first + len(names))
    if missing := [number for number in ids if number not in names]:
        raise DataError(f"{file}: no line has id {missing[0]}. The ids must count from 0 or 1 without a gap.")
    return [names[number] for number in ids]
