"""The lines of a text file, in whichever encoding an editor or a spreadsheet saved it."""

import codecs
import re
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from toolkit.errors import DataError

LONGEST_LINE = 8192
_CHUNK = 1 << 20
# The little-endian mark of UTF-32 starts with that of UTF-16, so it is tried first.
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
_NOT_TEXT = "this is not a text file. Save it as CSV or plain text, in UTF-8."


def numbered_lines(path: Path) -> Iterator[tuple[int, str]]:
    """Each line with its number, stripped. Blank lines and `#` comments are left out."""
    try:
        if not path.is_file():
            raise DataError(f"{path}: {'this is not a file' if path.exists() else 'there is no such file'}.")
        with open(path, encoding=_encoding(path)) as file:
            for number, raw in enumerate(iter(partial(file.readline, LONGEST_LINE + 1), ""), 1):
                if len(raw) > LONGEST_LINE and not raw.endswith("\n"):
                    raise DataError(
                        f"{path}, line {number}: it is over {LONGEST_LINE} characters long. Put one entry on each line."
                    )
                if "\0" in raw:
                    raise DataError(f"{path}, line {number}: {_NOT_TEXT}")
                # Files that were joined end to end keep their byte order marks and DOS end marks.
                line = raw.strip().strip("\ufeff\x1a\u200b").strip()
                if line and not line.startswith(("#", '"# ')):
                    yield number, line
    except UnicodeError as error:
        raise DataError(f"{path}: {_NOT_TEXT}") from error
    except OSError as error:
        raise DataError(f"{path}: {error.strerror}.") from error


def _encoding(path: Path) -> str:
    with open(path, "rb") as file:
        head = file.read(_CHUNK)
    for mark, encoding in _MARKS.items():
        if head.startswith(mark):
            return encoding
    if b"\0" in head:
        return _unmarked_utf16(path, head)
    # A Chinese character is two high bytes in GBK; an accented letter is one, between ASCII letters.
    runs = re.findall(rb"[\x80-\xff]+", head)
    western = sum(len(run) == 1 for run in runs) > len(runs) / 2
    for encoding in ("utf-8", "cp1252", "gb18030") if western else ("utf-8", "gb18030", "cp1252"):
        if _decodes(path, encoding):
            return encoding
    raise DataError(f"{path}: {_NOT_TEXT}")


def _unmarked_utf16(path: Path, head: bytes) -> str:
    even, odd = head[::2].count(0), head[1::2].count(0)
    if max(even, odd) < len(head) / 8 or min(even, odd) > max(even, odd) / 4:
        raise DataError(f"{path}: {_NOT_TEXT}")
    return "utf-16-le" if odd > even else "utf-16-be"


def _decodes(path: Path, encoding: str) -> bool:
    try:
        with open(path, encoding=encoding) as file:
            while file.read(_CHUNK):
                pass
    except UnicodeError:
        return False
    return True
