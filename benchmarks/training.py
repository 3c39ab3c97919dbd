"""TSM ResNet-50 on all cores, from a video file: training, `--amp` and `--test`, beside plain Paddle and PyTorch.

    python benchmarks/training.py [--torch PYTHON] [--rows training]

Each side runs alone in its own process, and its first round is a warm-up. No side uses a frame cache.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
import timeit
from collections.abc import Callable, Sequence
from functools import cache, partial
from pathlib import Path

import numpy as np
from harness import Comparison, Table, add_rows_option
from loading_media import generated_video
from training_baselines import training_flops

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


Costs = list[float] | str
"""The seconds a clip in each round, or why the work cannot run."""


class Bench:
    def __init__(self, scratch: Path, width: int, torch: str, table: Table) -> None:
        self.scratch, self.width, self.rounds, self.torch = scratch, width, table.repeats + 1, torch
        self.video, self.cores, self.table = generated_video(340, 256), usable_cores(), table

    def run(self) -> None:
        train, torch = cache(self._train), cache(self._torch)
        # One step a round, since plain Paddle would otherwise take most of the time.
        plain = cache(partial(self._baseline, sys.executable, "paddle", "train", 1))
        tuned = {"tuned PyTorch": partial(torch, "train")}
        stock = {"plain Paddle": plain, "PyTorch": partial(torch, "train", tuned=False)}
        last = {"tuned, channels-last": partial(torch, "train", "--channels_last")}
        self._rows("Float32 training", train, tuned | last | {"matrix-multiply rate": self._at_full_rate})
        autocast = {
            "our float32": train,
            "tuned autocast": partial(torch, "train", "--autocast"),
            "tuned, channels-last": partial(torch, "train", "--autocast", "--channels_last"),
        }
        self._rows("--amp training", partial(train, amp=True), autocast)
        self._rows("Float32, against stock settings", train, stock)
        self._rows(f"Float32, --nproc {self.cores}", partial(train, self.cores), stock | tuned)
        testing = {"PyTorch": partial(torch, "test", tuned=False), "tuned PyTorch": partial(torch, "test")}
        self._rows("--test, video files to scores", self._test, testing)

    def _rows(self, work: str, ours: Callable[[], Costs], baselines: dict[str, Callable[[], Costs]]) -> None:
        if not self.table.wants(work):
            return
        costs = ours()
        for name, baseline in baselines.items():
            if isinstance(costs, str):
                self.table.skip(work, name, costs)
            elif isinstance(theirs := baseline(), str):
                self.table.skip(work, name, theirs)
            else:
                self.table.row(work, name, Comparison(costs[1:], theirs[1:]), unit="s")

    def _test(self) -> Costs:
        cfg = get_config(RECIPE, self._overrides("test", TEST_STEPS * BATCH_SIZE))
        dataset, seconds = open_split(cfg, "test"), []
        engine = eager_engine(build_model(cfg.MODEL), read_target(cfg), dataset.pipeline)
        for _ in range(self.rounds):
            start = time.perf_counter()
            evaluate(engine, cfg, dataset, split="test")
            seconds.append((time.perf_counter() - start) / (TEST_STEPS * BATCH_SIZE))
        return seconds

    def _train(self, ranks: int = 1, amp: bool = False) -> Costs:
        from toolkit.modeling.cpu import onednn  # Paddle must not load before `choose_device`.

        if amp and not onednn.has_bfloat16():
            return "no bfloat16"
        folder = Path(tempfile.mkdtemp(dir=self.scratch))
        overrides = [*self._overrides("train", TRAINING_STEPS * BATCH_SIZE * ranks), f"epochs={self.rounds}"]
        flags = [f"--override={override}" for override in (*overrides, f"output_dir={folder}")]
        flags += ["--amp"] * amp + [f"--nproc={ranks}"] * (ranks > 1)
        _run([sys.executable, ROOT / "main.py", "-c", RECIPE, *flags], {})
        epochs = map(json.loads, (folder / "metrics.jsonl").read_text().splitlines())
        return [1 / epoch["samples_per_second"] for epoch in epochs]

    def _at_full_rate(self) -> Costs:
        """A clip's convolutions at the best rate of a large float32 product, so the ratio is our share of that rate."""
        from toolkit.modeling.cpu import matrices, onednn

        side = 32 * self.width
        left, right, target = np.ones((3, side, side), np.float32)
        multiply = matrices.multiply if onednn.library() else np.matmul
        fastest = min(timeit.repeat(partial(multiply, left, right, target), number=1, repeat=10))
        return [training_flops(self.width) / (2 * side**3) * fastest] * self.rounds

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

    def _torch(self, work: str, *flags: str, tuned: bool = True) -> Costs:
        steps = TRAINING_STEPS if work == "train" else TEST_STEPS
        return self._baseline(self.torch, "torch", work, steps, *flags, **(KEEP_FREED_MEMORY if tuned else {}))

    def _baseline(self, python: str, library: str, work: str, steps: int, *flags: str, **settings: str) -> Costs:
        needs = (library, "decord", "PIL")
        probe = f"from importlib.util import find_spec; print(*[name for name in {needs} if not find_spec(name)])"
        if missing := _run([python, "-c", probe], {}).strip():
            return f"no {missing}" + ("; see --torch" if library == "torch" else "")
        script = Path(__file__).with_name("training_baselines.py")
        command = [python, script, library, work, self.video, self.width, BATCH_SIZE, steps, self.rounds, *flags]
        return json.loads(_run(command, {"OMP_NUM_THREADS": str(self.cores), **settings}).splitlines()[-1])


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
    add_rows_option(parser)
    parser.add_argument("--width", type=int, default=64, help="less than 64 shrinks the net, to try the script out")
    args = parser.parse_args()
    os.environ["OMP_NUM_THREADS"] = str(usable_cores())  # As every child has, whatever the shell says.
    if choose_device() != "cpu":
        sys.exit("This benchmark compares CPU runs. Run it with Paddle's CPU build.")
    with tempfile.TemporaryDirectory() as scratch:
        table = Table("TSM ResNet-50, 8 x 224 x 224, wall time a clip", args.repeats, args.rows)
        Bench(Path(scratch), args.width, args.torch, table).run()


if __name__ == "__main__":
    main()
