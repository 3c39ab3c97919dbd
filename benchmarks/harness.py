"""Measures our way of doing some work beside its baselines, in one run, and prints a row for each pair."""

import gc
import os
import platform
import re
import statistics
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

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


class Table:
    """Prints a Markdown table a row at a time: median costs, and the ratio with its range over the repeats."""

    def __init__(self, title: str, repeats: int) -> None:
        self.repeats = repeats
        print(f"\n{title}; {repeats} repeats on {machine()}\n")
        _print_row("Work", "Ours", "Baseline", "Its cost", "Ratio (range)", "Target")
        _print_row(*["---"] * 6)

    def compare(
        self,
        work: str,
        ours: Measure,
        baselines: Mapping[str, Measure],
        *,
        target: float | None = None,
        unit: str = "ms",
        warm_up: bool = True,
    ) -> dict[str, Comparison]:
        costs = interleave({"": ours, **baselines}, self.repeats, warm_up)
        comparisons = {name: Comparison(costs[""], costs[name]) for name in baselines}
        for name, comparison in comparisons.items():
            self.row(work, name, comparison, target=target, unit=unit)
        return comparisons

    def row(
        self, work: str, baseline: str, comparison: Comparison, *, target: float | None = None, unit: str = "ms"
    ) -> None:
        ours, theirs = (f"{statistics.median(costs):.4g} {unit}" for costs in (comparison.ours, comparison.baseline))
        ratio = f"{comparison.ratio:.2f}x ({min(comparison.ratios):.2f}-{max(comparison.ratios):.2f})"
        verdict = "" if target is None else f"{target:g}x: {'met' if comparison.ratio >= target else 'MISSED'}"
        _print_row(work, ours, baseline, theirs, ratio, verdict)

    def skip(self, work: str, baseline: str, reason: str) -> None:
        _print_row(work, "", baseline, "", f"skipped: {reason}", "")


def machine() -> str:
    cpuinfo = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.+)", cpuinfo.read_text()) if cpuinfo.exists() else None
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return f"{model[1] if model else platform.machine()}, {cores} cores, Python {platform.python_version()}"


def _timed(clock: Callable[[], float], work: Callable[[], object], items: int) -> Measure:
    def measure() -> float:
        gc.collect()
        start = clock()
        work()
        return (clock() - start) * 1000 / items

    return measure


def _print_row(*cells: str) -> None:
    widths = (46, 10, 22, 10, 22, 12)
    print("|", " | ".join(cell.ljust(width) for cell, width in zip(cells, widths, strict=True)), "|", flush=True)
