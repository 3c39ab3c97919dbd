"""Scale a box of one frame to a size: faithfully with a named filter, or as fast as possible."""

import math

import cv2
import numpy as np
from PIL import Image

from toolkit.loader.pipeline.fixed_point import resize_fixed_point
from toolkit.loader.pipeline.view import Box, Resampling, Window

_ROUNDING_SLACK = 1e-6


def resample_fast(frame: np.ndarray, box: Box, antialiased: bool, out: np.ndarray) -> None:
    """Fill `out` by plain bilinear scaling of the box, moved to the nearest whole pixels."""
    height, width = out.shape[:2]
    left, top = min(round(box.left), frame.shape[1] - 1), min(round(box.top), frame.shape[0] - 1)
    part = frame[top : top + max(round(box.height), 1), left : left + max(round(box.width), 1)]
    # Bilinear halving averages every pixel, so it stands in for a wide filter at a fraction of its cost.
    while antialiased and part.shape[0] > 2 * height and part.shape[1] > 2 * width:
        part = cv2.resize(part, (part.shape[1] // 2, part.shape[0] // 2))
    cv2.resize(part, (width, height), dst=out)


def resample_exact(frame: np.ndarray, resampling: Resampling, window: Window) -> np.ndarray:
    """A window of the scaled picture. Pixels outside the box stay out of it, as after a real crop."""
    cover = _covering_window(resampling.box)
    part = frame[cover.slices]
    box = resampling.box._replace(left=resampling.box.left - cover.left, top=resampling.box.top - cover.top)
    size = resampling.width, resampling.height
    is_whole = all(abs(a - b) < _ROUNDING_SLACK for a, b in zip(resampling.box, cover, strict=True))
    if is_whole and size == (cover.width, cover.height):
        return part[window.slices]
    if resampling.filter.as_torchvision and is_whole and frame.dtype == np.uint8:
        return resize_fixed_point(part, size, window, resampling.filter.cubic)
    wanted = resampling._replace(box=box).source_of(window)
    if resampling.filter.antialiased:
        return _with_pillow(part, wanted, window, resampling.filter.cubic)
    interpolation = cv2.INTER_CUBIC if resampling.filter.cubic else cv2.INTER_LINEAR
    if is_whole:
        return cv2.resize(part, size, interpolation=interpolation)[window.slices]
    return _warped(part, wanted, window, interpolation)


def _covering_window(box: Box) -> Window:
    left, top = math.floor(box.left + _ROUNDING_SLACK), math.floor(box.top + _ROUNDING_SLACK)
    right = math.ceil(box.left + box.width - _ROUNDING_SLACK)
    bottom = math.ceil(box.top + box.height - _ROUNDING_SLACK)
    return Window(left, top, right - left, bottom - top)


def _with_pillow(frame: np.ndarray, box: Box, window: Window, cubic: bool) -> np.ndarray:
    right, bottom = min(box.left + box.width, frame.shape[1]), min(box.top + box.height, frame.shape[0])
    edges = max(box.left, 0), max(box.top, 0), right, bottom
    method = Image.Resampling.BICUBIC if cubic else Image.Resampling.BILINEAR

    def scale(pixels: np.ndarray) -> np.ndarray:
        return np.asarray(Image.fromarray(pixels).resize((window.width, window.height), method, edges))

    if frame.dtype == np.uint8:
        return scale(frame)
    # Pillow has no colour mode for floats.
    return np.dstack([scale(frame[..., channel]) for channel in range(3)])


def _warped(frame: np.ndarray, box: Box, window: Window, interpolation: int) -> np.ndarray:
    across, down = box.width / window.width, box.height / window.height
    # OpenCV counts from the centres of pixels, and a box from their edges.
    to_source = np.array([[across, 0, box.left + (across - 1) / 2], [0, down, box.top + (down - 1) / 2]])
    flags = interpolation | cv2.WARP_INVERSE_MAP
    return cv2.warpAffine(frame, to_source, (window.width, window.height), flags=flags, borderMode=cv2.BORDER_REPLICATE)
