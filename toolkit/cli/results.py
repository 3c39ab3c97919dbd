"""What the terminal shows of a task's result."""

import shlex
import unicodedata
from typing import Any

from toolkit.inference.evaluate import headline_metrics
from toolkit.metrics.accuracy import confidence_interval
from toolkit.runs.result import Result
from toolkit.runtime.log import printable

_MOST_CLASSES_SHOWN = 20
_MOST_FAILURES_SHOWN = 10


def of_training(result: Result) -> list[str]:
    score = f" (validation top-1 {result.validation['top1']:.1%})" if result.validation else ""
    return [f"Best weights: {result.weights}{score}"] if result.weights.exists() else []


def of_fit(result: Result) -> list[str]:
    command = shlex.join(["reelkit", "--predict", result.example, "-w", str(result.weights)])
    return [*of_training(result), f"Report: {result.report}", f"Recipe: {result.config}", f"Try it: {command}"]


def of_test(metrics: dict[str, Any]) -> list[str]:
    return [*_class_table(metrics["per_class"]), "", *_failures(metrics["unreadable"]), *_totals(metrics)]


def _class_table(per_class: dict[str, dict[str, float]]) -> list[str]:
    present = [(printable(name), row) for name, row in per_class.items() if row["samples"]]
    shown, note = present, []
    if len(present) > _MOST_CLASSES_SHOWN:
        shown = sorted(present, key=lambda entry: entry[1]["recall"])[:_MOST_CLASSES_SHOWN]
        note = [f"These {len(shown)} of {len(present)} classes have the lowest recall; metrics.json has them all."]
    width = max(_columns(name) for name in ["class", *dict(shown)])
    lines = [
        f"{name}{' ' * (width - _columns(name))}  {row['precision']:9.1%}  {row['recall']:6.1%}  {row['samples']:7d}"
        for name, row in shown
    ]
    return [f"{'class':{width}}  precision  recall  samples", *lines, *note]


def _columns(text: str) -> int:
    return sum(2 if unicodedata.east_asian_width(character) in "WF" else 1 for character in text)


def _failures(paths: list[str]) -> list[str]:
    lines = [f"  {path}" for path in paths[:_MOST_FAILURES_SHOWN]]
    more = [f"  and {len(paths) - len(lines)} more, listed in metrics.json"] if len(paths) > len(lines) else []
    return [f"{len(paths)} unreadable, counted as wrong:", *lines, *more] if paths else []


def _totals(metrics: dict[str, Any]) -> list[str]:
    top1, samples = metrics["top1"], metrics["samples"]
    low, high = confidence_interval(correct := round(top1 * samples), samples)
    others = [
        f"{name} {value:.4f}" if isinstance(value, float) else f"{name} {value}"
        for name, value in headline_metrics(metrics).items()
    ]
    return [f"top1 {top1:.4f} ({correct} of {samples}; 95% interval {low:.1%} to {high:.1%})", *others]
