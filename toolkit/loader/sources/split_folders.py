"""Which folders are splits, which are classes, and which only wrap the data."""

import os
from collections import defaultdict
from itertools import islice
from pathlib import Path

from toolkit.config.data_keys import SPLITS
from toolkit.errors import DataError
from toolkit.loader.sources.left_out import say_once, some
from toolkit.loader.sources.names import is_filler, is_split, split_named
from toolkit.loader.sources.walk import entries, with_samples

PLAIN_NAMES = {"train", "val", "valid", "validation", "test"}
_SPLITS_FIRST = "lay the data out as DIR/{train,val,test}/<class>/*, or give a table"


def split_folders(root: Path) -> dict[str, Path]:
    """The folder of each split that `root` has. There are none where it holds the classes itself."""
    folders = [Path(folder) for folder in entries(root)[0]]
    plain = [folder for folder in folders if folder.name.lower() in PLAIN_NAMES]
    alike = defaultdict(list)  # `seg_train` goes with `seg_test`, and `weight_training` not with `blood_test`.
    for folder in folders:
        split, other_words = split_named(folder.name)
        if split:
            goes_with_plain = any(len(_subfolders(folder) & _subfolders(other)) > 1 for other in plain)
            alike[() if goes_with_plain else other_words].append(folder)
    for named in (alike[other_words] for other_words in sorted(alike, key=len)):
        splits = {split_named(folder.name)[0] for folder in named}
        if len(splits) > 1 and (len(plain) > 1 or any(map(_subfolders, named))):
            return by_split(named)
    # Beside `bus` and `car`, `train` is a class.
    return {} if plain and any(Path(folder) not in plain for folder in with_samples(root)) else by_split(plain)


def by_split(paths: list[Path]) -> dict[str, Path]:
    """`test` comes before `test_set`, which is then left out."""
    splits: dict[str | None, Path] = {}
    for path in sorted(paths, key=lambda path: path.stem.lower() not in PLAIN_NAMES):
        first = splits.setdefault(split_named(path.stem)[0], path)
        if first != path and (path.stem.lower() in PLAIN_NAMES) == (first.stem.lower() in PLAIN_NAMES):
            mark = "/" * path.is_dir()
            raise DataError(f"{path.parent}: both {first.name}{mark} and {path.name}{mark} are there. Keep one.")
    return {split: splits[split] for split in SPLITS if split in splits}


def first_with_media(root: Path) -> list[Path]:
    """Up to two subfolders, which is enough to tell classes from a wrapper."""
    return [Path(folder) for folder in islice(with_samples(root), 2)]


def inside_namesake(folder: Path) -> Path:
    """As in `seg_train/seg_train/<class>` and `train/images/<class>`."""
    inner = first_with_media(folder)
    wraps = len(inner) == 1 and (inner[0].name == folder.name or is_filler(inner[0].name)) and _subfolders(inner[0])
    return inner[0] if wraps else folder


def point_out_doubtful_classes(root: Path) -> None:
    """Warn if the folders that are taken for classes look like splits, people or folds."""
    folders = [Path(folder) for folder in entries(root)[0]]
    splits = [folder for folder in folders if is_split(folder.name)]
    if len(splits) > 1 or any(map(_subfolders, splits)):
        names = some([folder.name for folder in splits])
        say_once(f"{root}: the classes include {names}. If a split is meant, {_SPLITS_FIRST}.")
    elif len(folders) > 1:
        shared = sorted(set.intersection(*map(_subfolders, folders)))
        if inner := [name for name in shared if is_split(name)]:
            say_once(
                f"{root}: each class holds {some(inner)}, but a folder within a class is no split, so all of their "
                f"files may be trained on. To keep your splits, {_SPLITS_FIRST}."
            )
        elif len(inner := [name for name in shared if not any(map(str.isdigit, name))]) > 1:
            say_once(
                f"{root}: the classes are {some([folder.name for folder in folders])}, and each holds the folders "
                f"{some(inner)}. If those are the classes, {_SPLITS_FIRST}."
            )


def _subfolders(folder: Path) -> set[str]:
    return set(map(os.path.basename, entries(folder)[0]))
