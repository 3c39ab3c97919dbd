"""Small pictures of an upload, for a page whose browser cannot show the file itself."""

import base64
from collections.abc import Iterator
from typing import Any

import cv2
import numpy as np

from toolkit.loader.media.source import FrameSource

_LONGEST_SIDE = 640


def previews(source: FrameSource, count: int) -> Iterator[dict[str, Any]]:
    """Up to `count` frames, spread evenly from the first to the last. One at a time is held at its full size."""
    shrink = max(1, max(source.size) / _LONGEST_SIDE)
    size = [max(1, round(side / shrink)) for side in source.size]
    times = source.times
    for number in np.linspace(0, len(source) - 1, min(count, len(source))).round().astype(int).tolist():
        pixels = cv2.resize(source.read([number], shrink)[0], size, interpolation=cv2.INTER_AREA)
        jpeg = cv2.imencode(".jpg", cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR), [cv2.IMWRITE_JPEG_QUALITY, 80])[1]
        image = f"data:image/jpeg;base64,{base64.b64encode(jpeg).decode()}"
        yield {"time": round(float(times[number]), 3), "image": image}
