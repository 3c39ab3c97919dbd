"""Small pictures of an upload, for a page whose browser cannot show the file itself."""

import base64
from typing import Any

import cv2
import numpy as np

from toolkit.loader.media.source import FrameSource
from toolkit.loader.media.video import VideoReader

_LONGEST_SIDE = 640


def video_previews(video: VideoReader, count: int) -> list[dict[str, Any]]:
    """Up to `count` frames, spread evenly from the first to the last."""
    numbers = np.linspace(0, len(video) - 1, min(count, len(video))).round().astype(int).tolist()
    times = video.times[numbers].tolist()
    return list(map(_preview, times, video.read_scaled(numbers, _reduced(video.size))))


def image_preview(image: FrameSource) -> dict[str, Any]:
    (pixels,) = image.read([0], shrink=max(1, max(image.size) / _LONGEST_SIDE))
    return _preview(0, cv2.resize(pixels, _reduced(image.size), interpolation=cv2.INTER_AREA))


def _reduced(size: tuple[int, int]) -> tuple[int, int]:
    scale = min(1, _LONGEST_SIDE / max(size))
    return max(1, round(size[0] * scale)), max(1, round(size[1] * scale))


def _preview(time: float, pixels: np.ndarray) -> dict[str, Any]:
    jpeg = cv2.imencode(".jpg", cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR), [cv2.IMWRITE_JPEG_QUALITY, 80])[1]
    return {"time": round(time, 3), "image": f"data:image/jpeg;base64,{base64.b64encode(jpeg).decode()}"}
