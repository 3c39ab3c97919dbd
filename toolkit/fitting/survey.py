"""A first look at the samples."""

from dataclasses import dataclass

import numpy as np

from toolkit.errors import DataError
from toolkit.loader.dataset import Dataset
from toolkit.loader.media.skeleton import SkeletonSource
from toolkit.solver.ridge import in_turns
from toolkit.target import class_counts

_LOOKED_AT = 8


@dataclass(frozen=True)
class Survey:
    """`size`, `seconds` and `fps` are the medians of a few training samples. With `still`, a sample is one picture."""

    train: int
    valid: int
    classes: int
    smallest_class: int
    largest_class: int
    still: bool
    size: tuple[int, int]
    seconds: float
    fps: float
    skeletons: bool

    def describe(self) -> str:
        kind = "images" if self.still else f"videos of about {self.seconds:.1f} s"
        counts = sorted({self.smallest_class, self.largest_class})
        kind += f", about {self.size[0]} x {self.size[1]}"
        if self.skeletons:
            kind = f"skeleton sequences of about {self.seconds * self.fps:.0f} frames"
        return (
            f"{self.train} training and {self.valid} validation {kind}, "
            f"in {self.classes} classes of {' to '.join(map(str, counts))}"
        )


def survey(train: Dataset, valid: Dataset | None) -> Survey:
    shapes, errors = [], []
    for index in in_turns(train.labels, np.random.default_rng(0)).tolist():
        try:
            with train.open(index) as source:
                shapes.append((*source.size, len(source) / (source.fps or 1), source.fps))
        except DataError as error:
            errors.append(error)
        if len(shapes) == _LOOKED_AT:
            break
    if not shapes:
        raise DataError(f"No training sample can be read. The first: {errors[0]}")
    width, height, seconds, fps = np.median(shapes, axis=0)
    counts = class_counts(train.labels)
    sizes = len(train), len(valid or ()), len(counts), int(counts.min()), int(counts.max())
    return Survey(
        *sizes,
        train.pipeline.frames == 1,
        (round(width), round(height)),
        float(seconds),
        float(fps),
        train.pipeline.reads is SkeletonSource,
    )
