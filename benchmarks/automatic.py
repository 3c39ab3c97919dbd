"""The no-config command, whole, on real sets, beside a baseline of gradient and flow histograms."""

import argparse
import json
import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
SETS = ("weizmann", "hymenoptera", "avletters", "gestures", "thermal", "cctv", "drones", "steel")


def fitted(data: Path, scratch: Path, flags: list[str]) -> tuple[dict, float, float]:
    """The run's summary, its seconds and its peak memory in GB. The cache in `scratch` starts empty."""
    command = [sys.executable, ROOT / "main.py", "--data", data, *flags, "-o", f"output_dir={scratch / 'run'}"]
    started = time.perf_counter()
    process = subprocess.Popen(command, stdout=sys.stderr, env={**os.environ, "REELKIT_CACHE": str(scratch)})
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"The fit of {data} failed.")
    summary = json.loads((scratch / "run/summary.json").read_text())
    return summary, time.perf_counter() - started, usage.ru_maxrss / 2**20


def baseline(shared: Path, data: Path) -> str:
    printed = subprocess.check_output([sys.executable, shared / "histogram_baseline.py", data], text=True)
    return re.findall(r"top-1 ([\d.]+%)", printed)[0]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", nargs="*", default=SETS)
    parser.add_argument("--shared", type=Path, default=ROOT.parent / "shared")
    parser.add_argument("--budget", default="5")
    parser.add_argument("--group")
    parser.add_argument("--no_baseline", action="store_true")
    args = parser.parse_args()
    flags = ["--budget", args.budget, *(["--group", args.group] if args.group else [])]
    print("| Set | Histograms | Reelkit | Estimate | Seconds | Refit | Memory |\n|---|--:|--:|---|--:|--:|--:|")
    for name in args.sets:
        data = args.shared / "data" / name
        with tempfile.TemporaryDirectory() as scratch:
            summary, seconds, memory = fitted(data, Path(scratch), flags)
            _, again, _ = fitted(data, Path(scratch), flags)
        estimate = "{top1:.0%} ({low:.0%} to {high:.0%})".format(**summary["estimate"])
        figures = [
            f"{summary['validation']['top1']:.1%}",
            estimate,
            f"{seconds:.0f}",
            f"{again:.0f}",
            f"{memory:.1f} GB",
        ]
        print(
            "|", " | ".join([name, "" if args.no_baseline else baseline(args.shared, data), *figures]), "|", flush=True
        )


if __name__ == "__main__":
    main()
