"""The no-config command, whole, against its budget and its accuracy targets."""

import argparse
import json
import random
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(ROOT))

from toolkit import build_dataset, get_config  # noqa: E402


def quickstart_clips(scratch: Path, seed: int) -> Path:
    cfg = get_config("quickstart", [f"DATASET.{split}.root={scratch / 'clips'}" for split in ("train", "valid")])
    for split in ("train", "valid"):
        build_dataset((cfg.DATASET[split], cfg.PIPELINE[split]))
    return scratch / "clips"


def two_a_class(source: Path, scratch: Path, seed: int) -> Path:
    shutil.copytree(source / "val", scratch / "few/val")
    rng = random.Random(seed)
    for folder in sorted((source / "train").iterdir()):
        (scratch / "few/train" / folder.name).mkdir(parents=True)
        for clip in rng.sample(sorted(folder.iterdir()), 2):
            shutil.copy(clip, scratch / "few/train" / folder.name)
    return scratch / "few"


def run(data: Path, scratch: Path, budget: float, seed: int) -> tuple[float, float]:
    flags = ["--data", str(data), "--budget", str(budget), "--seed", str(seed), "-o", f"output_dir={scratch / 'run'}"]
    started = time.perf_counter()
    subprocess.run([sys.executable, ROOT / "main.py", *flags], check=True, stdout=sys.stderr)
    seconds = time.perf_counter() - started
    return json.loads((scratch / "run/metrics.jsonl").read_text().splitlines()[-1])["val_top1"], seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", nargs="*", help="weizmann, hymenoptera, quickstart or two-a-class; all by default")
    parser.add_argument("--data", type=Path, default=ROOT.parent / "shared/data")
    parser.add_argument("--budget", type=float, default=3)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    args = parser.parse_args()
    sets = {
        "weizmann": lambda scratch, seed: args.data / "weizmann",
        "hymenoptera": lambda scratch, seed: args.data / "hymenoptera",
        "quickstart": quickstart_clips,
        "two-a-class": lambda scratch, seed: two_a_class(args.data / "weizmann", scratch, seed),
    }
    for name in args.sets or sets:
        results = []
        for seed in args.seeds:
            with tempfile.TemporaryDirectory() as folder:
                results.append(run(sets[name](Path(folder), seed), Path(folder), args.budget, seed))
        mean = sum(top1 for top1, _ in results) / len(results)
        each = ", ".join(f"{top1:.1%} in {seconds:.0f} s" for top1, seconds in results)
        print(f"{name}: {mean:.1%} ({each}; the budget is {60 * args.budget:.0f} s)", flush=True)


if __name__ == "__main__":
    main()
