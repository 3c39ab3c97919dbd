"""Generated videos whose class is a direction of motion, which only the order of their frames gives away.

One disc slides once round the frame, along a row or a column. A second visits the same stops along the other
axis, in a shuffled order. Without it, the unordered frames would still tell sideways from up and down.
"""

import json
import os
import shutil
import zlib
from pathlib import Path
from typing import Annotated, Literal

import av
import numpy as np
from pydantic import Field

from toolkit.errors import DataError
from toolkit.loader.sources.class_folders import FolderDataset
from toolkit.registry import DATASETS
from toolkit.runtime.locks import file_lock

DIRECTIONS = ("down", "left", "right", "up")
_VERSION = 2
_STAMP = ".motion.json"


@DATASETS.register()
class MotionDataset(FolderDataset):
    """Writes `root/subset/<direction>/*.mp4` on first use, and reads them as class folders."""

    def __init__(
        self,
        root: Path,
        subset: Literal["train", "val", "test"],
        samples: Annotated[int, Field(ge=len(DIRECTIONS))],
        size: Annotated[int, Field(ge=16, le=1024, multiple_of=2)] = 64,
        frames: Annotated[int, Field(ge=4, le=1024)] = 16,
        decoy: bool = True,
    ) -> None:
        folder = Path(os.path.expanduser(root)) / subset
        try:
            _provide(folder, samples, size, frames, decoy)
        except OSError as error:
            raise DataError(f"{folder}: the clips cannot be written ({error}). Choose another root.") from error
        super().__init__(folder)


def draw_clip(rng: np.random.Generator, direction: str, size: int, frames: int, decoy: bool = True) -> np.ndarray:
    """Both discs are drawn alike for every class, so the direction changes nothing but the order."""
    in_turn = np.arange(frames) * (1 if direction in ("right", "down") else -1)
    shuffled = rng.permutation(frames)
    sideways = direction in ("left", "right")
    clip = np.empty((frames, size, size, 3), np.uint8)
    clip[:] = rng.integers(0, 90, 3)
    for along_row in (True, False):
        if decoy or along_row == sideways:
            disc = _disc_along_row(rng, in_turn if along_row == sideways else shuffled, size)
            clip[disc if along_row else disc.transpose(0, 2, 1)] = rng.integers(130, 256, 3)
    return clip


def _disc_along_row(rng: np.random.Generator, stops: np.ndarray, size: int) -> np.ndarray:
    """A mask [T, H, W]. It wraps round the edges, so every place is as likely in every frame."""
    x, y = rng.uniform(0, size, 2)
    radius = rng.uniform(0.09, 0.15) * size
    centres = x + stops[:, None, None] * size / len(stops)
    across = (np.arange(size) - centres + size / 2) % size - size / 2
    down = (np.arange(size)[:, None] - y + size / 2) % size - size / 2
    return across**2 + down**2 <= radius**2


def _provide(folder: Path, samples: int, size: int, frames: int, decoy: bool) -> None:
    stamp = json.dumps({"version": _VERSION, "samples": samples, "size": size, "frames": frames, "decoy": decoy})
    folder.parent.mkdir(parents=True, exist_ok=True)
    with file_lock(folder.with_name(f".{folder.name}.lock")):
        ours = (folder / _STAMP).is_file()
        if ours and (folder / _STAMP).read_text() == stamp:
            return
        if not ours and folder.exists() and any(folder.iterdir()):
            raise DataError(f"{folder} holds files that MotionDataset did not write. Choose another root.")
        draft = folder.with_name(f".{folder.name}.partial")
        shutil.rmtree(draft, ignore_errors=True)
        for number in range(samples):
            direction = DIRECTIONS[number % len(DIRECTIONS)]
            rng = np.random.default_rng([zlib.crc32(folder.name.encode()), number])
            _write_video(draft / direction / f"{number:05}.mp4", draw_clip(rng, direction, size, frames, decoy))
        (draft / _STAMP).write_text(stamp)
        # Moved aside before it is deleted, so that a kill leaves the folder whole or absent.
        outdated = folder.with_name(f".{folder.name}.outdated")
        shutil.rmtree(outdated, ignore_errors=True)
        if folder.exists():
            folder.rename(outdated)
        draft.rename(folder)
        shutil.rmtree(outdated, ignore_errors=True)


def _write_video(path: Path, clip: np.ndarray) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(str(path), "w") as container:
        # Keyframes only, at one quality: a predicted frame would leave a trail behind the disc.
        options = {"g": "1", "qp": "18", "preset": "veryfast", "threads": "1"}
        stream = container.add_stream("libx264", rate=8, options=options)
        stream.codec_context.height, stream.codec_context.width = clip.shape[1:3]
        for frame in clip:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(frame, format="rgb24")))
        container.mux(stream.encode())
