"""How long it takes, and how much memory, to get from a huge list file to the order of the first epoch.

Each measure is a process of its own, so that its peak memory is its own. The baseline keeps a dict for each line, as
PaddleVideo's datasets do, and checks nothing.
"""

import argparse
import os
import random
import resource
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

from harness import Comparison, Table

CLASSES = 400
FORMS = {"plain": "videos/{name}/{clip}.mp4 {label}\n", "typed": '"my videos/{name}/{clip} (1).mp4",{name}\r\n'}


def write_list(path: Path, lines: int, form: str) -> Path:
    with open(path, "w", encoding="utf-8", newline="") as file:
        for number in range(lines):
            label = number % CLASSES
            file.write(form.format(name=f"action_{label:03}", clip=f"{number:011}_000010_000020", label=label))
    return path


def ours(path: Path) -> None:
    from toolkit import build_dataloader, build_dataset

    source = {"format": "VideoDataset", "file_path": str(path), "num_classes": CLASSES}
    dataset = build_dataset((source, {"sample": {"name": "Sampler", "num_seg": 8, "seg_len": 1}}))
    loader = build_dataloader(dataset, 16, shuffle=True, drop_last=True)
    loader.steps()
    dataset.path(int(next(loader.order.steps(0)).indices[0]))


def dict_for_each_line(path: Path) -> None:
    with open(path, encoding="utf-8") as file:
        rows = [{"path": os.path.join("data", name), "label": int(label)} for name, label in map(str.split, file)]
    random.shuffle(list(range(len(rows))))


def _cost(baseline: bool, path: Path) -> tuple[float, float]:
    start = time.process_time()
    (dict_for_each_line if baseline else ours)(path)
    unit = 1 if sys.platform == "darwin" else 1024
    return time.process_time() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e6


def costs(path: Path, repeats: int, baseline: bool = False) -> tuple[list[float], list[float]]:
    """CPU seconds and peak megabytes of each repeat."""
    measured = []
    for _ in range(repeats):
        with ProcessPoolExecutor(1, get_context("spawn")) as fresh:
            measured.append(fresh.submit(_cost, baseline, path).result())
    return [seconds for seconds, _ in measured], [megabytes for _, megabytes in measured]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--lines", type=int, default=2_500_000)
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    table = Table("Start-up on a list file", options.repeats)
    with tempfile.TemporaryDirectory() as scratch:
        for lines in (options.lines // 10, options.lines):
            lists = {name: write_list(Path(scratch, name), lines, form) for name, form in FORMS.items()}
            usual = costs(lists["plain"], options.repeats, baseline=True)
            for name, path in lists.items():
                for unit, own, theirs in zip(("s", "MB"), costs(path, options.repeats), usual, strict=True):
                    table.row(f"{lines:,} {name} lines", "dicts, plain lines", Comparison(own, theirs), unit=unit)


if __name__ == "__main__":
    main()
