"""Small data sets for fits."""

import json
from pathlib import Path

import numpy as np
from PIL import Image

from toolkit.loader.sources.moving_discs import DIRECTIONS, draw_clip

from support.media import write_video

FPS, FRAMES = 10, 16


def write_pictures(folder, count, colour=(0, 0, 0), alike=False):
    folder.mkdir(parents=True)
    for number in range(count):
        noise = np.random.default_rng(0 if alike else number).integers(0, 100, (40, 40, 3))
        Image.fromarray((noise + colour).astype(np.uint8)).save(folder / f"{number}.png")


def write_colours(folder, train=12, valid=3):
    for split, count in (("train", train), ("val", valid)):
        write_pictures(folder / split / "red", count, (150, 0, 0))
        write_pictures(folder / split / "blue", count, (0, 0, 150))
    return folder


def write_discs(folder, people, each=2, size=24):
    """Clips named `person<N>_<take>.mp4`, whose class is the direction in which a disc slides."""
    for label, direction in enumerate(DIRECTIONS):
        (folder / direction).mkdir(parents=True, exist_ok=True)
        for person in people:
            for take in range(each):
                clip = draw_clip(np.random.default_rng([label, person, take]), direction, size, 10, decoy=False)
                write_video(folder / direction / f"person{person}_{take}.mp4", clip)
    return folder


def last_row(folder):
    return json.loads(Path(folder, "metrics.jsonl").read_text().splitlines()[-1])


def write_recordings(folder, names, acts=4, several=False):
    """A disc slides left or up for 1.6 s at a time, with a still picture between. Gives the table's rows."""
    folder.mkdir(exist_ok=True)
    rows = ["path,start,end,label"]
    for name in names:
        rng, frames = np.random.default_rng(name), []
        for act in rng.permutation(acts):
            label = ("left", "up")[act % 2]
            clip = list(draw_clip(rng, label, 24, FRAMES, decoy=False))
            frames += [clip[0]] * 10
            labels = f"{label};moving" if several else label
            rows.append(f"{name}.mp4,{len(frames) / FPS},{(len(frames) + FRAMES) / FPS},{labels}")
            frames += clip
        write_video(folder / f"{name}.mp4", np.array(frames), fps=FPS)
    return "\n".join(rows)


def write_set(folder, train=range(4), **arguments):
    (folder / "train.csv").write_text(write_recordings(folder, train, **arguments))
    (folder / "val.csv").write_text(write_recordings(folder, [9], **arguments | {"acts": 4}))
    return folder
