"""Finds the frames in a frame folder, and puts them in order."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable
from decimal import Decimal
from functools import lru_cache

from toolkit.errors import DataError
from toolkit.loader.media.checks import cause
from toolkit.loader.media.choices import say_once
from toolkit.loader.media.kinds import IMAGE_SUFFIXES

_NUMBER = re.compile(r"([0-9]+)")
# A minus is a sign only where it cannot be a hyphen, and a dot in a chain such as 12.30.05 is no decimal point.
_DECIMAL = re.compile(r"((?:(?<![^_ =])-)?(?:(?<![0-9.])[0-9]+\.[0-9]+(?!\.?[0-9])|[0-9]+))")
_SIGN = re.compile(r"(?<![^_ =])-")
_COUNTER_AFTER_DOT = re.compile(r"[0-9]\.[0-9]+0(?![0-9])")
_HASH = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}|(?<![0-9a-z])(?=[0-9]*[a-f][0-9]*[a-f])[0-9a-f]{16,}")
_TWELVE_HOURS = re.compile(r"(?<![0-9])([0-9]{1,2})((?:[.:_-][0-9]{2}){2})[\s_]?([ap])m(?![a-z])")
_PLACEHOLDER = re.compile(r"\{[^{}]*\}|%\d*d")
_DIGITS_TO_ZERO = str.maketrans("123456789", "0" * 9)


def frame_names(folder: str, pattern: str | None = None) -> list[str]:
    """The frames' file names in order. `pattern`, such as "img_{:05}.jpg", matches any start and any padding."""
    try:
        names = os.listdir(folder)
    except (OSError, ValueError) as error:
        raise DataError(f"{folder}: cannot be read as a frame folder ({cause(error)}).") from error
    if _sort_as_text(names) and _is_image(names[0]):
        return sorted(names)
    frames = list(filter(_name_regex(pattern).fullmatch, names)) if pattern else []
    frames = frames or _main_series(folder, list(filter(_is_image, names)))
    return sorted(frames) if _sort_as_text(frames) else _in_order(frames)


def _sort_as_text(names: list[str]) -> bool:
    """Whether the names differ in their digits alone. Most do, and this is far quicker than parsing each."""
    alike = len(set("/".join(names).translate(_DIGITS_TO_ZERO).split("/"))) == 1 and len(names) > 0
    return alike and not _SIGN.search(names[0]) and not _TWELVE_HOURS.search(names[0].lower())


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
        series[_DECIMAL.sub("#", _stem(name))].append(name)
    largest, *others = sorted(series.values(), key=len, reverse=True)
    if len(largest) == 1:
        return images
    if others and 2 * len(others[0]) > len(largest):
        one, another = sorted((min(largest), min(others[0])))
        raise DataError(
            f"{folder}: it holds several series of frames, such as {one} and {another}. "
            "Keep one, or name it with the data set's `suffix`, as in 'img_{:05}.jpg'."
        )
    if others:
        choice = "it holds images that are not named like its frames, and they are left out"
        say_once(folder, choice, f" (such as {min(others[0])})")
    return largest


def _stem(name: str) -> str:
    """What in a name tells its place: without the suffix and any hash, and with its time on the 24-hour clock."""
    stem = _HASH.sub("", name[: name.rfind(".")].lower())
    return _TWELVE_HOURS.sub(lambda time: f"{int(time[1]) % 12 + 12 * (time[3] == 'p')}{time[2]}", stem)


def _in_order(names: list[str]) -> list[str]:
    stems = {name: _stem(name) for name in names}
    # 1.25 comes before 1.5. But seconds are never written as 1.10 beside 1.9, so there the dot only separates.
    counters = any(map(_COUNTER_AFTER_DOT.search, stems.values())) and _fractions_differ_in_width(stems.values())
    number = _NUMBER if counters else _DECIMAL

    def place(name: str) -> tuple[list[Decimal | str], str]:
        return [Decimal(part) if at % 2 else part for at, part in enumerate(number.split(stems[name]))], name

    return sorted(names, key=place)


def _fractions_differ_in_width(stems: Iterable[str]) -> bool:
    return len({tuple(map(len, re.findall(r"[0-9]\.([0-9]+)", stem))) for stem in stems}) > 1
