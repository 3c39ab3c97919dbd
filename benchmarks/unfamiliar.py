"""The share of each video set's validation clips that a model of each set calls unfamiliar.

The verdict does not depend on a model's network, so none is trained. The limits come from the training clips alone,
so that the diagonal counts clips that had no part in them.
"""

import argparse
import tempfile
from functools import cache
from pathlib import Path

import av
import cv2
import numpy as np

from toolkit import get_config
from toolkit.fitting.start import training_set
from toolkit.inference.familiarity import Judge
from toolkit.inference.signature import Signature, read_signature
from toolkit.loader.given_data import with_data
from toolkit.loader.media.source import open_source
from toolkit.loader.splits import read_target
from toolkit.training.familiarising import familiarity_of

# Each set, and whether a file's name starts with its person or source.
SETS = {"weizmann": True, "avletters": True, "gestures": False, "thermal": True, "cctv": True, "drones": False}
CHANGED = 20


def changed(clip: Path, change: str, folder: Path) -> Path:
    """The clip encoded again: as black, as its middle frame repeated, or at twice the size."""
    with open_source(clip) as source:
        frames = source.read(range(min(len(source), 30)) if change == "scaled" else [len(source) // 2] * 30)
    with av.open(path := folder / f"{change}-{clip.parent.name}-{clip.stem}.mp4", "w") as file:
        video = file.add_stream("libx264", rate=15, options={"preset": "veryfast"})
        video.width, video.height = (side * 2 if change == "scaled" else side // 2 * 2 for side in source.size)
        for frame in frames:
            pixels = cv2.resize(frame * (change != "black"), (video.width, video.height), interpolation=cv2.INTER_CUBIC)
            file.mux(video.encode(av.VideoFrame.from_ndarray(pixels, format="rgb24")))
        file.mux(video.encode())
    return path


@cache
def signature(clip: Path, side: int) -> Signature:
    with open_source(clip) as source:
        return read_signature(source, side, still=False)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=Path(__file__).parents[2] / "shared" / "data")
    parser.add_argument("--rows", nargs="+", default=list(SETS), choices=list(SETS), help="only these models")
    parser.add_argument("--clips", type=int, default=300, help="the most validation clips of each set")
    flags = parser.parse_args()
    clips = {}
    for name in SETS:
        found = sorted(flags.data.glob(f"{name}/val/*/*"))
        clips[name] = [found[index] for index in np.random.default_rng(0).permutation(len(found))[: flags.clips]]
    changes = {"black": 1, "frozen": CHANGED, "scaled": CHANGED}
    print("| Trained on |", " | ".join([*SETS, *changes]), "|\n|" + " --- |" * (1 + len(SETS) + len(changes)))
    for name in flags.rows:
        cfg = with_data(get_config("auto/video_descriptors"), flags.data / name, group="^[^_]+" if SETS[name] else None)
        record = familiarity_of(training_set(cfg, read_target(cfg)))
        judge = Judge(record)
        with tempfile.TemporaryDirectory() as scratch:
            own = [
                [changed(clip, how, Path(scratch)) for clip in clips[name][:count]] for how, count in changes.items()
            ]
            shares = [
                np.mean([judge.is_unfamiliar(signature(clip, record.side)) for clip in column])
                for column in [*clips.values(), *own]
            ]
        print(f"| {name} |", " | ".join(f"{share:.0%}" for share in shares), "|", flush=True)


if __name__ == "__main__":
    main()
