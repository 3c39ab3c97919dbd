"""Small splits for the loader's tests, most of them in memory."""

import numpy as np

from toolkit import DATASETS, DataError
from toolkit.config.node import Config
from toolkit.loader.build import build_dataset


@DATASETS.register()
class NoiseClips:
    """Sample i is noise seeded by i. `bad` samples are unreadable, and `buggy` ones raise a plain error."""

    def __init__(self, count=10, bad=(), buggy=(), wide=()):
        self.labels = [index % 3 for index in range(count)]
        self.bad, self.buggy, self.wide = bad, buggy, wide
        self.read = []

    def path(self, index):
        return f"noise/{index}"

    def load(self, index):
        self.read.append(index)
        if index in self.bad:
            raise DataError(f"{self.path(index)}: it is broken.")
        if index in self.buggy:
            raise KeyError("oops")
        return np.random.default_rng(index).integers(0, 256, (6, 20, 40 if index in self.wide else 24, 3), np.uint8)


def stages(*geometry, frames=2, valid_mode=False):
    """A pipeline section. With one frame it is an image pipeline."""
    transform = [*geometry, {"Image2Array": {}}, {"Normalization": {"mean": [0.5] * 3, "std": [0.25] * 3}}]
    if frames == 1:
        return Config(transform=transform)
    sampler = {"name": "Sampler", "num_seg": frames, "seg_len": 1, "valid_mode": valid_mode}
    return Config(decode={"name": "VideoDecoder"}, sample=sampler, transform=transform)


def random_crops(frames=2):
    return stages({"RandomCrop": {"target_size": 16}}, {"RandomFlip": {}}, frames=frames)


def dataset_of(format, pipeline=None, **arguments):
    return build_dataset(({"format": format, **arguments}, pipeline or random_crops()))


def noise_clips(count=10, pipeline=None, **arguments):
    return dataset_of("NoiseClips", pipeline, count=count, **arguments)


def touch(root, *paths):
    """Empty files, for what only lists folders."""
    for path in paths:
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        (root / path).touch()
    return root
