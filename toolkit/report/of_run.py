"""A training run's report.html."""

import logging
from collections.abc import Sequence
from datetime import timedelta
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from toolkit.config.node import Config
from toolkit.inference.evaluate import Evaluation
from toolkit.loader.batch import Failure
from toolkit.loader.dataset import Dataset
from toolkit.report.findings import Findings
from toolkit.report.page import Markup, section, tag, tile, write_page
from toolkit.report.sections import Part, accuracy_tiles, evaluation_parts
from toolkit.report.strips import strips
from toolkit.runs.folder import read_history
from toolkit.target import Target

log = logging.getLogger(__name__)

_EXAMPLES = 6
# Each chart's series, by the key of metrics.jsonl that holds them.
_CHARTS = {
    "Loss": {"training": "train_loss", "validation": "val_loss"},
    "Top-1 accuracy": {"training": "train_top1", "validation": "val_top1"},
    "Learning rate": {"training": "lr"},
}


def write_training_report(
    cfg: Config,
    train_dataset: Dataset,
    evaluation: Evaluation | None = None,
    valid_dataset: Dataset | None = None,
    *,
    unreadable: Sequence[Failure] = (),
    findings: Findings | None = None,
) -> None:
    """`evaluation` is that of the best weights on `valid_dataset`, if the run validated."""
    folder = Path(cfg.output_dir)
    parts: list[Part] = [
        partial(_headline, folder, evaluation),
        partial(curves, folder),
        partial(_examples, train_dataset, cfg.seed),
        *(evaluation_parts(valid_dataset, evaluation) if evaluation and valid_dataset else []),
    ]
    names = [cfg.MODEL.get("framework"), *((cfg.MODEL.get(part) or {}).get("name") for part in ("backbone", "head"))]
    subtitle = " · ".join(str(name) for name in [*names, folder] if name)
    try:
        write_page(folder / "report.html", f"{cfg.model_name}: training report", subtitle, parts)
    except OSError as error:  # The weights are saved, and the run must not fail over their report.
        log.warning("Could not write %s: %s", folder / "report.html", error.strerror)


def _headline(folder: Path, evaluation: Evaluation | None) -> Markup:
    history = read_history(folder)
    tiles = accuracy_tiles(evaluation, "Validation top-1") if evaluation else []
    if not evaluation and (losses := _points(history, "train_loss")):
        tiles.append(tile("Training loss", f"{losses[-1][1]:.3f}", "no accuracy without --validate"))
    best = max(_points(history, "val_top1")[::-1], key=lambda point: point[1], default=None)  # The later wins a tie.
    if len(history) > 1:
        tiles.append(tile("Epochs", str(len(history)), f"best at epoch {best[0]}" if best else ""))
    if speeds := [speed for _, speed in _points(history, "samples_per_second")]:
        seconds = round(sum(value for _, value in _points(history, "seconds")))
        tiles.append(tile("Time", str(timedelta(seconds=seconds)), f"{np.median(speeds):,.1f} samples a second"))
    return tag("div", *tiles, class_="tiles")


def curves(folder: Path) -> Markup | None:
    from toolkit.report import plots  # Here, so that a broken matplotlib costs only the charts.

    history, charts = read_history(folder), []
    if len(history) < 2:
        return None
    for title, keys in _CHARTS.items():
        if series := {name: points for name, key in keys.items() if (points := _points(history, key))}:
            charts.append(plots.curve(title, series, percent="accuracy" in title))
    return (
        section("Progress", "The numbers are in metrics.jsonl.", tag("div", *charts, class_="curves"))
        if charts
        else None
    )


def _points(history: list[dict[str, Any]], key: str) -> list[tuple[int, float]]:
    return [(row["epoch"], row[key]) for row in history if row.get(key) is not None]


def _examples(dataset: Dataset, seed: int) -> Markup | None:
    labels = np.asarray(dataset.labels)
    names = Target.of(dataset.class_names, int(labels.max()) + 1).class_names
    order = np.random.default_rng(seed).permutation(len(labels))
    _, one_per_class = np.unique(labels[order], return_index=True)
    chosen = list(dict.fromkeys([*order[np.sort(one_per_class)], *order[:_EXAMPLES]]))[:_EXAMPLES]
    captions = {int(index): tag("b", names[labels[index]]) for index in chosen}
    note = "Training samples after augmentation, before any mixing. You should still be able to tell each one's class."
    return section("What the model sees", note, strips(dataset, captions))
