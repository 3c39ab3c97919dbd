"""Short ways to build a pipeline and to see what it did."""

import numpy as np

from toolkit.loader.media.source import ArraySource
from toolkit.loader.pipeline.build import build_pipeline

IMAGENET = {"Normalization": {"mean": [0.485, 0.456, 0.406], "std": [0.229, 0.224, 0.225]}}


def pipeline(*transform, **steps):
    return build_pipeline({**steps, "transform": list(transform)}, "PIPELINE.train")


def sampler(num_seg, **arguments):
    return {"name": "Sampler", "num_seg": num_seg, **arguments}


def ramp(frames=8, width=64, height=48, fps=30):
    """A video whose red is x, green is y and blue is the frame number."""
    number, y, x = np.mgrid[:frames, :height, :width]
    return ArraySource(np.stack([x, y, number], axis=-1).astype(np.uint8), fps)


def noise(frames=4, width=64, height=48):
    return ArraySource(np.random.default_rng(0).integers(256, size=(frames, height, width, 3), dtype=np.uint8))


def run(built, source, seed=0, **options):
    return built.run(source, np.random.default_rng(seed), **options).pixels


def frame_numbers(pixels):
    return pixels[:, :, 0, 0, 2].tolist()
