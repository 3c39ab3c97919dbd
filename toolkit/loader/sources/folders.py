"""Class folders: `DIR/{train,val,test}/<class>/*`, or `DIR/<class>/*`."""

import os
import zlib
from collections.abc import Iterator, Mapping
from pathlib import Path

from toolkit.errors import DataError
from toolkit.loader.media.source import IMAGE_SUFFIXES, VIDEO_SUFFIXES
from toolkit.loader.seeds import Purpose, generator
from toolkit.loader.sources.labels import in_class_order

HELD_OUT_SHARE = 0.2
MOST_HELD_OUT = 5000  # Their paths are stored in the config.
_SPLITS = {"train": "train", "val": "valid", "valid": "valid", "validation": "valid", "test": "test"}
_SYSTEM_FOLDERS = {"__MACOSX", "__pycache__", "@eaDir", "$RECYCLE.BIN", "System Volume Information"}
_LAYOUTS = "Lay it out as DIR/<class>/* or DIR/{train,val,test}/<class>/*."


def split_folders(root: Path, images: bool) -> dict[str, Path]:
    """The folder of each split that `root` has. There are none where it holds the classes itself."""
    folders = _subfolders(root)
    named = [folder for folder in folders if folder.name.lower() in _SPLITS]
    others = [folder for folder in folders if folder not in named]
    # Beside `bus` and `car`, `train` is a class.
    if len(named) == 1 and any(next(_samples(folder, images), None) for folder in others):
        return {}
    splits: dict[str, Path] = {}
    for folder in named:
        first = splits.setdefault(_SPLITS[folder.name.lower()], folder)
        if first != folder:
            raise DataError(f"{root}: both {first.name}/ and {folder.name}/ are there. Keep one of them.")
    return splits


def scan_classes(root: Path, images: bool) -> dict[str, list[str]]:
    """The samples of each class that has any, as paths from `root`, in an order that is the same everywhere."""
    folders = {folder.name: folder for folder in _subfolders(root)}
    classes = {}
    for name in in_class_order(list(folders)):
        if samples := [f"{name}/{sample}" for sample in _samples(folders[name], images)]:
            classes[name] = samples
    if not classes:
        raise DataError(f"{root}: {_why_empty(list(folders.values()), images)}")
    return classes


def empty_classes(root: Path, classes: Mapping[str, list[str]]) -> list[str]:
    return [folder.name for folder in _subfolders(root) if folder.name not in classes]


def hold_out(classes: Mapping[str, list[str]], seed: int) -> list[str]:
    """A share of each class: at least one sample, unless that is all it has."""
    share = min(HELD_OUT_SHARE, MOST_HELD_OUT / sum(map(len, classes.values())))
    chosen = []
    for name, samples in classes.items():
        count = min(max(round(share * len(samples)), 1), len(samples) - 1)
        rng = generator(seed, Purpose.HOLD_OUT, zlib.crc32(os.fsencode(name)))
        chosen += [samples[place] for place in sorted(rng.choice(len(samples), count, replace=False))]
    return chosen


def _samples(folder: Path, images: bool, above: tuple[str, ...] = ()) -> Iterator[str]:
    """Paths from a class's folder. Under a video config, a subfolder with images and no videos is one clip."""
    real = os.path.realpath(folder)
    if real in above:  # A link to a folder that holds it.
        return
    entries = _entries(folder)
    files = [entry.name for entry in entries if not entry.is_dir()]
    # A GIF may be a video or an image. Beside other images it is a stray: a preview, or a site's error picture.
    if any(_suffix(name) in IMAGE_SUFFIXES - VIDEO_SUFFIXES for name in files):
        files = [name for name in files if _suffix(name) not in IMAGE_SUFFIXES & VIDEO_SUFFIXES]
    pictures = [name for name in files if _suffix(name) in IMAGE_SUFFIXES]
    videos = [name for name in files if _suffix(name) in VIDEO_SUFFIXES]
    own = pictures if images else videos
    yield from own
    nested = False
    for entry in entries:
        if entry.is_dir():
            for sample in _samples(Path(entry), images, (*above, real)):
                nested = True
                yield f"{entry.name}/{sample}" if sample else entry.name
    if above and pictures and not own and not nested:
        yield ""


def _why_empty(folders: list[Path], images: bool) -> str:
    if not folders:
        return f"it has no class folders. {_LAYOUTS}"
    wanted, other = ("images", "videos") if images else ("videos or folders of frames", "images")
    if any(next(_samples(folder, not images), None) for folder in folders):
        return f"its class folders hold {other}, and the config is for {wanted}. Use a config for {other}."
    return f"its class folders hold no {wanted}. {_LAYOUTS}"


def _subfolders(folder: Path) -> list[Path]:
    return [Path(entry) for entry in _entries(folder) if entry.is_dir()]


def _entries(folder: Path) -> list[os.DirEntry[str]]:
    try:
        with os.scandir(folder) as entries:
            visible = [entry for entry in entries if entry.name[0] != "." and entry.name not in _SYSTEM_FOLDERS]
    except OSError as error:
        raise DataError(f"{folder}: this folder cannot be read ({error.strerror}).") from error
    return sorted(visible, key=lambda entry: entry.name)


def _suffix(name: str) -> str:
    return os.path.splitext(name)[1].lower()
