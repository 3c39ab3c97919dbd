"""Which folder or table holds each split of the path that `--data` names."""

import logging
import os
from collections.abc import Collection, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from toolkit.config.data_keys import SPLITS
from toolkit.errors import DataError
from toolkit.loader.sources.annotations.formats import candidates
from toolkit.loader.sources.annotations.videos import FOR_VIDEOS
from toolkit.loader.sources.left_out import say_once, some
from toolkit.loader.sources.list_formats import TableDataset
from toolkit.loader.sources.names import canonical, is_split, split_named
from toolkit.loader.sources.rows import names_media
from toolkit.loader.sources.samples import NotFound, Unlabelled
from toolkit.loader.sources.split_folders import (
    PLAIN_NAMES,
    by_split,
    first_with_media,
    inside_namesake,
    point_out_doubtful_classes,
    split_folders,
)
from toolkit.loader.sources.walk import entries, may_matter

Section = dict[str, Any]

_TABLES, _LISTS = {".csv", ".tsv", ".jsonl"}, {".txt", ".list"}


def place_of(section: Mapping[str, Any] | None) -> str | None:
    """A split's folder or table."""
    return (section or {}).get("root") or (section or {}).get("file_path")


def find_splits(
    root: Path,
    images: bool,
    reading: Section | None = None,
    classes: Collection[str] = (),
    training: bool = True,
    trained_root: str | None = None,
) -> dict[str, Section]:
    """A DATASET section for each split that is there.

    A folder named after one of `classes` is never a wrapper. The class folders that a tested model was trained on,
    `trained_root`, are read as they were then, since a table beside them may call its training samples a test.
    `reading` has the keys that say how tables are read. Without it, annotation files are recognised and no more.
    """
    if not root.exists():
        raise DataError(f"--data {root}: there is no such folder or table.")
    if root.suffix.lower() in (".zip", ".gz", ".tar") and not root.is_dir():
        raise DataError(f"--data {root}: this is an archive. Unpack it, and give the folder or the file within.")
    if not root.is_dir():
        split = None if training else split_named(root.stem)[0]
        return _of_tables({split or "train": root}, images, reading)
    root = _unwrapped(root, classes)
    named = split_folders(root)
    folders = {split: inside_namesake(folder) for split, folder in named.items()} or {"train": root}
    inner = first_with_media(next(iter(folders.values())))
    has_classes = len(inner) > 1 or any(canonical(folder.name) in classes for folder in inner)
    as_trained = trained_root and os.path.realpath(trained_root) == os.path.realpath(folders.get("train", root))
    tables = {} if as_trained else _split_tables(root, _TABLES) or ({} if has_classes else _other_tables(root))
    # Class folders may have sidecars, but folders of one recording each are no classes.
    loose = not has_classes or all(sum(map(names_media, entries(folder)[1])) == 1 for folder in inner)
    if loose and not as_trained and _has_annotations(root, tables, reading):
        return _of_tables({"train": root}, images, reading)
    # A lone test.csv beside class folders is more likely a file of results.
    if "train" in tables or (tables and not training and not has_classes):
        if not (has_classes and _yields_to(folders, tables, reading)):
            sections = _of_tables(tables, images, reading)
            unread = [folder for split, folder in named.items() if split not in sections]
            _point_out([*unread, *(table for table in _files(root, _TABLES) if table not in tables.values())], root)
            return sections
        say_once(f"{root}: its class folders are used. To use the table, give --data {tables['train']}")
    if named:
        _point_out_all_but(named.values(), root)
    else:
        point_out_doubtful_classes(root)
    return {
        split: {"format": "FolderDataset", "root": str(folder), "images": images} for split, folder in folders.items()
    }


def _has_annotations(root: Path, tables: dict[str, Path], reading: Section | None) -> bool:
    """The tables of splits come first, and so does a plain table that gives labels."""
    for path in tables.values():
        table = TableDataset(path, **reading or {})
        with suppress(DataError):
            if is_split(path.stem) or (not table.first_annotation and table.labels):
                return False
    return TableDataset(root, **reading or {}).first_annotation is not None


