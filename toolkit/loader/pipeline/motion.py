"""Pictures of motion, from which a network trained on photographs can tell what moves and how."""

from typing import NamedTuple

import cv2
import numpy as np

_FLOW_SIDE = 112
_GRID_STEP = 6
_STILL = np.eye(2, 3, dtype=np.float32)
_GREY = 128
# The close-up spans the moving region with a margin, but never less than this share of the short side.
_MARGIN, _SMALLEST_CLOSE_UP = 1.3, 0.6


class _Square(NamedTuple):
    x: float
    y: float
    side: float


def activity(moment: np.ndarray) -> float:
    """How much of the three frames `[3, H, W, 3]` changes by more than noise does."""
    change = cv2.GaussianBlur(cv2.absdiff(_small(_grey(moment[0])), _small(_grey(moment[2]))), (0, 0), 1)
    return float(np.maximum(change - 2 * np.median(change) - 2, 0).mean())


def motion_sheet(moment: np.ndarray, size: int) -> np.ndarray:
    """Four tiles from three frames: a close-up of what moves, its differences, its flow, and the whole frame's flow.

    The close-ups leave out the camera's motion. The last tile keeps it, since it may be what tells the class.
    """
    before, middle, after = (_grey(frame) for frame in moment)
    backward, forward = _flow(middle, before), _flow(middle, after)
    cameras = _camera(middle, before, backward), _camera(middle, after, forward)
    arrived = middle.astype(np.float32) - _aligned(before, cameras[0])
    left = _aligned(after, cameras[1]) - middle.astype(np.float32)
    change = np.abs(arrived) + np.abs(left)
    flow = (forward - backward) / 2
    own_flow = flow - (_field(cameras[1], flow.shape, middle.shape) - _field(cameras[0], flow.shape, middle.shape)) / 2
    square, tile = _moving_region(change), size // 2
    tiles = (
        _close_up(moment[1], square, tile, middle.shape),
        _close_up(_picture(np.dstack([2 * arrived, 2 * left, change])), square, tile, middle.shape),
        _close_up(_flow_picture(own_flow / square.side), square, tile, middle.shape),
        squared(_flow_picture(flow / min(middle.shape)), tile),
    )
    return np.vstack([np.hstack(tiles[:2]), np.hstack(tiles[2:])])


def squared(picture: np.ndarray, side: int) -> np.ndarray:
    shrinks = min(picture.shape[:2]) >= side
    return cv2.resize(picture, (side, side), interpolation=cv2.INTER_AREA if shrinks else cv2.INTER_LINEAR)


def _grey(frame: np.ndarray) -> np.ndarray:
    return cv2.cvtColor(frame, cv2.COLOR_RGB2GRAY)


def _small(grey: np.ndarray) -> np.ndarray:
    """The size at which flow is found. Neither side may be tiny, or the flow's patches would not fit."""
    factor = min(1.0, _FLOW_SIDE / min(grey.shape))
    height, width = (max(round(side * factor), 32) for side in grey.shape)
    return cv2.resize(grey, (width, height), interpolation=cv2.INTER_AREA)


def _flow(start: np.ndarray, end: np.ndarray) -> np.ndarray:
    """Where each place in `start` has gone, on a coarser grid but in the frames' own pixels."""
    finder = cv2.DISOpticalFlow_create(cv2.DISOPTICAL_FLOW_PRESET_FAST)
    finder.setFinestScale(0)
    finder.setVariationalRefinementIterations(2)
    flow = finder.calc(_small(start), _small(end), None)
    return flow * np.array([start.shape[1] / flow.shape[1], start.shape[0] / flow.shape[0]], np.float32)


def _places(grid: tuple[int, ...], frame: tuple[int, ...]) -> np.ndarray:
    """The frame's (x, y) at the centre of each cell of a grid."""
    ys, xs = ((np.arange(grid[axis], dtype=np.float32) + 0.5) * frame[axis] / grid[axis] - 0.5 for axis in (0, 1))
    return np.dstack(np.meshgrid(xs, ys))


def _field(camera: np.ndarray, grid: tuple[int, ...], frame: tuple[int, ...]) -> np.ndarray:
    return cv2.transform(_places(grid, frame), camera - _STILL)


def _camera(start: np.ndarray, end: np.ndarray, flow: np.ndarray) -> np.ndarray:
    """The pan, zoom and roll that most of the frame follows."""
    places = _places(flow.shape, start.shape)
    points = [grid[::_GRID_STEP, ::_GRID_STEP].reshape(-1, 2) for grid in (places, places + flow)]
    camera, _ = cv2.estimateAffinePartial2D(*points, ransacReprojThreshold=0.5 * start.shape[0] / flow.shape[0])
    if camera is None:
        return _STILL
    camera = camera.astype(np.float32)
    # On a blank background the flow follows the subject, so a camera is believed only if most pixels agree with it.
    moved, still = (np.percentile(np.abs(_aligned(end, guess) - start)[::3, ::3], 70) for guess in (camera, _STILL))
    return camera if moved < 0.8 * still else _STILL


def _aligned(frame: np.ndarray, camera: np.ndarray) -> np.ndarray:
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    size = frame.shape[::-1]
    return cv2.warpAffine(frame.astype(np.float32), camera, size, flags=flags, borderMode=cv2.BORDER_REPLICATE)


def _moving_region(change: np.ndarray) -> _Square:
    height, width = change.shape
    short = min(height, width)
    energy = cv2.GaussianBlur(change, (0, 0), short / 72)
    rim = round(0.04 * short)  # A moving camera brings new pixels in here, which no earlier frame can match.
    inner = energy[rim : height - rim, rim : width - rim]
    inner = np.maximum(inner - max(3 * np.median(inner), 0.15 * inner.max()), 0).astype(np.float64) + 1e-9
    (left, right), (top, bottom) = (
        rim + np.searchsorted(np.cumsum(profile) / profile.sum(), (0.02, 0.98))
        for profile in (inner.sum(0), inner.sum(1))
    )
    side = np.clip(_MARGIN * max(right - left, bottom - top), _SMALLEST_CLOSE_UP * short, max(height, width))
    return _Square((left + right) / 2, (top + bottom) / 2, float(side))


def _close_up(picture: np.ndarray, square: _Square, tile: int, frame: tuple[int, ...]) -> np.ndarray:
    """Grey beyond the frame's edge, where repeating the edge would smear a subject that is leaving."""
    across, down = picture.shape[1] / frame[1], picture.shape[0] / frame[0]
    width, height = max(round(square.side * across), 1), max(round(square.side * down), 1)
    shift = np.array([[1, 0, round(width / 2 - square.x * across)], [0, 1, round(height / 2 - square.y * down)]], float)
    cut = cv2.warpAffine(picture, shift, (width, height), flags=cv2.INTER_NEAREST, borderValue=(_GREY,) * 3)
    return squared(cut, tile)


def _flow_picture(flow: np.ndarray) -> np.ndarray:
    """Red is rightward, green downward and blue the speed. The square root keeps slow and fast motion in range."""
    percent = 100 * flow
    speed = np.hypot(percent[..., :1], percent[..., 1:])
    return _picture(40 * np.dstack([percent, speed]) / np.sqrt(speed + 0.3))


def _picture(signed: np.ndarray) -> np.ndarray:
    return np.clip(signed + _GREY + 0.5, 0, 255).astype(np.uint8)
