"""The accuracy of --classes on real validation sets. The wordings were written before any score was seen."""

import argparse
import random
import string
from pathlib import Path

from scipy.stats import binomtest

from toolkit import Predictor
from toolkit.inference.text_classes import IMAGE_MODEL, VIDEO_MODEL

ROOT = Path(__file__).resolve().parents[1]
IMAGE_SETS = ("hymenoptera", "steel")
WORDINGS = {
    "hymenoptera": {"ants": "a photo of an ant", "bees": "a photo of a bee"},
    "steel": {
        "crazing": "a steel surface with crazing",
        "inclusion": "a steel surface with inclusions",
        "patches": "a steel surface with patches",
        "pitted_surface": "a pitted steel surface",
        "rolled-in_scale": "a steel surface with rolled-in scale",
        "scratches": "a steel surface with scratches",
    },
    "cctv": {"fight": "a fight", "noFight": "people walking"},
    "drones": {"airplane": "an airplane", "bird": "a bird", "drone": "a drone", "helicopter": "a helicopter"},
    "weizmann": {
        "bend": "bending down",
        "jack": "doing jumping jacks",
        "jump": "jumping forward on two legs",
        "pjump": "jumping in place",
        "run": "running",
        "side": "galloping sideways",
        "skip": "hopping on one leg",
        "walk": "walking",
        "wave1": "waving one hand",
        "wave2": "waving both hands",
    },
    "thermal": {
        "falling": "a person falling",
        "lie": "a person lying",
        "sit": "a person sitting",
        "sitdown": "a person sitting down",
        "stand": "a person standing",
        "standup": "a person standing up",
        "walk": "a person walking",
    },
    "gestures": {
        "ccw_rotation": "a hand rotating counterclockwise",
        "cw_rotation": "a hand rotating clockwise",
        "five_finger_closure": "a hand closing five fingers",
        "horizontal_swiping": "a hand swiping sideways",
        "palm_opening": "a palm opening",
        "palm_shake": "a palm shaking",
        "peace_sign": "a hand making a peace sign",
        "pointing": "a hand pointing",
        "pulling": "a hand pulling",
        "pushing": "a hand pushing",
        "swiping_down": "a hand swiping down",
        "swiping_up": "a hand swiping up",
        "three_finger_open": "a hand opening three fingers",
        **{f"v_swiping_{way}": f"two fingers swiping {way}" for way in ("down", "left", "right", "up")},
    },
    "avletters": {letter: f"lips saying the letter {letter}" for letter in string.ascii_uppercase},
}


def row(name: str, folder: Path, cap: int, seed: int) -> str:
    texts = WORDINGS[name]
    found = sorted(file for label in texts for file in (folder / label).iterdir())
    files = random.Random(seed).sample(found, min(cap, len(found)))
    predictor = Predictor(IMAGE_MODEL if name in IMAGE_SETS else VIDEO_MODEL, classes=texts)
    labels = [file.parent.name for file in files]
    right = sum(predictor.predict(file, 1)[0]["name"] == label for file, label in zip(files, labels, strict=True))
    low, high = binomtest(right, len(files)).proportion_ci(method="wilson")
    commonest = max(map(labels.count, texts)) / len(files)
    cells = [name, len(texts), f"{len(files)} of {len(found)}", f"{commonest:.0%}"]
    return f"| {' | '.join(map(str, cells))} | {right / len(files):.0%} ({low:.0%} to {high:.0%}) |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", nargs="*", default=list(WORDINGS))
    parser.add_argument("--shared", type=Path, default=ROOT.parent / "shared")
    parser.add_argument("--cap", type=int, default=50, help="the most samples of a set")
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    print("| Set | Classes | Samples | Commonest class | Top-1 (95% interval) |\n|---|--:|--:|--:|--:|")
    for name in args.sets:
        print(row(name, args.shared / "data" / name / "val", args.cap, args.seed), flush=True)


if __name__ == "__main__":
    main()
