"""A training run's report.html."""

import logging
import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import timedelta
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from toolkit.config.node import Config
from toolkit.inference.evaluate import Evaluation
from toolkit.loader.batch import Failure
from toolkit.loader.dataset import Dataset
from toolkit.report.advice import Standing, advice_part
from toolkit.report.cautions import cautions
from toolkit.report.findings import Findings
from toolkit.report.groups import GroupScore, group_scores, groups_part
from toolkit.report.of_fit import estimate_tiles, ingredients_part, learning_part, suspects_part
from toolkit.report.page import Markup, Part, section, tag, tile, write_page
from toolkit.report.private import gallery_of, numbered_failures, numbered_groups
from toolkit.report.sections import (
    accuracy_tile,
    cautions_part,
    class_parts,
    mistakes_part,
    other_tiles,
    unreadable_part,
)
from toolkit.report.strips import STICK_FIGURES, Gallery
from toolkit.report.timelines import tuned_event_parts
from toolkit.runs.folder import network_in_words, read_history
from toolkit.runtime.log import printable
from toolkit.solver.binary import strata
from toolkit.target import SCORE_NAMES, Target, class_counts

log = logging.getLogger(__name__)

_EXAMPLES = 6
_FIT_GALLERY_SECONDS = 0.6  # A fit has a budget to keep, and large videos are slow to read.
_RISE = 0.02  # Of the validation accuracy, over the last quarter of the epochs.
# Each chart's series, by the key of metrics.jsonl that holds them.
_CHARTS = {
    "Loss": {"training": "train_loss", "validation": "val_loss"},
    "Top-1 accuracy": {"training": "train_top1", "validation": "val_top1"},
    "Mean average precision": {"validation": "val_map"},
    "Learning rate": {"training": "lr"},
}
_SHEETS = (
    " A picture of four tiles sums up one moment. Top left is a close-up of what moves, and top right is how it "
    "changes between frames. Bottom left is its motion, and bottom right is the whole frame's, with the camera's. "
    "In those two, grey is still, more red is rightward, more green is downward, and more blue is faster."
)

History = list[dict[str, Any]]


def write_training_report(
    cfg: Config,
    train_dataset: Dataset,
    evaluation: Evaluation | None = None,
    valid_dataset: Dataset | None = None,
    *,
    unreadable: Sequence[Failure] = (),
    findings: Findings | None = None,
    events: Mapping[str, Any] | None = None,
    doubts: Sequence[str] = (),
    folder: Path | None = None,
) -> None:
    """`evaluation` is that of the best weights on `valid_dataset`. `unreadable` holds the skipped training samples.

    `events` has the figures of their tuning, and `doubts` what the thresholds cannot promise.
    """
    folder = folder or Path(cfg.output_dir)
    history, failures = read_history(folder), evaluation.failures if evaluation else []
    predictions = evaluation.predictions if evaluation else findings.left_out if findings else None
    groups = _groups(train_dataset, findings, valid_dataset, evaluation)
    if private := bool(cfg.get("private")):
        unreadable, failures, groups = (
            numbered_failures(unreadable),
            numbered_failures(failures),
            numbered_groups(groups),
        )
        findings = findings and replace(findings, suggested_group=findings.suggested_group and "PATTERN")
        if findings and findings.suspects:
            paths = [printable(train_dataset.path(each.sample)) for each in findings.suspects]
            log.info("The private report does not name the samples that may be mislabelled: %s", ", ".join(paths))
    standing = Standing(
        predictions,
        "validation" if evaluation else "cross-validation",
        groups,
        len(unreadable) + len(failures),
        findings,
        _best_row(history),
        _still_rising(history),
        pictures=not train_dataset.pipeline.reads,
    )
    seconds = _FIT_GALLERY_SECONDS if findings else math.inf
    train = gallery_of(train_dataset, private, seconds)
    parts: list[Part] = [
        lambda: cautions_part(
            [*(cautions(predictions) if predictions else []), *(findings.caveats if findings else []), *doubts]
        ),
        *tuned_event_parts(events),
        partial(_headline, history, evaluation, findings),
        partial(advice_part, standing),
        partial(unreadable_part, unreadable, "training"),
        partial(unreadable_part, failures, "validation"),
        partial(curves, history),
    ]
    if findings:
        parts.append(
            lambda: tag("div", *filter(None, [ingredients_part(findings), learning_part(findings)]), class_="pair")
        )
    if predictions:
        parts += class_parts(predictions, f"In {standing.split}")
    parts.append(partial(groups_part, standing.groups, train_dataset.labels.ndim == 2))
    if evaluation and valid_dataset:
        parts.append(partial(mistakes_part, gallery_of(valid_dataset, private, seconds), evaluation.predictions))
    if findings and findings.judged:
        parts.append(partial(suspects_part, train, findings))
    title, subtitle = "Training report", network_in_words(cfg.MODEL)
    if not private:
        parts.append(partial(examples_part, train, cfg.seed))
        title, subtitle = f"{cfg.model_name}: training report", f"{subtitle} · {cfg.output_dir}"
    try:
        write_page(folder / "report.html", title, subtitle, parts)
    except OSError as error:  # The weights are saved, and the run must not fail over their report.
        log.warning("Could not write %s: %s", folder / "report.html", error.strerror)


