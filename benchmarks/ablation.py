"""What each idea of the no-config video recipe is worth on Weizmann, leaving one person out at a time.

The idle and hand-held variants are the same clips with still stretches added, and under a generated camera motion.
"""

import argparse
import sys
from collections.abc import Callable
from contextlib import nullcontext
from pathlib import Path
from typing import Any
from unittest.mock import patch

import cv2
import numpy as np

ROOT = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(ROOT))

from toolkit import VideoReader, build_model, get_config  # noqa: E402
from toolkit.loader.media.source import ArraySource  # noqa: E402
from toolkit.loader.pipeline import moments, motion  # noqa: E402
from toolkit.loader.pipeline.build import build_pipeline  # noqa: E402
from toolkit.runtime.device import choose_device  # noqa: E402
from toolkit.solver.ridge import fit_classifier  # noqa: E402

Edit = Callable[[np.ndarray, np.random.Generator], np.ndarray]
Features = dict[str, np.ndarray]  # For each stream, [clips, 1 or 2, frames, D].
TILES = ("close-up", "differences", "flow", "whole-frame flow")


def hand_held(frames: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    height, width = frames.shape[1:3]
    waves = np.sin(np.arange(len(frames))[:, None] * rng.uniform(0.08, 0.3, 4) + rng.uniform(0, 7, 4))
    moved = []
    for frame, (x, y, roll, zoom) in zip(frames, waves, strict=True):
        camera = cv2.getRotationMatrix2D((width / 2, height / 2), 2 * roll, 1.08 + 0.05 * zoom)
        camera[:, 2] += 7 * x, 4 * y
        grey = cv2.cvtColor(frame, cv2.COLOR_RGB2GRAY)
        moved.append(cv2.warpAffine(grey, camera, (width, height), borderMode=cv2.BORDER_REFLECT))
    return np.repeat(np.stack(moved)[..., None], 3, axis=3)


def mostly_idle(frames: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    before = int(rng.integers(3 * len(frames)))
    return frames[np.clip(np.arange(4 * len(frames)) - before, 0, len(frames) - 1)]


class Study:
    def __init__(self, folder: Path) -> None:
        self.paths = sorted(folder.glob("*/*/*.avi"))
        self.labels = np.unique([path.parent.name for path in self.paths], return_inverse=True)[1]
        self.people = np.array([path.name.split("_")[0] for path in self.paths])
        cfg = get_config("auto/video")
        choose_device()
        self.pipeline, self.model = build_pipeline(cfg.PIPELINE.test), build_model(cfg.MODEL)
        self.model.eval()

    def features(self, edit: Edit = lambda frames, rng: frames, change: Any = None) -> Features:
        import paddle

        clips = []
        with change or nullcontext(), paddle.no_grad():
            for number, path in enumerate(self.paths):
                rng = np.random.default_rng(number)
                with VideoReader(path) as video:
                    frames = np.ascontiguousarray(edit(video.read(range(len(video))), rng))
                    clip = self.pipeline.run(ArraySource(frames, video.fps), rng)
                clips.append(
                    [s.numpy() for s in self.model.embed_frames(clip.inputs.tensors(paddle.to_tensor(clip.pixels)))]
                )
        return dict(zip(self.model.streams, map(np.stack, zip(*clips, strict=True)), strict=True))

    def report(self, title: str, streams: Features, damp: bool = True) -> None:
        sizes = {name: frames.shape[-1] for name, frames in streams.items()}
        means = np.concatenate([frames.mean(axis=2) for frames in streams.values()], axis=2)
        right = 0
        for person in np.unique(self.people):
            out = self.people == person
            seen = {name: frames[~out, 0] for name, frames in streams.items() if damp}
            wobbles = {name: np.vstack(frames - frames.mean(axis=1, keepdims=True)) for name, frames in seen.items()}
            fitted = fit_classifier(means[~out], self.labels[~out], self.labels.max() + 1, sizes, wobbles)
            right += ((means[out, 0] @ fitted.weight + fitted.bias).argmax(axis=1) == self.labels[out]).sum()
        print(f"{title}: {right} of {len(self.labels)}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=ROOT.parent / "shared/data/weizmann")
    study = Study(parser.parse_args().data)
    plain = study.features()
    mirrored = study.features(lambda frames, rng: frames[:, :, ::-1])
    both = {name: np.concatenate([plain[name], mirrored[name]], axis=1) for name in plain}
    study.report("The recipe, with mirror images", both)
    study.report("The recipe", plain)
    study.report("Without damping what varies within a clip", plain, damp=False)
    for name, frames in plain.items():
        study.report(f"Only {name}", {name: frames})
    tiles = np.split(plain["motion"], len(TILES), axis=-1)
    for place, tile in enumerate(TILES):
        others = np.concatenate(tiles[:place] + tiles[place + 1 :], axis=-1)
        study.report(f"Without the tile of {tile}", plain | {"motion": others})
    whole = patch.object(motion, "_moving_region", lambda c: motion._Square(c.shape[1] / 2, c.shape[0] / 2, c.shape[1]))
    study.report("Without cropping to the motion", study.features(change=whole))
    study.report("Hand-held and grey", study.features(hand_held))
    fixed = patch.object(motion, "_camera", lambda *_: motion._STILL)
    study.report("Hand-held and grey, camera motion left in", study.features(hand_held, fixed))
    study.report("Mostly idle", study.features(mostly_idle))
    study.report("Mostly idle, idle moments kept", study.features(mostly_idle, patch.object(moments, "_IDLE_SHARE", 0)))


if __name__ == "__main__":
    main()