def _yields_to(folders: dict[str, Path], tables: dict[str, Path], reading: Section | None) -> bool:
    """Class folders come before a train.csv that is about something else, or that only repeats them."""
    table, root = TableDataset(tables["train"], **reading or {}), folders.get("train")
    try:
        table.require_files()
        if not root or table.splits or table.groups or table.ranges or tables.keys() - folders.keys():
            return False
        paths = (os.path.relpath(table.path(row), root) for row in range(len(table.labels)))
        pairs = {(path.partition(os.sep)[0], label) for path, label in zip(paths, table.labels, strict=True)}
    except DataError as error:
        if root == table.file.parent and not isinstance(error, Unlabelled | NotFound):
            raise
        say_once(str(error))
        return True
    return len(pairs) == len(dict(pairs)) == len(set(dict(pairs).values())) > 1


def _files(root: Path, suffixes: Collection[str]) -> list[Path]:
    return [path for path in map(Path, entries(root)[1]) if path.suffix.lower() in suffixes]


def _split_tables(root: Path, suffixes: Collection[str]) -> dict[str, Path]:
    return by_split([table for table in _files(root, suffixes) if is_split(table.stem)])


def _other_tables(root: Path) -> dict[str, Path]:
    """Where nothing else gives labels: `train.txt` and `val.txt`, or the only table."""
    tables = _files(root, _TABLES)
    return _split_tables(root, _LISTS) or ({"train": tables[0]} if len(tables) == 1 else {})


def _of_tables(tables: dict[str, Path], images: bool, reading: Section | None) -> dict[str, Section]:
    """The first table may hold several splits, in a column."""
    sections = {
        split: {"format": "TableDataset", "file_path": str(table), "images": images} for split, table in tables.items()
    }
    own, first = next(iter(tables.items()))
    table = TableDataset(first, **reading or {})
    inside = set() if reading is None and table.first_annotation else table.splits
    if len(inside) > 1 or (inside and len(tables) == 1):
        whole = sections.pop(own)
        if twice := inside & sections.keys():
            raise DataError(f"{first} has {min(twice)} rows, and {tables[min(twice)].name} is there too. Keep one.")
        sections |= {split: whole | {"split": split} for split in inside}
    return {split: sections[split] for split in SPLITS if split in sections}


def _unwrapped(root: Path, classes: Collection[str]) -> Path:
    """An archive often unpacks into one folder, which holds the data."""
    folders = first_with_media(root) or [Path(folder) for folder in entries(root)[0]]
    if len(folders) != 1 or _split_tables(root, _TABLES) or _lie_outside(folders[0], root):
        return root
    inner = folders[0]
    if inner.name.lower() in PLAIN_NAMES or canonical(inner.name) in classes or root.is_relative_to(inner.resolve()):
        return root
    if not _files(inner, _TABLES) and (not entries(inner)[0] or any(map(names_media, entries(inner)[1]))):
        return root
    say_once(f"{root} holds one folder of data, so it is read from {inner}.", logging.INFO)
    _point_out_all_but([inner], root)
    return _unwrapped(inner, classes)


def _lie_outside(inner: Path, root: Path) -> bool:
    """Whether there are annotations beside a folder that is named for their videos."""
    others = (file for file in candidates(root) if not file.is_relative_to(inner))
    with suppress(DataError):
        return bool(FOR_VIDEOS.search(inner.name)) and any(TableDataset(file).first_annotation for file in others)
    return False


def _point_out_all_but(used: Collection[Path], root: Path) -> None:
    folders, files = entries(root)
    _point_out([path for path in map(Path, [*folders, *filter(may_matter, files)]) if path not in used], root)


def _point_out(rest: list[Path], root: Path) -> None:
    if rest:
        say_once(f"{root}: these belong to no split, and are left out: {some([path.name for path in rest])}.")
