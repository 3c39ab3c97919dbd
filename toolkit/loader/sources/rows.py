"""Splitting one line of a list into a path and a label.

Paths and class names may hold the very characters that separate them, and typed lists change separator from
line to line. So a line is cut at its surest landmark: a closing quote, a media extension, or the number at its end.
"""

import re
from functools import lru_cache

from toolkit.loader.media.kinds import IMAGE_SUFFIXES, VIDEO_SUFFIXES

Row = tuple[str, str]

_LABELS_REMEMBERED = 1 << 15
DELIMITERS = "\t;,|\uff0c\uff1b"  # The last two are the full-width comma and semicolon.
SEPARATORS = f"{DELIMITERS} \xa0\u3000"
_GAP = f"[{SEPARATORS}]+"
_SOLID = f"[^{SEPARATORS}]"
_EXTENSION = "(?i:{})".format("|".join(map(re.escape, sorted({*VIDEO_SUFFIXES, *IMAGE_SUFFIXES}))))
_BARE_NUMBER = r"[-+]?\d+(?:\.\d*(?:[eE][-+]\d+)?|E\+\d+)?"
_NUMBER = rf"""(?:{_BARE_NUMBER}|"{_BARE_NUMBER}"|'{_BARE_NUMBER}')"""
_COUNT = rf'(?:"[\d, ]+"|{_NUMBER})'
_IN_QUOTES = r'"(?!"[^"])[^"]*(?:""[^"]*)*"'
_QUOTES = {'"': '"', "'": "'", "\u201c": "\u201d", "\u2018": "\u2019"}

_QUOTED_PATH = re.compile(rf"""({_IN_QUOTES}|'.+?'|\u201c.+?\u201d|\u2018.+?\u2019)({_GAP})(.+)""")
_AFTER_EXTENSION = re.compile(rf"(.+{_EXTENSION})({_GAP})({_SOLID}[^/\\]*)")
_AROUND_COUNT = [
    re.compile(rf"(.*{_SOLID}){_GAP}{_COUNT}{_GAP}({_IN_QUOTES})"),
    re.compile(rf"(.*{_SOLID}) *[;\t] *\d[\d., \xa0\u202f]*[;\t] *({_SOLID}[^/\\]*)"),
    re.compile(rf"(.*{_SOLID}){_GAP}{_COUNT}{_GAP}({_SOLID}[^/\\]*)"),
]
_LAST_FIELD = [
    re.compile(rf"(.*{_SOLID}){_GAP}({_IN_QUOTES})"),
    re.compile(rf"(.*{_SOLID}) *[;\t] *(\d+,0+)"),
    re.compile(rf"(.*{_SOLID}){_GAP}({_NUMBER})"),
    *(re.compile(rf"(.*{_SOLID}) *[{mark}]+ *({_SOLID}[^/\\]*)") for mark in DELIMITERS),
    re.compile(rf"(.*{_SOLID}){_GAP}({_SOLID}+)"),
]
_LEADING_COUNT = re.compile(rf"{_COUNT}{_GAP}(.+)")
_QUOTED = re.compile(_IN_QUOTES)
_NUMBER_AND_MORE = re.compile(rf"{_NUMBER} *[{DELIMITERS}](?!0+$)|{_NUMBER} +{_NUMBER} +\D")
_MEDIA_NAME = re.compile(rf"""{_EXTENSION}(?:$|[{SEPARATORS}"'])""")
_TRAILING_COMMENT = re.compile(rf"(?<=\d)[{SEPARATORS}]+# [^/\\]*$")


def names_media(text: str) -> bool:
    return "." in text and _MEDIA_NAME.search(text) is not None


def split_row(line: str, counted: bool) -> Row | None:
    """The path and the label, or None. With `counted`, a frame count must lie between them, and is passed over."""
    if "#" in line:
        line = _TRAILING_COMMENT.sub("", line)
    if match := _QUOTED_PATH.fullmatch(line) or _AFTER_EXTENSION.fullmatch(line):
        path, gap, label = match.groups()
        if counted:
            label = after_count[1] if (after_count := _LEADING_COUNT.fullmatch(label)) else ""
        return None if not label or _is_several_columns(label, gap) else _row(path, label)
    for pattern in _AROUND_COUNT if counted else _LAST_FIELD:
        if match := pattern.fullmatch(line):
            return _row(match[1], match[2])
    return None


def _row(path: str, label: str) -> Row | None:
    """None where a quote is left open, since the cut then fell inside a field."""
    if path.count('"') % 2 or label.count('"') % 2:
        return None
    return unquoted(path), unquoted(label).replace("\xa0", " ")


@lru_cache(maxsize=_LABELS_REMEMBERED)
def _is_several_columns(label: str, gap: str) -> bool:
    if _QUOTED.fullmatch(label) or (";" not in gap and re.fullmatch(r"\d+(;\d+)+", label)):
        return False
    return bool(_NUMBER_AND_MORE.match(label)) or any(mark in gap and mark in label for mark in DELIMITERS)


def unquoted(field: str) -> str:
    if len(field) > 1 and _QUOTES.get(field[0]) == field[-1]:
        return field[1:-1].replace('""', '"').strip()
    return field
