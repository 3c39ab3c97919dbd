"""test/report.html."""

import os
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

from toolkit.config.data_keys import COPIED_TO_SPLITS, VIEW_KEYS
from toolkit.config.node import Config
from toolkit.inference.evaluate import Evaluation
from toolkit.inference.recordings import EventEvaluation
from toolkit.loader.dataset import Dataset
from toolkit.metrics.predictions import Outcomes
from toolkit.report.advice import Standing, advice_part
from toolkit.report.cautions import cautions
from toolkit.report.groups import group_scores, groups_part
from toolkit.report.of_run import curves
from toolkit.report.page import Markup, Part, tag, tile, write_page
from toolkit.report.private import gallery_of, numbered_failures, numbered_groups, numbered_recordings
from toolkit.report.sections import (
    accuracy_tile,
    cautions_part,
    class_parts,
    mistakes_part,
    other_tiles,
    unreadable_part,
)
from toolkit.report.timelines import event_parts
from toolkit.runs.description import Description
from toolkit.runs.folder import read_history

# The keys of a split that say how its samples are read or generated, and not which ones they are.
_INCIDENTAL = {*COPIED_TO_SPLITS, *VIEW_KEYS, "test_mode", "images", "skeletons"}
_INCIDENTAL_TO_A_PLACE = {"format", "root", "file_path", "subset", "samples", "size", "frames", "decoy"}


def write_test_report(
    cfg: Config,
    dataset: Dataset,
    evaluation: Evaluation,
    weights: str = "",
    trained_on: Mapping[str, Any] | None = None,
    events: EventEvaluation | None = None,
) -> None:
    """`trained_on` is the DATASET section of the weights' own run. Raises OSError if the page cannot be written."""

    def headline() -> Markup:
        loss = tile("Loss", f"{evaluation.loss:.3f}", "mean cross-entropy")
        title = "Top-1 accuracy" if evaluation.score == "top1" else "Mean average precision"
        return tag("div", accuracy_tile(evaluation, title), *other_tiles(evaluation), loss, class_="tiles")

    private, failures = bool(cfg.get("private")), evaluation.failures
    run, gallery, predictions = Path(cfg.output_dir), gallery_of(dataset, private), evaluation.predictions
    source = cfg.DATASET.get("test") or {}
    reused = _reused_split(source, trained_on or {})
    groups = group_scores(dataset.samples.groups, predictions, "test")
    if private:
        failures, groups = numbered_failures(failures), numbered_groups(groups)
        events = events and numbered_recordings(events)
    standing = Standing(
        predictions, "this test", groups, len(evaluation.failures), reused=reused, pictures=not dataset.pipeline.reads
    )
    parts: list[Part] = [
        partial(cautions_part, evaluation.metrics.get("cautions") or cautions_of_test(cfg, predictions, trained_on)),
        *event_parts(events),
        headline,
        partial(advice_part, standing),
        partial(unreadable_part, failures, "test"),
        *class_parts(predictions, "In this test"),
        partial(groups_part, groups, evaluation.score == "map"),
        partial(mistakes_part, gallery, predictions),
    ]
    if weights and run.resolve() in (Path(weights).resolve(), Path(weights).resolve().parent):  # It is its own history.
        parts.append(partial(curves, read_history(run)))
    data = source.get("file_path") or gallery.folder or source.get("root") or source.get("format") or "its data"
    role = f", which is the model's {reused} set" if reused else ""
    title, subtitle = f"{cfg.model_name}: test report", f"{weights or 'The model'} was tested on {data}{role}."
    if private:
        title, subtitle = "Test report", f"The model was tested on private data{role}."
    write_page(run / "test" / "report.html", title, subtitle, parts)


def cautions_of_test(
    cfg: Config, predictions: Outcomes, trained_on: Mapping[str, Any] | None, seen: int = 0
) -> list[str]:
    """`seen` counts the samples whose files the model knows from its training."""
    if _reused_split(cfg.DATASET.get("test") or {}, trained_on or {}) != "training":
        fact = f"The model was trained on {seen:,} of these {len(predictions):,} samples, so the figures are too good."
        return [fact] * bool(seen) + cautions(predictions)
    return ["These are the samples that the model was trained on, so the figures are too good.", *cautions(predictions)]


def cautions_of_update(cfg: Config, model: Description) -> list[str]:
    """A sentence for a test on an updated model's own validation files, which lack the samples that it kept."""
    gone = model.provenance.held_out_earlier if model.provenance else 0
    if not gone or _reused_split(cfg.DATASET.get("test") or {}, model.trained_on or {}) != "validation":
        return []
    return [
        f"These are only the held-out files of the update. The {gone:,} earlier held-out sample(s) were kept as "
        "descriptors, and count only in the validation score of its summary.json."
    ]


def _reused_split(source: Mapping[str, Any], trained_on: Mapping[str, Any]) -> str | None:
    for key, name in (("train", "training"), ("valid", "validation")):
        if trained_on.get(key) and _selection(trained_on[key]) == _selection(source):
            return name
    return None


def _selection(source: Mapping[str, Any]) -> dict[str, Any]:
    """Equal for two sections that name the same samples, however they spell the path."""
    keys = {key: value for key, value in source.items() if key not in _INCIDENTAL}
    if not (place := keys.get("file_path") or keys.get("root")):
        return keys
    place = os.path.abspath(os.path.expanduser(os.path.join(str(place), str(keys.get("subset") or ""))))
    return {key: value for key, value in keys.items() if key not in _INCIDENTAL_TO_A_PLACE} | {"root": place}
