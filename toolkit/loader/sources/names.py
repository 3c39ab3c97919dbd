"""Names of files, classes and splits, as different systems and people spell them."""

import os
import re
import unicodedata
from functools import lru_cache

_SPELLINGS = {
    "train": "train training trainset trainlist trainval traindata 训练 训练集",
    "valid": "val valid validation validate valset validset vallist valdata dev eval evaluation 验证 验证集",
    "test": "test tests testing testset testlist testdata holdout 测试 测试集",
}
_SPLIT_WORDS = {word: split for split, spellings in _SPELLINGS.items() for word in spellings.split()}
_FILLERS = {"set", "data", "dataset", "split", "images", "imgs", "videos", "clips", "frames", "list", "labels"}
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
    """The split that a name such as `Test_Data` or `seg_train` stands for, and its other words that tell anything."""
    telling = [word for word in words(name) if word not in _FILLERS]
    splits = [_SPLIT_WORDS[word] for word in telling if word in _SPLIT_WORDS]
    return splits[0] if len(splits) == 1 else None, tuple(word for word in telling if word not in _SPLIT_WORDS)


def is_split(name: str) -> bool:
    """Whether `name` stands for a split, and for nothing else."""
    split, other_words = split_named(name)
    return split is not None and not other_words


def is_filler(name: str) -> bool:
    return name.lower() in _FILLERS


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
