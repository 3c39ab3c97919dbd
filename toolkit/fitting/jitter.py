"""Slightly changed copies of a clip, to learn from beside the clip itself."""

import zlib

import cv2
import numpy as np

from toolkit.fitting.descriptors.footage import Footage
from toolkit.fitting.descriptors.poses import Poses, at_times

_MOST_TRIMMED = 0.12  # Of the frames, at each end.
_DISTORTION, _SHIFT = 0.07, 0.03  # Deviations, as shares of the frame.
_CHANGE_OF_PACE, _TURN = 0.3, 0.08  # Deviations. The second is in radians.


def jittered_footage(footage: Footage, copy: int) -> Footage:
    """Trimmed, stretched, turned and shifted. The draws follow the pixels, so that a copy can be cached."""
    rng = np.random.default_rng([copy, zlib.crc32(footage.frames[0].tobytes())])
    count, height, width = footage.frames.shape[:3]
    first, dropped = (rng.random(2) * _MOST_TRIMMED * count).round().astype(int)
    linear, centre = np.eye(2) + rng.normal(0, _DISTORTION, (2, 2)), np.array([width, height]) / 2
    warp = np.column_stack([linear, centre - linear @ centre + 2 * centre * rng.normal(0, _SHIFT, 2)])
    kept = slice(first, count - dropped)
    frames = [
        cv2.warpAffine(each, warp, (width, height), borderMode=cv2.BORDER_REPLICATE) for each in footage.frames[kept]
    ]
    return Footage(np.stack(frames), footage.times[kept])


def jittered_poses(poses: Poses, copy: int) -> Poses:
    """Trimmed, at an uneven pace, stretched and turned."""
    rng = np.random.default_rng([copy, zlib.crc32(poses.joints.tobytes())])
    first, dropped = rng.random(2) * _MOST_TRIMMED
    pace, linear, turn = rng.normal(0, _CHANGE_OF_PACE), *rng.normal(size=(2, 3, 3))
    linear = np.eye(3) + _DISTORTION * linear + _TURN * (turn - turn.T)

    def edit(joints: np.ndarray, axes: int) -> np.ndarray:
        clock = np.linspace(0, 1, max(round(joints.shape[1] * (1 - first - dropped)), 2))
        clock = np.clip(first + (clock + pace * np.sin(np.pi * clock) / np.pi) * (1 - first - dropped), 0, 1)
        joints = at_times(joints.swapaxes(0, 1), clock * (joints.shape[1] - 1)).swapaxes(0, 1)
        centre = joints[..., :axes].mean(axis=(0, 1, 2))
        joints[..., :axes] = (joints[..., :axes] - centre) @ linear[:axes, :axes] + centre
        return joints

    return Poses(poses.joints, edit)
