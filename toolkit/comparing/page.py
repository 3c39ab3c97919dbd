"""A comparison's folder: its page, its figures and its table of samples."""

import csv
import json
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from toolkit.comparing.verdict import Comparison, scope, verdicts
from toolkit.report.page import Markup, Part, bar, section, table, tag, tile, two_lines, write_page
from toolkit.report.results import as_text
from toolkit.report.sections import cautions_part
from toolkit.report.strips import Gallery
from toolkit.runs.tested import COMPARISON_RESULTS
from toolkit.runtime.files import atomic_write
from toolkit.target import SCORE_NAMES

_PICTURED, _MOST_LISTED = 12, 500


def write_comparison(run: Path, comparison: Comparison, gallery: Gallery, private: bool) -> dict[str, Any]:
    """Returns the figures, with the path of the `report`. Raises OSError if a file cannot be written."""
    page, numbers, rows = (run / name for name in COMPARISON_RESULTS)
    for earlier in (page, numbers, rows):
        earlier.unlink(missing_ok=True)
    figures: dict[str, Any] = comparison.figures | {"report": str(page)}
    parts: list[Part] = [
        partial(cautions_part, figures["cautions"]),
        partial(_tiles, figures),
        lambda: section("Is the gap real?", " ".join(scope(figures)), *(tag("p", text) for text in verdicts(figures))),
        partial(_classes, figures),
        partial(_changes, comparison, gallery, -1),
        partial(_changes, comparison, gallery, 1),
    ]
    a, b = figures["models"].values()
    subtitle = "A is the model that was named first, or the earlier one." if private else f"A is {a}, and B is {b}."
    write_page(page, "Comparison of two models", subtitle, parts)
    with atomic_write(numbers, "w") as file:
        file.write(json.dumps(figures, indent=2, ensure_ascii=False) + "\n")
    _write_samples(rows, comparison)
    return figures


def _tiles(figures: dict[str, Any]) -> Markup:
    key = "top1" if "top1" in figures else "map"
    scores = {side.upper(): figures[key][side] for side in "ab"}
    return tag(
        "div",
        *(tile(f"{side}: {SCORE_NAMES[key]}", "unknown" if n is None else f"{n:.1%}") for side, n in scores.items()),
        tile("Fixed", f"{figures['fixed']:,}", "wrong under A, right under B"),
        tile("Broken", f"{figures['broken']:,}", "right under A, wrong under B"),
        class_="tiles",
    )


def _classes(figures: dict[str, Any]) -> Markup:
    entries = sorted(figures["per_class"].items(), key=lambda entry: entry[1]["b"] - entry[1]["a"])
    rows = [[name, bar(row["a"]), bar(row["b"]), f"{row['samples']:,}"] for name, row in entries]
    text = "The share of each class's samples that are found. The class that has lost most comes first."
    return section("Classes", text, table(["Class", "A", "B", "Samples"], rows, "bars"))


def _changes(comparison: Comparison, gallery: Gallery, gain: int) -> Markup:
    title, (first, second) = "Fixed by B" if gain > 0 else "Broken by B", comparison.outcomes
    changed = np.flatnonzero(comparison.gains == gain)
    if not len(changed):
        return section(title, "None.")
    moves = np.abs(first.probabilities - second.probabilities)[changed].max(axis=1)
    order = changed[np.argsort(-moves, kind="stable")][:_MOST_LISTED].tolist()

    def caption(index: int) -> Markup:
        true, *said = _names_at(comparison, index)
        a, b = (tag("b", name or "nothing", class_="" if name == true else "wrong") for name in said)
        return tag("span", tag("b", true or "No label"), ": A says ", a, ", and B says ", b)

    rest = [[two_lines(caption(index), gallery.name(index))] for index in order[_PICTURED:]]
    strips = gallery.strips({index: caption(index) for index in order[:_PICTURED]})
    text = "The largest changes come first. samples.csv lists every sample."
    return section(title, text, strips, *([table(["Smaller changes"], rest, "plain")] if rest else []))


def _names_at(comparison: Comparison, index: int) -> list[str]:
    """The sample's classes, and those that A and B gave it."""
    classes, rows = comparison.selection.classes, (comparison.outcomes[0].labels, *comparison.said)
    return [";".join(classes[id] for id in np.flatnonzero(own[index])) for own in rows]


def _write_samples(path: Path, comparison: Comparison) -> None:
    samples = comparison.selection.samples
    with atomic_write(path, "w") as file:
        rows = csv.writer(file)
        rows.writerow(["path", "label", "a", "b", "change", "start", "end"])
        for index, gain in enumerate(comparison.gains.tolist()):
            texts = map(as_text, [samples.path(index), *_names_at(comparison, index)])
            rows.writerow([*texts, ("", "fixed", "broken")[gain], *(samples.time_range(index) or ("", ""))])
