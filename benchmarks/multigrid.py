"""Plain against multigrid training on class folders: wall time to the same validation accuracy.

    python benchmarks/multigrid.py DIR [-c CONFIG] [--seeds 0 1 2] [-o KEY=VALUE ...]

Each run is a process of its own. Its clock is the training time in metrics.jsonl; the whole command's time, with
start-up, validation, precise BatchNorm and saving, is given beside it. The accuracy to reach is the plain run's last,
less `--margin`: its best would be a lucky draw on a small validation set.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from itertools import accumulate
from pathlib import Path

from harness import machine

MAIN = Path(__file__).resolve().parents[1] / "main.py"
KINDS = {"plain": [], "multigrid": ["--multigrid"]}


@dataclass(frozen=True)
class Run:
    rows: list[dict[str, float]]
    command_seconds: float

    @property
    def accuracy(self) -> float:
        return self.rows[-1]["val_top1"]

    @property
    def seconds(self) -> float:
        return sum(row["seconds"] for row in self.rows)

    def seconds_to(self, accuracy: float) -> float | None:
        clock = accumulate(row["seconds"] for row in self.rows)
        reached = (now for now, row in zip(clock, self.rows, strict=True) if row.get("val_top1", -1) >= accuracy)
        return next(reached, None)


def train(arguments: argparse.Namespace, kind: str, seed: int) -> Run:
    with tempfile.TemporaryDirectory() as folder:
        overrides = [f"output_dir={folder}/run", "keep_checkpoints=1", "log_level=WARNING", *arguments.override]
        command = [sys.executable, str(MAIN), "-c", arguments.config, "--data", arguments.data, "--validate"]
        command += ["--seed", str(seed), *KINDS[kind], *(word for override in overrides for word in ("-o", override))]
        # A frame cache of its own, so that no run starts with what another has decoded.
        environment = os.environ | {"REELKIT_CACHE": f"{folder}/cache"}
        started = time.perf_counter()
        subprocess.run(command, check=True, env=environment, stdout=subprocess.DEVNULL)
        seconds = time.perf_counter() - started
        return Run([json.loads(line) for line in Path(folder, "run/metrics.jsonl").read_text().splitlines()], seconds)


def print_row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def print_summary(pairs: list[dict[str, Run]], margin: float) -> None:
    for kind in KINDS:
        accuracy = statistics.fmean(pair[kind].accuracy for pair in pairs)
        seconds = statistics.fmean(pair[kind].seconds for pair in pairs)
        print(f"{kind}: mean last top-1 {accuracy:.1%} in {seconds:.0f} s of training")
    times = [[pair[kind].seconds_to(pair["plain"].accuracy - margin) for kind in KINDS] for pair in pairs]
    shares = [multigrid / plain for plain, multigrid in times if plain and multigrid]
    print(f"Multigrid reached the plain run's accuracy for {len(shares)} of {len(pairs)} seeds.")
    if shares:
        spread = f"{min(shares):.2f} to {max(shares):.2f}"
        print(f"It took {statistics.geometric_mean(shares):.2f} of the plain time to get there ({spread}; aim 0.5).")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data")
    parser.add_argument("-c", "--config", default="video/tsm_r18")
    parser.add_argument("-o", "--override", action="append", default=[])
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--margin", type=float, default=0.0)
    arguments = parser.parse_args()

    print(f"\n{arguments.config} on {arguments.data}; {machine()}\n")
    print_row("Seed", "Training", "Epochs", "Last top-1", "Training (s)", "To plain's top-1 (s)", "Command (s)")
    print_row(*["---"] * 7)
    pairs = []
    for seed in arguments.seeds:
        pair = {kind: train(arguments, kind, seed) for kind in list(KINDS)[:: -1 if seed % 2 else 1]}
        pairs.append(pair)
        for kind in KINDS:
            run = pair[kind]
            reached = run.seconds_to(pair["plain"].accuracy - arguments.margin)
            times = f"{run.seconds:.0f}", "never" if reached is None else f"{reached:.0f}", f"{run.command_seconds:.0f}"
            print_row(seed, kind, len(run.rows), f"{run.accuracy:.1%}", *times)
    print()
    print_summary(pairs, arguments.margin)


if __name__ == "__main__":
    main()
