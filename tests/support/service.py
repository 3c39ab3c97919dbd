"""Pictures that a fit tells apart by their colour, each with noise of its own."""

import zlib

import numpy as np
from PIL import Image

from toolkit import WeightsError
from toolkit.fitting import clock

COLOURS = {"red": (150, 0, 0), "blue": (0, 0, 150), "green": (0, 150, 0)}


def write_tinted(folder, names, **colours):
    """`folder/<class>/<name>.png`. Each keyword gives a class its colour."""
    for label, colour in (colours or {"red": "red", "blue": "blue"}).items():
        (folder / label).mkdir(parents=True, exist_ok=True)
        for name in names:
            noise = np.random.default_rng(zlib.crc32(f"{folder.name}{label}{name}".encode())).integers(
                0, 100, (24, 24, 3)
            )
            Image.fromarray((noise + COLOURS[colour]).astype(np.uint8)).save(folder / label / f"{name}.png")
    return folder


def without_hub(monkeypatch):
    def unreachable(name):
        raise WeightsError(name)

    monkeypatch.setattr(clock, "locate", unreachable)
