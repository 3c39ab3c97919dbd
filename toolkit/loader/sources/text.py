"""The lines of a text file, in whichever encoding an editor or a spreadsheet saved it."""

import codecs
import re
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from toolkit.errors import DataError
from toolkit.loader.sources.left_out import say_once

LONGEST_LINE = 8192
_CHUNK = 1 << 20
# The little-endian mark of UTF-32 starts with that of UTF-16, so it is tried first.
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
_INVISIBLE = "\ufeff\x1a\u200b"  # Files that were joined end to end keep their byte order marks and DOS end marks.
_NOT_TEXT = "this is not a text file. Save it as CSV or plain text, in UTF-8."


def raw_lines(path: Path, encoding: str | None = None, longest: int = LONGEST_LINE) -> Iterator[str]:
    """Each line as it is written. Without DATASET.encoding, the encoding is guessed."""
    try:
        if not path.is_file():
            raise DataError(f"{path}: {'this is not a file' if path.exists() else 'there is no such file'}.")
        with open(path, encoding=encoding or _encoding(path)) as file:
            for number, raw in enumerate(iter(partial(file.readline, longest + 1), ""), 1):
                if len(raw) > longest and not raw.endswith("\n"):
                    raise DataError(
                        f"{path}, line {number}: it is over {longest} characters long. Put one entry on each line."
                    )
                if "\0" in raw:
                    raise DataError(f"{path}, line {number}: {_NOT_TEXT}")
                yield raw.lstrip(_INVISIBLE)
    except UnicodeError as error:
        fault = f"it is not {encoding}, which DATASET.encoding says." if encoding else _NOT_TEXT
        raise DataError(f"{path}: {fault}") from error
    except OSError as error:
        raise DataError(f"{path}: {error.strerror}.") from error


def numbered_lines(path: Path, encoding: str | None = None) -> Iterator[tuple[int, str]]:
    """Each line that is not blank, stripped, with its number."""
    for number, raw in enumerate(raw_lines(path, encoding), 1):
        if line := raw.strip().strip(_INVISIBLE).strip():
            yield number, line


def is_comment(line: str) -> bool:
    return line.startswith(("#", '"# '))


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
            if encoding != "utf-8":
                say_once(
                    f"{path} is not Unicode, and is read as {encoding}, which is a guess. "
                    "If its names come out wrong, set DATASET.encoding, or save it as UTF-8."
                )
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
