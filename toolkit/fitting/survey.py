"""A first look at class folders."""

import os
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from toolkit.errors import DataError
from toolkit.loader.dataset import Dataset
from toolkit.loader.media.source import ImageSource
from toolkit.loader.sources.folders import scan_classes, split_folders
from toolkit.solver.ridge import in_turns

_LOOKED_AT = 8
_FEWEST_FRAMES = 3


@dataclass(frozen=True)
class Survey:
    """`typical` holds a few readable training samples, and the sizes and lengths are their medians."""

    train: int
    valid: int
    classes: int
    smallest_class: int
    largest_class: int
    typical: list[int]
    size: tuple[int, int]
    seconds: float

    def describe(self, images: bool) -> str:
        kind = "images" if images else f"videos of about {self.seconds:.1f} s"
        counts = sorted({self.smallest_class, self.largest_class})
        return (
            f"{self.train} training and {self.valid} validation {kind}, about {self.size[0]} x {self.size[1]}, "
            f"in {self.classes} classes of {' to '.join(map(str, counts))}"
        )


def holds_images(folder: str | os.PathLike[str]) -> bool:
    """Whether the samples are images, rather than videos or folders of numbered frames."""
    root = Path(folder).expanduser()
    if not root.is_dir():
        raise DataError(f"--data {folder}: there is no such folder.")
    clips, pictures = _samples(root, images=False), _samples(root, images=True)
    if not clips or not pictures:
        return not clips
    in_folder = Counter(os.path.dirname(path) for path in pictures)
    frame_folders = [clip for clip in clips if clip in in_folder]
    if 2 * len(frame_folders) < len(clips):  # Videos, with pictures beside them.
        return len(pictures) > 10 * len(clips)
    in_clips = sum(in_folder[clip] for clip in frame_folders)
    return 2 * in_clips < len(pictures) or not _look_like_frames(frame_folders, pictures)


def _samples(root: Path, images: bool) -> list[str]:
    try:
        folder = next(iter(split_folders(root, images).values()), root)
        return [str(folder / path) for paths in scan_classes(folder, images).values() for path in paths]
    except DataError:
        if images and not _samples(root, images=False):
            scan_classes(next(iter(split_folders(root, False).values()), root), images=False)  # Raises the reason.
        return []


def _look_like_frames(folders: list[str], pictures: list[str]) -> bool:
    """A frame resembles the next one, which a photograph filed beside another does not."""
    likenesses = []
    for folder in folders[:: max(1, len(folders) // _LOOKED_AT)]:
        paths = [path for path in pictures if os.path.dirname(path) == folder]
        if len(paths) < _FEWEST_FRAMES:
            likenesses.append(0.0)
            continue
        try:
            first, second = (ImageSource(path).read([0])[0].astype(np.float32) for path in paths[len(paths) // 2 :][:2])
        except DataError:
            continue
        alike = (
            first.shape == second.shape and np.abs(first - second).mean() <= 0.75 * np.abs(first - first.mean()).mean()
        )
        likenesses.append(float(alike))
    return not likenesses or 2 * sum(likenesses) >= len(likenesses)


def survey(train: Dataset, valid: Dataset | None) -> Survey:
    typical, shapes, errors = [], [], []
    for index in in_turns(train.labels, np.random.default_rng(0)).tolist():
        try:
            with train.open(index) as source:
                shapes.append((*source.size, len(source) / (source.fps or 1)))
            typical.append(index)
        except DataError as error:
            errors.append(error)
        if len(typical) == _LOOKED_AT:
            break
    if not typical:
        raise DataError(f"No training sample can be read. The first: {errors[0]}")
    width, height, seconds = np.median(shapes, axis=0)
    counts = np.bincount(train.labels)
    sizes = len(train), len(valid or ()), len(counts), int(counts.min()), int(counts.max())
    return Survey(*sizes, typical, (round(width), round(height)), float(seconds))
