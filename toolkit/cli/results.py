"""What the terminal shows of a task's result."""

import unicodedata
from collections.abc import Sequence
from typing import Any

from toolkit.cli.event_results import event_lines
from toolkit.comparing.verdict import scope, verdicts
from toolkit.inference.evaluate import headline_metrics
from toolkit.metrics.accuracy import confidence_interval
from toolkit.runs.result import Result
from toolkit.runtime.log import for_shell, printable
from toolkit.target import SCORE_NAMES

_MOST_CLASSES_SHOWN = 20
_MOST_FAILURES_SHOWN = 10
_COLUMNS = {
    "average_precision": ("avg precision", ".1%"),
    "roc_auc": ("ROC area", ".3f"),
    "threshold": ("threshold", ".3g"),
    "precision": ("precision", ".1%"),
    "recall": ("recall", ".1%"),
    "false_alarms": ("false alarms", ".1%"),
    "samples": ("samples", "d"),
}
_OF_SEVERAL = tuple(_COLUMNS)
_OF_THRESHOLDS = _OF_SEVERAL[2:]
_OF_ONE_LABEL = ("precision", "recall", "samples")


def of_training(result: Result) -> list[str]:
    return [*_comparison(result), *_scores(result), *_report(result), *_cautions(result.cautions)]


def of_fit(result: Result) -> list[str]:
    events = ["--events"] if result.events else []
    command = for_shell("reelkit", "--predict", result.example, "-w", str(result.weights), *events)
    files = [*_report(result), f"Recipe: {result.config}"]
    return [*_comparison(result), *_scores(result), *files, *_cautions(result.cautions), f"Try it: {command}"]


def of_test(metrics: dict[str, Any]) -> list[str]:
    rows = {name: row for name, row in metrics["per_class"].items() if row["samples"] or "threshold" in row}
    details = _class_table(rows, _OF_ONE_LABEL if "top1" in metrics else _OF_SEVERAL)
    if thresholds := metrics.get("thresholds"):
        details += ["", "At the thresholds:", *_class_table(thresholds, _OF_THRESHOLDS)]
    events = event_lines(metrics, "Whole recordings, as --events runs them") if "events" in metrics else []
    details += ["", *_failures(metrics["unreadable"])]
    return [*details, *_totals(metrics), *events, *_cautions(metrics["cautions"])]


def of_comparison(figures: dict[str, Any]) -> list[str]:
    models = [f"{letter.upper()}: {name}" for letter, name in figures["models"].items()]
    findings = [*scope(figures), *verdicts(figures), *_cautions(figures["cautions"])]
    return [*models, *findings, f"Fixed and broken samples: {figures['report']}"]


def _comparison(result: Result) -> list[str]:
    if not result.comparison:
        return []
    return ["Compared with the run that it displaces:", *(f"  {line}" for line in of_comparison(result.comparison))]


def _scores(result: Result) -> list[str]:
    lines = [f"Best weights: {result.weights}"] if result.weights.exists() else []
    if lines and (found := result.validation):
        lines[0] += f" (validation {_figure(found)})"
        if "top1" in found:
            lines.append(f"Validation: {_tally(found['top1'], found['samples'])}")
        elif found["map"] is not None:
            lines.append(
                f"Validation: {found['samples']} samples; {_interval(found['low'], found['high'])}{_area(found)}"
            )
    if estimate := result.estimate:
        folds = "on groups that it has not seen" if estimate["grouped"] else "not grouped by person or source (--group)"
        interval = _interval(estimate["low"], estimate["high"])
        lines.append(f"Cross-validation: {_figure(estimate)}; {interval}{_area(estimate)}; {folds}")
    if result.thresholds:
        title = "Thresholds for single clips" if result.events else "Thresholds"
        lines.append(f"{title}, and what they do in {'cross-validation' if estimate else 'validation'}:")
        lines += [f"  {line}" for line in _class_table(result.thresholds, _OF_THRESHOLDS)]
    if result.events:
        lines += event_lines(result.events, "Events, on the held-out recordings that they were tuned on")
        lines.append("  Tuning flatters these figures. --test gives them for other recordings.")
    return lines


def _figure(figures: dict[str, Any]) -> str:
    key = "top1" if "top1" in figures else "map"
    return f"{SCORE_NAMES[key]} {'unknown' if figures[key] is None else format(figures[key], '.1%')}"


def _area(figures: dict[str, Any]) -> str:
    return f"; ROC area {figures['roc_auc']:.3f}" if "map" in figures else ""


def _report(result: Result) -> list[str]:
    return [f"Report: {result.report}"] if result.report.is_file() else []


def _cautions(sentences: Sequence[str]) -> list[str]:
    return [f"Caution: {sentence}" for sentence in sentences]


def _tally(top1: float, samples: int) -> str:
    correct = round(top1 * samples)
    return f"{correct} of {samples}; {_interval(*confidence_interval(correct, samples))}"


def _interval(low: float, high: float) -> str:
    return f"95% interval {low:.1%} to {high:.1%}"


def _class_table(per_class: dict[str, dict[str, float]], keys: Sequence[str]) -> list[str]:
    present = [(printable(name), row) for name, row in per_class.items()]
    shown, note = present, []
    if len(present) > _MOST_CLASSES_SHOWN:
        shown = sorted(present, key=lambda entry: (not entry[1]["samples"], entry[1]["recall"]))[:_MOST_CLASSES_SHOWN]
        note = [f"These {len(shown)} of {len(present)} classes have the lowest recall; the JSON file has them all."]
    width = max(_columns(name) for name in ["class", *dict(shown)])
    lines = [
        "  ".join([name + " " * (width - _columns(name)), *(_cell(key, row) for key in keys)]) for name, row in shown
    ]
    return ["  ".join([f"{'class':{width}}", *(_COLUMNS[key][0] for key in keys)]), *lines, *note]


def _cell(key: str, row: dict[str, float]) -> str:
    title, form = _COLUMNS[key]
    unknown = row[key] is None or (key == "recall" and not row["samples"])
    return ("-" if unknown else format(row[key], form)).rjust(len(title))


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
    if "top1" not in metrics:
        figure = "unknown" if metrics["map"] is None else f"{metrics['map']:.4f}"
        return [f"map {figure} (of {metrics['samples']} samples)", *others]
    return [f"top1 {metrics['top1']:.4f} ({_tally(metrics['top1'], metrics['samples'])})", *others]
