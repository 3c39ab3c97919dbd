"""What the terminal shows of a task's result."""

import shlex
import unicodedata
from collections.abc import Sequence
from typing import Any

from toolkit.inference.evaluate import headline_metrics
from toolkit.metrics.accuracy import confidence_interval
from toolkit.runs.result import Result
from toolkit.runtime.log import printable

_MOST_CLASSES_SHOWN = 20
_MOST_FAILURES_SHOWN = 10


def of_training(result: Result) -> list[str]:
    return [*_scores(result), *_report(result), *_cautions(result.cautions)]


def of_fit(result: Result) -> list[str]:
    command = shlex.join(["reelkit", "--predict", result.example, "-w", str(result.weights)])
    files = [*_report(result), f"Recipe: {result.config}"]
    return [*_scores(result), *files, *_cautions(result.cautions), f"Try it: {command}"]


def of_test(metrics: dict[str, Any]) -> list[str]:
    details = [*_class_table(metrics["per_class"]), "", *_failures(metrics["unreadable"])]
    return [*details, *_totals(metrics), *_cautions(metrics["cautions"])]


def _scores(result: Result) -> list[str]:
    lines = [f"Best weights: {result.weights}"] if result.weights.exists() else []
    if lines and (found := result.validation):
        lines[0] += f" (validation top-1 {found['top1']:.1%})"
        lines.append(f"Validation: {_tally(found['top1'], found['samples'])}")
    if estimate := result.estimate:
        folds = "on groups that it has not seen" if estimate["grouped"] else "not grouped by person or source (--group)"
        interval = _interval(estimate["low"], estimate["high"])
        lines.append(f"Cross-validation: top-1 {estimate['top1']:.1%}; {interval}; {folds}")
    return lines


def _report(result: Result) -> list[str]:
    return [f"Report: {result.report}"] if result.report.is_file() else []


def _cautions(sentences: Sequence[str]) -> list[str]:
    return [f"Caution: {sentence}" for sentence in sentences]


def _tally(top1: float, samples: int) -> str:
    correct = round(top1 * samples)
    return f"{correct} of {samples}; {_interval(*confidence_interval(correct, samples))}"


def _interval(low: float, high: float) -> str:
    return f"95% interval {low:.1%} to {high:.1%}"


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
    others = [
        f"{name} {value:.4f}" if isinstance(value, float) else f"{name} {value}"
        for name, value in headline_metrics(metrics).items()
    ]
    return [f"top1 {metrics['top1']:.4f} ({_tally(metrics['top1'], metrics['samples'])})", *others]
