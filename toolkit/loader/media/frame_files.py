"""Finds the frames in a frame folder, and puts them in order."""

import os
import re
from collections import defaultdict
from functools import lru_cache

from toolkit.errors import DataError
from toolkit.loader.media.checks import cause

IMAGE_SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".bmp", ".webp", ".tif", ".tiff", ".ppm", ".pgm", ".gif", ".avif"}
)
_NUMBER = re.compile(r"(\d+)")
_PLACEHOLDER = re.compile(r"\{[^{}]*\}|%\d*d")


def frame_names(folder: str, pattern: str | None = None) -> list[str]:
    """The frames' file names in order. `pattern`, such as "img_{:05}.jpg", matches any start and any padding."""
    try:
        names = os.listdir(folder)
    except (OSError, ValueError) as error:
        raise DataError(f"{folder}: cannot be read as a frame folder ({cause(error)}).") from error
    if pattern and (numbered := _matching(names, pattern)):
        return numbered
    images = [name for name in names if name[0] != "." and os.path.splitext(name)[1].lower() in IMAGE_SUFFIXES]
    if not images:
        raise DataError(f"{folder}: the folder holds no images. Point to the folder that holds the frames.")
    return sorted(_main_series(folder, images), key=_natural_order)


def _matching(names: list[str], pattern: str) -> list[str]:
    matches = filter(None, map(_name_regex(pattern).fullmatch, names))
    return [name for _, name in sorted((int(match[1]), match.string) for match in matches)]


@lru_cache(maxsize=16)
def _name_regex(pattern: str) -> re.Pattern[str]:
    before, *after = _PLACEHOLDER.split(pattern, maxsplit=1)
    return re.compile(rf"{re.escape(before)}(\d+){re.escape(''.join(after))}", re.IGNORECASE)


def _main_series(folder: str, images: list[str]) -> list[str]:
    """The largest group of names that differ only in their numbers, which leaves out thumbnails and copies."""
    series = defaultdict(list)
    for name in images:
        series[_NUMBER.sub("#", os.path.splitext(name)[0].lower())].append(name)
    largest, *others = sorted(series.values(), key=len, reverse=True)
    if len(largest) == 1:
        return images
    rivals = [names for names in others if 2 * len(names) > len(largest) and len(names) > 1]
    if rivals:
        one, another = sorted((min(largest), min(rivals[0])))
        raise DataError(
            f"{folder}: it holds several series of frames, such as {one} and {another}. "
            "Keep one, or name it with the data set's `suffix`, as in 'img_{:05}.jpg'."
        )
    return largest


def _natural_order(name: str) -> tuple[list[int | str], str]:
    parts = _NUMBER.split(name.lower())
    return [int(part) if position % 2 else part for position, part in enumerate(parts)], name
