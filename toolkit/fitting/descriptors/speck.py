"""A tracker for one small object that is too faint to steer a box round all the motion."""

import cv2
import numpy as np

from toolkit.fitting.descriptors.footage import Footage, aligned, camera_between

_CELL = 4
_BOX = 24
_JUMP_COST = 0.06  # For each cell moved between two moments, against a log score.


def speck_boxes(footage: Footage) -> np.ndarray:
    frames = footage.grey[footage.moments.now]
    height, width = frames.shape[1:]
    cells = max(width // _CELL, 1), max(height // _CELL, 1)
    scores, spots = [], []
    for moment, frame in enumerate(frames):
        spot = _spots(frame)
        peaks = cv2.resize(cv2.dilate(spot, np.ones((5, 5), np.uint8)), cells, interpolation=cv2.INTER_NEAREST_EXACT)
        peaks = peaks.astype(np.float32)
        new = cv2.blur(_novelty(footage, frames, moment), (2, 2))
        new = cv2.resize(cv2.dilate(new, np.ones((5, 5), np.uint8)), cells, interpolation=cv2.INTER_NEAREST_EXACT)
        strength = np.minimum(new, peaks) + 0.15 * peaks
        scores.append(np.log(0.3 + strength / (cv2.blur(strength, (11, 11)) + 0.5 * cv2.blur(peaks, (11, 11)) + 2)))
        spots.append(spot)
    path = (_best_path(np.stack(scores)) + 0.5) * [width / cells[0], height / cells[1]]
    centres = np.array([_centre(spot, place) for spot, place in zip(spots, path, strict=True)])
    return np.hstack([centres, np.full((len(frames), 2), _BOX)])


def _spots(frame: np.ndarray) -> np.ndarray:
    """How much brighter or darker each pixel is than a surround from which small things have been wiped."""
    soft = cv2.GaussianBlur(frame, (3, 3), 0)
    ground = cv2.medianBlur(np.ascontiguousarray(cv2.blur(soft, (3, 3))[1::3, 1::3]), 5)
    ground = cv2.resize(ground, frame.shape[::-1], interpolation=cv2.INTER_LINEAR)
    return cv2.absdiff(soft, ground)


def _novelty(footage: Footage, frames: np.ndarray, moment: int) -> np.ndarray:
    """What neither of two distant moments shows, so that a slow object counts and its ghosts do not."""
    now, count = footage.moments.now, len(frames)
    differences = []
    for other in ((moment + count // 3) % count, (moment - count // 3) % count):
        camera = camera_between(footage.coarse[now[moment]], footage.coarse[now[other]])
        camera = camera * np.array([1, 1, 2**footage.coarse_halvings], np.float32)
        differences.append(cv2.absdiff(frames[moment], aligned(frames[other], camera, frames[moment])))
    return cv2.min(*differences)


def _best_path(scores: np.ndarray) -> np.ndarray:
    """The cells `(x, y)` with the highest total score, less the cost of moving between them."""
    rows, columns = (np.arange(side, dtype=np.float32) for side in scores.shape[1:])
    totals = [scores[0]]
    for score in scores[1:]:
        totals.append(score + _reachable(_reachable(totals[-1]).T).T)
    path, cost = [], 0.0
    for total in reversed(totals):
        y, x = np.unravel_index(np.argmax(total - cost), total.shape)
        path.append((x, y))
        cost = _JUMP_COST * (np.abs(rows - y)[:, None] + np.abs(columns - x))
    return np.array(path[::-1])


def _reachable(total: np.ndarray) -> np.ndarray:
    """The best total that each cell can take over from its column."""
    ramp = _JUMP_COST * np.arange(len(total), dtype=np.float32)[:, None]
    down = np.maximum.accumulate(total + ramp) - ramp
    return np.maximum(down, np.maximum.accumulate((total - ramp)[::-1])[::-1] + ramp)


def _centre(spot: np.ndarray, place: np.ndarray) -> np.ndarray:
    for _ in range(3):
        patch = cv2.getRectSubPix(spot, (15, 15), tuple(map(float, place)), patchType=cv2.CV_32F)
        mass = cv2.moments(np.maximum(patch - 0.4 * patch.max(), 0) + np.float32(1e-6))
        place = place + np.array([mass["m10"], mass["m01"]]) / mass["m00"] - 7
        place = place.clip(0, np.array(spot.shape[::-1]) - 1)
    return place
