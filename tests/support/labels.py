"""Data in which each sample has any of three colours."""

import numpy as np
from PIL import Image

from toolkit.metrics.detections import Detections
from toolkit.target import Target, sigmoid

COLOURS = ["blue", "green", "red"]


def write_patches(folder, train=48, valid=16):
    """Pictures with a patch of each colour that they are labelled with, and `train.csv` and `val.csv`."""
    rng = np.random.default_rng(0)
    folder.mkdir(parents=True)
    for split, count in (("train", train), ("val", valid)):
        rows = ["path,labels"]
        for number in range(count):
            pixels, has = rng.integers(0, 90, (36, 36, 3), np.uint8), [id for id in range(3) if number >> id & 1]
            for id in has:
                pixels[:, 12 * id : 12 * id + 12, 2 - id] += 160
            Image.fromarray(pixels).save(folder / f"{split}{number}.png")
            rows.append(f"{split}{number}.png,{';'.join(COLOURS[id] for id in has)}")
        (folder / f"{split}.csv").write_text("\n".join(rows))
    return folder


def made_up_detections(samples, shares=(0.3, 0.1), lead=2.0, seed=0, multi_label=True):
    """The logits of a class's samples are `lead` deviations above the others'."""
    rng = np.random.default_rng(seed)
    labels = rng.random((samples, len(shares))) < shares
    target = Target.of([f"c{id}" for id in range(len(shares))], multi_label=multi_label)
    return Detections(target, labels, sigmoid(rng.normal(-3, 1, labels.shape) + lead * labels), np.ones(samples, bool))
