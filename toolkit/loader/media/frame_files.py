"""Finds the frames in a frame folder, and puts them in order."""

import os
import re
from collections import defaultdict
from functools import lru_cache

from toolkit.errors import DataError
from toolkit.loader.media.checks import cause
from toolkit.loader.media.kinds import IMAGE_SUFFIXES

_NUMBER = re.compile(r"([0-9]+)")
_PLACEHOLDER = re.compile(r"\{[^{}]*\}|%\d*d")
_DIGITS_TO_ZERO = str.maketrans("123456789", "0" * 9)


def frame_names(folder: str, pattern: str | None = None) -> list[str]:
    """The frames' file names in order. `pattern`, such as "img_{:05}.jpg", matches any start and any padding."""
    try:
        names = os.listdir(folder)
    except (OSError, ValueError) as error:
        raise DataError(f"{folder}: cannot be read as a frame folder ({cause(error)}).") from error
    if _are_padded_alike(names) and _is_image(names[0]):
        return sorted(names)
    frames = list(filter(_name_regex(pattern).fullmatch, names)) if pattern else []
    frames = frames or _main_series(folder, list(filter(_is_image, names)))
    return sorted(frames, key=None if _are_padded_alike(frames) else _natural_order)


def _are_padded_alike(names: list[str]) -> bool:
    """Whether the names differ in their digits alone. Most do, and this is far quicker than parsing each."""
    return len(set("/".join(names).translate(_DIGITS_TO_ZERO).split("/"))) == 1 and len(names) > 0


def _is_image(name: str) -> bool:
    return name[0] != "." and name[name.rfind(".") :].lower() in IMAGE_SUFFIXES


@lru_cache(maxsize=16)
def _name_regex(pattern: str) -> re.Pattern[str]:
    return re.compile("[0-9]+".join(map(re.escape, _PLACEHOLDER.split(pattern))), re.IGNORECASE)


def _main_series(folder: str, images: list[str]) -> list[str]:
    """The largest group of names that differ only in their numbers, which leaves out thumbnails and copies."""
    if not images:
        raise DataError(f"{folder}: the folder holds no images. Point to the folder that holds the frames.")
    series = defaultdict(list)
    for name in images:
        series[_NUMBER.sub("#", name[: name.rfind(".")].lower())].append(name)
    largest, *others = sorted(series.values(), key=len, reverse=True)
    if len(largest) == 1:
        return images
    if others and 2 * len(others[0]) > len(largest):
        one, another = sorted((min(largest), min(others[0])))
        raise DataError(
            f"{folder}: it holds several series of frames, such as {one} and {another}. "
            "Keep one, or name it with the data set's `suffix`, as in 'img_{:05}.jpg'."
        )
    return largest


def _natural_order(name: str) -> tuple[list[int | str], str]:
    parts = _NUMBER.split(name.lower())
    return [int(part) if position % 2 else part for position, part in enumerate(parts)], name
