"""Measures our way of doing some work beside its baselines, in one run, and prints a row for each pair."""

import argparse
import gc
import os
import platform
import re
import statistics
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

# As /proc/cpuinfo names them: the features that decide which kernels run.
INSTRUCTION_SETS = (
    *("avx2", "avx_vnni", "avx512f", "avx512_vnni", "avx512_bf16", "amx_int8", "amx_bf16"),
    *("asimd", "asimddp", "i8mm", "bf16", "sve"),
)

Measure = Callable[[], float]
"""Does the work once, and returns what it cost: less is better."""


def cpu_ms(work: Callable[[], object], items: int = 1) -> Measure:
    """CPU milliseconds for each of the `items` that `work` handles, over all of this process's threads."""
    return _timed(time.process_time, work, items)


def wall_ms(work: Callable[[], object], items: int = 1) -> Measure:
    return _timed(time.perf_counter, work, items)


@dataclass(frozen=True)
class Comparison:
    """Costs from the same repeats, so that a slow moment of the machine touches both sides."""

    ours: Sequence[float]
    baseline: Sequence[float]

    @property
    def ratios(self) -> list[float]:
        return [theirs / ours for ours, theirs in zip(self.ours, self.baseline, strict=True)]

    @property
    def ratio(self) -> float:
        """How many times faster ours is."""
        return statistics.median(self.ratios)


def interleave(measures: Mapping[str, Measure], repeats: int, warm_up: bool = True) -> dict[str, list[float]]:
    """Take the measures in turn, `repeats` times. The order reverses each time, so that none always goes first."""
    costs: dict[str, list[float]] = {name: [] for name in measures}
    if warm_up:
        for measure in measures.values():
            measure()
    for repeat in range(repeats):
        for name in list(measures)[:: -1 if repeat % 2 else 1]:
            costs[name].append(measures[name]())
    return costs


def geometric_mean(comparisons: Sequence[Comparison]) -> Comparison:
    ours = zip(*(each.ours for each in comparisons), strict=True)
    baseline = zip(*(each.baseline for each in comparisons), strict=True)
    return Comparison([*map(statistics.geometric_mean, ours)], [*map(statistics.geometric_mean, baseline)])


def add_rows_option(parser: argparse.ArgumentParser) -> None:
    """Adds `--rows`, whose value goes to `Table`."""
    parser.add_argument("--rows", nargs="+", default=(), metavar="TEXT", help="only work whose name holds a TEXT")


class Table:
    """Prints a Markdown table a row at a time: median costs, and the ratio with its range over the repeats."""

    def __init__(self, title: str, repeats: int, rows: Sequence[str] = ()) -> None:
        self.repeats, self._rows = repeats, rows
        print(f"\n{title}; {repeats} repeats on {machine()}\n")
        _print_row("Work", "Ours", "Baseline", "Its cost", "Ratio (range)")
        _print_row(*["---"] * 5)

    def wants(self, work: str) -> bool:
        """Whether `--rows` picks this work. `compare` asks by itself; ask sooner to skip a costly set-up."""
        return not self._rows or any(text.casefold() in work.casefold() for text in self._rows)

    def compare(
        self,
        work: str,
        ours: Measure,
        baselines: Mapping[str, Measure],
        *,
        unit: str = "ms",
        warm_up: bool = True,
    ) -> dict[str, Comparison]:
        if not self.wants(work):
            return {}
        costs = interleave({"": ours, **baselines}, self.repeats, warm_up)
        comparisons = {name: Comparison(costs[""], costs[name]) for name in baselines}
        for name, comparison in comparisons.items():
            self.row(work, name, comparison, unit=unit)
        return comparisons

    def row(self, work: str, baseline: str, comparison: Comparison, *, unit: str = "ms") -> None:
        ours, theirs = (f"{statistics.median(costs):.4g} {unit}" for costs in (comparison.ours, comparison.baseline))
        ratio = f"{comparison.ratio:.2f}x ({min(comparison.ratios):.2f}-{max(comparison.ratios):.2f})"
        _print_row(work, ours, baseline, theirs, ratio)

    def skip(self, work: str, baseline: str, reason: str) -> None:
        _print_row(work, "", baseline, "", f"skipped: {reason}")


def machine() -> str:
    path = Path("/proc/cpuinfo")
    cpuinfo = path.read_text() if path.exists() else ""
    model = re.search(r"model name\s*: (.+)", cpuinfo)
    instructions = " ".join(name for name in INSTRUCTION_SETS if name in cpuinfo.split()) or "unknown instruction set"
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    name = model[1] if model else platform.machine()
    return f"{name} ({instructions}), {cores} cores, Python {platform.python_version()}"


def _timed(clock: Callable[[], float], work: Callable[[], object], items: int) -> Measure:
    def measure() -> float:
        gc.collect()
        start = clock()
        work()
        return (clock() - start) * 1000 / items

    return measure


def _print_row(*cells: str) -> None:
    widths = (46, 10, 22, 10, 22)
    print("|", " | ".join(cell.ljust(width) for cell, width in zip(cells, widths, strict=True)), "|", flush=True)
