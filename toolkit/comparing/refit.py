"""Compares a finished run with the one that it has displaced, on its validation samples.

Each run keeps its answers to those, so the earlier model is loaded only for samples that are new to it.
"""

import json
import logging
import time
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np

from toolkit.comparing.page import write_comparison
from toolkit.comparing.scoring import Contender
from toolkit.comparing.selection import Selection, select, shared_classes
from toolkit.comparing.verdict import Answers, Comparison
from toolkit.config.node import Config
from toolkit.errors import WeightsError
from toolkit.inference.stored_config import model_config
from toolkit.loader.dataset import Dataset
from toolkit.loader.sources.fingerprints import fingerprints
from toolkit.loader.sources.samples import Samples
from toolkit.metrics.detections import Detections
from toolkit.modeling.weights.locate import locate
from toolkit.report.private import gallery_of
from toolkit.runs.description import Description
from toolkit.runs.folder import ANSWERS, RunFolder
from toolkit.runtime import ranks
from toolkit.runtime.files import atomic_write

log = logging.getLogger(__name__)

_VERSION = 1
_MOST_SAMPLES = 20_000
_SECONDS_TO_SCORE, _SECONDS_TO_DRAW = 5.0, 0.3
_SAMPLES_AT_ONCE = 4


def compare_with_displaced(folder: RunFolder, valid: Dataset, found: Detections) -> dict[str, Any] | None:
    """Keeps this run's answers, and returns the figures. It raises nothing, since the run has succeeded."""
    try:
        samples = valid.samples.take(np.arange(min(len(found), _MOST_SAMPLES)))
        answers = {
            key: row for key, row, read in zip(_keys(samples), found.probabilities, found.read, strict=False) if read
        }
        answers.pop("", None)
        with atomic_write(folder.path / ANSWERS, durable=False) as file:
            np.savez(file, version=_VERSION, keys=list(answers), probabilities=list(answers.values()))
        if earlier := _displaced_weights(folder):
            return _compare(folder, earlier, replace(valid, samples=samples), answers)
    except Exception as error:
        log.warning(
            "The model was not compared with an earlier one. %s", error, exc_info=log.isEnabledFor(logging.DEBUG)
        )
    return None


def _displaced_weights(folder: RunFolder) -> Path | None:
    with suppress(WeightsError):  # That run ended before it had any.
        return folder.displaced and locate(folder.displaced)
    return None


def _compare(folder: RunFolder, weights: Path, valid: Dataset, answers: dict[str, np.ndarray]) -> dict[str, Any]:
    old, new = Description.of_weights(weights), folder.description
    classes = shared_classes([old.target, new.target])
    selection = select(valid.samples, new.target.class_names, classes, [old, new])
    selection.drop(~np.isin(_keys(selection.samples), list(answers)), "that cannot be read")
    earlier = _kept_answers(weights.parent)
    earlier |= _new_answers(weights, new.config, selection, ~np.isin(_keys(selection.samples), list(earlier)))
    unscored = ~np.isin(_keys(selection.samples), list(earlier))
    selection.drop(unscored, "that A was not run on, to save time (--test -w A -w B scores them)")
    selection.require_samples()
    keys, sides = _keys(selection.samples), ((weights.parent, old, earlier), (folder.path, new, answers))
    both = [Answers(str(run), model.target, np.array([own[key] for key in keys])) for run, model, own in sides]
    private = bool(old.config.get("private") or new.config.get("private"))
    gallery = gallery_of(replace(valid, samples=selection.samples), private, _SECONDS_TO_DRAW)
    return write_comparison(folder.path, Comparison(selection, both), gallery, private)


def _keys(samples: Samples) -> list[str]:
    found = enumerate(fingerprints(samples.reader, samples.rows))
    return [own and f"{own} {samples.time_range(index) or ''}" for index, own in found]


def _kept_answers(run: Path) -> dict[str, np.ndarray]:
    with suppress(OSError, ValueError, KeyError, EOFError, BadZipFile), np.load(run / ANSWERS) as kept:
        if kept["version"] == _VERSION:
            return dict(zip(kept["keys"].tolist(), kept["probabilities"], strict=True))
    return {}


def _new_answers(weights: Path, cfg: Config, selection: Selection, wanted: np.ndarray) -> dict[str, np.ndarray]:
    """As many as there is time for. Whole recordings take too long, and the other ranks have finished."""
    if not wanted.any() or selection.samples.timelines() or ranks.in_group():
        return {}
    deadline, answers = time.monotonic() + _SECONDS_TO_SCORE, dict[str, np.ndarray]()
    # Only the code that this run has imported is trusted.
    overrides = [f"imports={json.dumps(cfg.imports)}", "DATASET.max_unreadable=0"]
    model = Contender(weights, model_config(weights, overrides=overrides))
    order = np.random.default_rng(0).permutation(np.flatnonzero(wanted))
    for start in range(0, len(order), _SAMPLES_AT_ONCE):
        samples = selection.samples.take(order[start : start + _SAMPLES_AT_ONCE])
        answers.update(zip(_keys(samples), model.score(samples, selection).probabilities, strict=True))
        if time.monotonic() > deadline:
            break
    return answers
