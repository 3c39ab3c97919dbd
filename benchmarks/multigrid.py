"""A training command with and without --multigrid, on class folders: its CPU time and its accuracy.

    python benchmarks/multigrid.py DIR... [-c CONFIG] [--seeds 0 1 2] [-o KEY=VALUE ...]

Each run is a process of its own, so start-up, validation, precise BatchNorm, saving and the report all count. The
accuracy is that of the last epoch, since the best would favour the run that validates more often.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

from harness import machine

HERE = Path(__file__).resolve().parent
KINDS = {"plain": [], "multigrid": ["--multigrid"]}


class Run(NamedTuple):
    accuracy: float
    seconds: float


def train(arguments: argparse.Namespace, data: str, kind: str, seed: int) -> Run:
    with tempfile.TemporaryDirectory() as folder:
        overrides = [f"output_dir={folder}/run", "keep_checkpoints=1", "log_level=WARNING", *arguments.override]
        command = [sys.executable, str(HERE.parent / "main.py"), "-c", arguments.config, "--data", data, "--validate"]
        command += ["--seed", str(seed), *KINDS[kind], *(word for override in overrides for word in ("-o", override))]
        # A frame cache of its own, so that no run starts with what another has decoded.
        environment = os.environ | {"REELKIT_CACHE": f"{folder}/cache"}
        before = os.times()
        subprocess.run(command, check=True, env=environment, stdout=subprocess.DEVNULL)
        after = os.times()
        last = json.loads(Path(folder, "run/metrics.jsonl").read_text().splitlines()[-1])
        seconds = after.children_user + after.children_system - before.children_user - before.children_system
        return Run(last["val_top1"], seconds)


def print_row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", nargs="+")
    parser.add_argument("-c", "--config", default=str(HERE / "multigrid.yaml"))
    parser.add_argument("-o", "--override", action="append", default=[])
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    arguments = parser.parse_args()

    print(f"\n{arguments.config}; {machine()}\n")
    print_row("Set", "Seed", "Plain top-1", "Multigrid top-1", "Plain CPU s", "Multigrid CPU s", "Ratio")
    print_row(*["---"] * 7)
    for data in arguments.data:
        pairs = []
        for seed in arguments.seeds:
            runs = {kind: train(arguments, data, kind, seed) for kind in list(KINDS)[:: -1 if seed % 2 else 1]}
            pairs.append((runs["plain"], runs["multigrid"]))
            print_pair(data, seed, *pairs[-1])
        print_pair(data, "mean", *(Run(*map(fmean, zip(*runs, strict=True))) for runs in zip(*pairs, strict=True)))


def print_pair(data: str, seed: object, plain: Run, multigrid: Run) -> None:
    times = f"{plain.seconds:.0f}", f"{multigrid.seconds:.0f}", f"{plain.seconds / multigrid.seconds:.2f}x"
    print_row(Path(data).name, seed, f"{plain.accuracy:.1%}", f"{multigrid.accuracy:.1%}", *times)


if __name__ == "__main__":
    main()
