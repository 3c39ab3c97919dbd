"""Draws text in any script for which this machine has a font."""

import logging
from functools import cache, lru_cache
from itertools import groupby

import numpy as np
from matplotlib import font_manager, ft2font
from PIL import Image, ImageDraw, ImageFont

from toolkit.runtime.log import printable

log = logging.getLogger(__name__)

_LONGEST_TEXT = 200


def drawable(name: str, id: int) -> str:
    """A class's name, or its id if some letter is in no font."""
    return name if _has_fonts(name) else f"class {id}"


@lru_cache(maxsize=256)
def lettered(text: str, height: int, most_width: int) -> np.ndarray:
    """How much ink each pixel of a strip gets, from 0 to 255. A text that is too wide is squeezed."""
    text, size, margin = printable(text)[:_LONGEST_TEXT], round(0.68 * height), height // 3
    # One font for all keeps letters joined, and a script that runs from the right in order.
    whole = _font_with(text)
    runs = groupby(text, lambda letter: whole or _font_with(letter) or _fonts()[0])
    pieces = [(ImageFont.truetype(file, size), "".join(letters)) for file, letters in runs]
    strip = Image.new("L", (2 * margin + round(sum(font.getlength(piece) for font, piece in pieces)), height))
    left: float = margin
    for font, piece in pieces:
        ImageDraw.Draw(strip).text((left, 0.75 * height), piece, 255, font, anchor="ls")
        left += font.getlength(piece)
    return np.asarray(strip.resize((min(strip.width, most_width), height), Image.Resampling.LANCZOS))


@cache
def _has_fonts(name: str) -> bool:
    if not (found := all(map(_font_with, printable(name)))):
        log.warning(
            "No font on this machine can draw %s, so the video shows its id. Install Noto Sans.", printable(name)
        )
    return found


@lru_cache(maxsize=4096)
def _font_with(text: str) -> str | None:
    return next((file for file in _fonts() if _covers(file, text)), None)


def _covers(file: str, text: str) -> bool:
    try:
        font = ft2font.FT2Font(file)
    except (OSError, RuntimeError):  # It was removed or is damaged.
        return False
    return font.scalable and all(font.get_char_index(ord(letter)) for letter in text)


@cache
def _fonts() -> list[str]:
    """DejaVu Sans, which comes with matplotlib, and then the machine's own."""
    return [str(font_manager.findfont("DejaVu Sans")), *sorted(font_manager.findSystemFonts())]
