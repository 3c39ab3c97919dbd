"""The start and end of a table's row."""

import re
import unicodedata

from toolkit.errors import DataError

_THOUSANDS = re.compile(r"(?<=\d)(?: (?=\d{3}\b)|,(?=\d{3}\.))")
_TIME = re.compile(
    r"(?:(?:(\d{1,4}):)?(\d{1,6}):(?=[0-5]?\d(?!\d)))?(\d{1,9}(?:[.,]\d*)?(?:[eE][-+]?\d\d?)?|[.,]\d+) ?s?"
)


def time_range(start: str, end: str) -> tuple[float, float]:
    span = seconds_of(start, "start"), seconds_of(end, "end")
    if span[1] <= span[0]:
        raise DataError(f"its end ({end}) is not after its start ({start}).")
    return span


def seconds_of(text: str, role: str) -> float:
    if re.fullmatch(r"[1-9]\d{0,2},\d{3}", text):
        raise DataError(f"its {role} is '{text}', whose comma could mark thousands or decimals. Use a decimal point.")
    if not (match := _TIME.fullmatch(_THOUSANDS.sub("", unicodedata.normalize("NFKC", text)))):
        raise DataError(f"its {role} is '{text:.80}'. Write seconds, as in 75.5, or h:mm:ss.s, as in 0:01:15.5.")
    hours, minutes, seconds = (float((part or "0").replace(",", ".")) for part in match.groups())
    return 3600 * hours + 60 * minutes + seconds