def _groups(
    train: Dataset, findings: Findings | None, valid: Dataset | None, evaluation: Evaluation | None
) -> list[GroupScore]:
    scores = group_scores(valid.samples.groups, evaluation.predictions, "validation") if valid and evaluation else []
    if findings and findings.judged and (groups := train.samples.groups) is not None:
        scores += group_scores(groups[findings.judged], findings.left_out, "training")
    return scores


def _best_row(history: History) -> dict[str, Any]:
    """The epoch of the best weights. The later one wins a tie, so it is the last if there was no validation."""
    score = _score(history)
    return max(history[::-1], key=lambda row: -1 if row.get(score) is None else row[score], default={})


def _score(history: History) -> str:
    return "val_map" if any("val_map" in row for row in history) else "val_top1"


def _still_rising(history: History) -> bool:
    scores = [score for _, score in _points(history, _score(history))]
    return len(scores) > 1 and scores[-1] >= max(scores[: len(scores) * 3 // 4]) + _RISE


def _headline(history: History, evaluation: Evaluation | None, findings: Findings | None) -> Markup:
    best = _best_row(history)
    tiles = [accuracy_tile(evaluation, f"Validation {SCORE_NAMES[evaluation.score]}")] if evaluation else []
    tiles += estimate_tiles(findings) if findings else []
    if best.get("train_top1") is not None:
        tiles.append(tile("Training top-1", f"{best['train_top1']:.1%}", "on the samples that it learned from"))
    elif not tiles and best.get("train_loss") is not None:
        tiles.append(tile("Training loss", f"{best['train_loss']:.3f}"))
    tiles += other_tiles(evaluation) if evaluation else []
    if len(history) > 1:
        seconds = round(sum(value for _, value in _points(history, "seconds")))
        kept = f", best at epoch {best['epoch']}" if best.get(_score(history)) is not None else ""
        tiles.append(tile("Epochs", str(len(history)), f"in {timedelta(seconds=seconds)}{kept}"))
    return tag("div", *tiles, class_="tiles")


def curves(history: History) -> Markup | None:
    if len(history) < 2:
        return None
    from toolkit.report import plots  # Here, so that a broken matplotlib costs only the charts.

    charts = []
    for title, keys in _CHARTS.items():
        if series := {name: points for name, key in keys.items() if (points := _points(history, key))}:
            charts.append(plots.curve(title, series, percent=title not in ("Loss", "Learning rate")))
    speeds = [speed for _, speed in _points(history, "samples_per_second")]
    text = f"Training ran at {np.median(speeds):,.1f} samples a second. " if speeds else ""
    text += "The numbers are in metrics.jsonl."
    return section("Progress", text, tag("div", *charts, class_="curves")) if charts else None


def _points(history: History, key: str) -> list[tuple[int, float]]:
    return [(row["epoch"], row[key]) for row in history if row.get(key) is not None]


def examples_part(gallery: Gallery, seed: int, count: int = _EXAMPLES, title: str = "Some training samples") -> Markup:
    labels = np.asarray(gallery.dataset.labels)
    names = Target.of(gallery.dataset.class_names, len(class_counts(labels))).class_names
    order = np.random.default_rng(seed).permutation(gallery.dataset.samples.present())
    _, one_per_class = np.unique(strata(labels)[order], return_index=True)
    chosen = list(dict.fromkeys([*order[np.sort(one_per_class)], *order[:count]]))[:count]
    ids = {int(at): np.flatnonzero(labels[at]) if labels.ndim == 2 else [labels[at]] for at in chosen}
    captions = {at: tag("b", ", ".join(names[id] for id in own) or "no label") for at, own in ids.items()}
    strips = gallery.strips(captions, as_inputs=gallery.has_pixels)
    if not gallery.has_pixels:
        text = "These are the samples' own frames. The model is given numbers that are computed from each sample."
        return section(title, STICK_FIGURES if gallery.has_skeletons else text, strips)
    stage = "as the model is given them" if gallery.dataset.test_mode else "after augmentation, before any mixing"
    hint = _SHEETS if gallery.has_sheets else " You should still be able to tell each one's class."
    return section("What the model sees", f"Training samples {stage}.{hint}", strips)
