"""Which folder or table holds each split of the path that `--data` names."""

import logging
import os
from collections import defaultdict
from collections.abc import Collection
from pathlib import Path
from typing import Any

from toolkit.config.data_keys import SPLITS
from toolkit.errors import DataError
from toolkit.loader.sources.left_out import say_once, some
from toolkit.loader.sources.listed import TableDataset
from toolkit.loader.sources.names import canonical, split_named
from toolkit.loader.sources.rows import names_media
from toolkit.loader.sources.walk import Walk, entries, may_matter

Section = dict[str, Any]

_PLAIN_NAMES = {"train", "val", "valid", "validation", "test"}
_TABLES = {".csv", ".tsv", ".jsonl"}
_EXPORTS = {".json", ".xml", ".eaf", ".boris", ".zip"}


def find_splits(
    root: Path, images: bool, encoding: str | None = None, classes: Collection[str] = (), training: bool = True
) -> dict[str, Section]:
    """A DATASET section for each split that is there. A folder named after one of `classes` is never a wrapper."""
    if not root.exists():
        raise DataError(f"--data {root}: there is no such folder or table.")
    if root.suffix.lower() in _EXPORTS and not root.is_dir():
        raise DataError(
            f"--data {root}: archives and the exports of annotation tools cannot be read yet. "
            "Give class folders, or a CSV table with the columns path and label, and start and end if it needs them."
        )
    if not root.is_dir():
        split = None if training else split_named(root.stem)[0]
        return _of_tables({split or "train": root}, images, encoding)
    root = _unwrapped(root, classes)
    folders, tables = split_folders(root), _split_tables(root)
    # A lone test.csv beside class folders is more likely a file of results.
    has_classes = folders or any(canonical(os.path.basename(folder)) in classes for folder in entries(root)[0])
    if "train" in tables or (tables and not training and not has_classes):
        try:
            return _of_tables(tables, images, encoding)
        except DataError as error:
            if not any(entries(folder)[0] for folder in folders.values()):
                raise
            say_once(f"{error} The class folders are used instead.")
    if folders:
        _point_out_the_rest(root, set(folders.values()))
    return {
        split: {"format": "FolderDataset", "root": str(_inside_namesake(folder)), "images": images}
        for split, folder in (folders or {"train": root}).items()
    }


def split_folders(root: Path) -> dict[str, Path]:
    """The folder of each split that `root` has. There are none where it holds the classes itself."""
    folders = [Path(folder) for folder in entries(root)[0]]
    plain = [folder for folder in folders if folder.name.lower() in _PLAIN_NAMES]
    alike = defaultdict(list)  # `seg_train` goes with `seg_test`, and `weight_training` not with `blood_test`.
    for folder in folders:
        split, other_words = split_named(folder.name)
        if split:
            alike[other_words].append(folder)
    for named in (alike[other_words] for other_words in sorted(alike, key=len)):
        splits = _by_split(named)
        if len(splits) > 1 and (len(plain) > 1 or any(entries(folder)[0] for folder in named)):
            return splits
    # Beside `bus` and `car`, `train` is a class.
    if not any(Walk(images=False).add(str(folder)).samples for folder in folders if plain and folder not in plain):
        return _by_split(plain)
    for folder in plain:
        if entries(folder)[0]:
            say_once(f"{folder} is taken for a class, since the folders beside it are not named after splits.")
    return {}


def _by_split(paths: list[Path]) -> dict[str, Path]:
    splits: dict[str | None, Path] = {}
    for path in sorted(paths, key=lambda path: path.stem.lower() not in _PLAIN_NAMES):
        first = splits.setdefault(split_named(path.stem)[0], path)
        if first != path and (path.stem.lower() in _PLAIN_NAMES) == (first.stem.lower() in _PLAIN_NAMES):
            mark = "/" * path.is_dir()
            raise DataError(f"{path.parent}: both {first.name}{mark} and {path.name}{mark} are there. Keep one.")
    return {split: splits[split] for split in SPLITS if split in splits}


def _split_tables(root: Path) -> dict[str, Path]:
    tables = [path for path in map(Path, entries(root)[1]) if path.suffix.lower() in _TABLES]
    return _by_split([table for table in tables if split_named(table.stem) in [(split, ()) for split in SPLITS]])


def _of_tables(tables: dict[str, Path], images: bool, encoding: str | None) -> dict[str, Section]:
    """The first table may hold several splits, in a column."""
    sections = {
        split: {"format": "TableDataset", "file_path": str(table), "images": images} for split, table in tables.items()
    }
    own, first = next(iter(tables.items()))
    inside = TableDataset(first, list_encoding=encoding).splits
    if len(inside) > 1 or (inside and len(tables) == 1):
        whole = sections.pop(own)
        if twice := inside & sections.keys():
            raise DataError(f"{first} has {min(twice)} rows, and {tables[min(twice)].name} is there too. Keep one.")
        sections |= {split: whole | {"split": split} for split in inside}
    return {split: sections[split] for split in SPLITS if split in sections}


def _unwrapped(root: Path, classes: Collection[str]) -> Path:
    """An archive often unpacks into one folder, which holds the data."""
    folders = entries(root)[0]
    if len(folders) != 1 or _split_tables(root):
        return root
    inner = Path(folders[0])
    if inner.name.lower() in _PLAIN_NAMES or canonical(inner.name) in classes or root.is_relative_to(inner.resolve()):
        return root
    if not _split_tables(inner) and (not entries(inner)[0] or any(map(names_media, entries(inner)[1]))):
        return root
    say_once(f"{root} holds one folder, so the data is read from {inner}.", logging.INFO)
    _point_out_the_rest(root, {inner})
    return _unwrapped(inner, classes)


def _inside_namesake(folder: Path) -> Path:
    """As in `seg_train/seg_train/<class>`."""
    inner = entries(folder)[0]
    wraps = len(inner) == 1 and os.path.basename(inner[0]) == folder.name and entries(inner[0])[0]
    return Path(inner[0]) if wraps else folder


def _point_out_the_rest(root: Path, used: set[Path]) -> None:
    folders, files = entries(root)
    if rest := [path.name for path in map(Path, [*folders, *filter(may_matter, files)]) if path not in used]:
        say_once(f"{root}: these belong to no split, and are left out: {some(rest)}.")
