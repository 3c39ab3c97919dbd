"""Names of files, classes and splits, as different systems and people spell them."""

import os
import re
import unicodedata
from functools import lru_cache

_SPLIT_WORDS = {
    **dict.fromkeys(("train", "training", "trainset"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "validate", "valset", "dev", "eval", "evaluation"), "valid"),
    **dict.fromkeys(("test", "testing", "testset"), "test"),
}
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|[^\W\d_a-zA-Z]+")


def canonical(name: str) -> str:
    """One spelling for every Unicode form of a name. A byte that is not UTF-8 is written out, as in `caf\\xe9`."""
    if name.isascii():
        return name
    return unicodedata.normalize("NFC", name.encode(errors="surrogateescape").decode(errors="backslashreplace"))


def words(name: str) -> list[str]:
    """`startTime_2` has the words `start` and `time`."""
    return [word.lower() for word in _WORD.findall(name)]


def split_named(name: str) -> tuple[str | None, tuple[str, ...]]:
    """The split that a name such as `Testing` or `seg_train` stands for, and the name's other words."""
    splits = [_SPLIT_WORDS[word] for word in words(name) if word in _SPLIT_WORDS]
    return splits[0] if len(splits) == 1 else None, tuple(word for word in words(name) if word not in _SPLIT_WORDS)


def on_disk(path: str) -> str:
    """`path` in the Unicode form that the disk has it in."""
    if path.isascii() or os.path.lexists(path):
        return path
    folder, name = os.path.split(path)
    folder = on_disk(folder)
    try:
        spellings = _spellings(os.path.abspath(folder), os.stat(folder or ".").st_mtime_ns)
    except OSError:
        return path
    return os.path.join(folder, spellings.get(canonical(name), name))


@lru_cache(maxsize=4096)
def _spellings(folder: str, modified: int) -> dict[str, str]:
    return {canonical(name): name for name in os.listdir(folder) if not name.isascii()}
