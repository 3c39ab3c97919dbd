"""TSM ResNet-50 on all cores, from a video file: training and `--test`, beside plain Paddle and PyTorch.

    python benchmarks/training.py [--torch PYTHON]

Each side runs alone in its own process, and its first round is a warm-up. No side uses a frame cache.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

from harness import Comparison, Table
from loading_media import generated_video

from toolkit import build_model, get_config
from toolkit.inference.engine import eager_engine
from toolkit.inference.evaluate import evaluate
from toolkit.loader.splits import open_split, read_target
from toolkit.runtime.cpu import usable_cores
from toolkit.runtime.device import choose_device

ROOT = Path(__file__).resolve().parents[1]
RECIPE = ROOT / "configs" / "video" / "tsm_r50.yaml"
BATCH_SIZE, TRAINING_STEPS, TEST_STEPS = 2, 2, 6
# What Reelkit does for itself. It helps PyTorch too, so PyTorch is measured both ways.
KEEP_FREED_MEMORY = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(2**31 - 1)}


class Bench:
    """Each way of doing the work gives its seconds a clip in each round."""

    def __init__(self, scratch: Path, width: int, repeats: int, torch: str) -> None:
        self.scratch, self.width, self.rounds, self.torch = scratch, width, repeats + 1, torch
        self.video, self.cores = generated_video(340, 256), usable_cores()
        self.table = Table("TSM ResNet-50, 8 x 224 x 224, wall time a clip", repeats)

    def training(self) -> None:
        ours = {"Training, one process": self._train(ranks=1)}
        if self.cores > 1:
            ours[f"Training, --nproc {self.cores}"] = self._train(self.cores)
        # One step a round, since plain Paddle would otherwise take most of the time.
        self._rows(ours, "plain Paddle", self._baseline(sys.executable, "paddle", "train", 1))
        self._against_torch(ours, "train", TRAINING_STEPS)

    def testing(self) -> None:
        cfg = get_config(RECIPE, self._overrides("test", TEST_STEPS * BATCH_SIZE))
        dataset, seconds = open_split(cfg, "test"), []
        engine = eager_engine(build_model(cfg.MODEL), read_target(cfg), dataset.pipeline)
        for _ in range(self.rounds):
            start = time.perf_counter()
            evaluate(engine, cfg, dataset, split="test")
            seconds.append((time.perf_counter() - start) / (TEST_STEPS * BATCH_SIZE))
        self._against_torch({"--test, video files to scores": seconds}, "test", TEST_STEPS)

    def _train(self, ranks: int) -> list[float]:
        folder = self.scratch / f"{ranks}_ranks"
        overrides = [*self._overrides("train", TRAINING_STEPS * BATCH_SIZE * ranks), f"epochs={self.rounds}"]
        flags = [f"--override={override}" for override in (*overrides, f"output_dir={folder}")]
        _run([sys.executable, ROOT / "main.py", "-c", RECIPE, *flags, *(["--nproc", ranks] if ranks > 1 else [])], {})
        epochs = map(json.loads, (folder / "metrics.jsonl").read_text().splitlines())
        return [1 / epoch["samples_per_second"] for epoch in epochs]

    def _overrides(self, split: str, clips: int) -> list[str]:
        listing = self.scratch / f"{split}.list"
        listing.write_text("".join(f"{self.video} {number % 2}\n" for number in range(clips)))
        return [
            f"DATASET.{split}.file_path={listing}",
            f"DATASET.batch_size={BATCH_SIZE}",
            f"DATASET.test_batch_size={BATCH_SIZE}",
            "DATASET.num_workers=1",
            "DATASET.cache=false",
            "MODEL.backbone.pretrained=null",
            f"MODEL.backbone.width={self.width}",
            f"MODEL.head.in_channels={32 * self.width}",
        ]

    def _against_torch(self, ours: dict[str, list[float]], work: str, steps: int) -> None:
        for name, settings in (("PyTorch", {}), ("PyTorch, tuned malloc", KEEP_FREED_MEMORY)):
            self._rows(ours, name, self._baseline(self.torch, "torch", work, steps, **settings))

    def _baseline(self, python: str, library: str, work: str, steps: int, **settings: str) -> list[float] | str:
        """Its costs, or why it cannot run."""
        needs = (library, "decord", "PIL")
        probe = f"from importlib.util import find_spec; print(*[name for name in {needs} if not find_spec(name)])"
        if missing := _run([python, "-c", probe], {}).strip():
            return f"no {missing}" + ("; see --torch" if library == "torch" else "")
        script = Path(__file__).with_name("training_baselines.py")
        command = [python, script, library, work, self.video, self.width, BATCH_SIZE, steps, self.rounds]
        return json.loads(_run(command, {"OMP_NUM_THREADS": str(self.cores), **settings}).splitlines()[-1])

    def _rows(self, ours: dict[str, list[float]], name: str, theirs: list[float] | str) -> None:
        for work, costs in ours.items():
            if isinstance(theirs, str):
                self.table.skip(work, name, theirs)
            else:
                self.table.row(work, name, Comparison(costs[1:], theirs[1:]), unit="s")


def _run(command: Sequence[object], settings: dict[str, str]) -> str:
    # Importing Reelkit has tuned this process's environment, and a child must start without that.
    untuned = {name: value for name, value in os.environ.items() if not name.startswith(("OMP_", "MKL_", "MALLOC_"))}
    done = subprocess.run([str(part) for part in command], env=untuned | settings, capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{' '.join(done.args)} failed:\n{done.stderr[-3000:]}")
    return done.stdout


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--torch", default=sys.executable, metavar="PYTHON", help="a Python with torch and decord")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--only", choices=["training", "testing"])
    parser.add_argument("--width", type=int, default=64, help="less than 64 shrinks the net, to try the script out")
    args = parser.parse_args()
    if choose_device() != "cpu":
        sys.exit("This benchmark compares CPU runs. Run it with Paddle's CPU build.")
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(Path(scratch), args.width, args.repeats, args.torch)
        for section in [args.only] if args.only else ["training", "testing"]:
            getattr(bench, section)()


if __name__ == "__main__":
    main()
