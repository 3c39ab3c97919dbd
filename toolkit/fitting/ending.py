"""What every fit does once it has its weights."""

import time
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from toolkit.inference.evaluate import Evaluation
from toolkit.loader.batch import Failure
from toolkit.loader.dataset import Dataset
from toolkit.loader.splits import count_samples
from toolkit.report.cautions import cautions
from toolkit.report.findings import Findings
from toolkit.report.of_run import write_training_report
from toolkit.runs.calibration import Calibration
from toolkit.runs.folder import RunFolder
from toolkit.runs.provenance import Provenance
from toolkit.runs.result import Result
from toolkit.solver.binary import binary_losses
from toolkit.solver.ridge import log_loss
from toolkit.training.calibrating import calibrate
from toolkit.training.event_tuning import OutOfFold, tune_out_of_fold
from toolkit.training.finishing import finish
from toolkit.training.noting import provenance_of
from toolkit.training.thresholds import set_thresholds


def training_row(logits: np.ndarray, labels: np.ndarray) -> dict[str, float]:
    if labels.ndim == 2:
        return {"train_loss": float(binary_losses(logits, labels).sum(axis=1).mean())}
    loss = log_loss(logits, labels[:, None] == np.arange(logits.shape[1])).mean()
    return {"train_loss": float(loss), "train_top1": float((logits.argmax(axis=1) == labels).mean())}


def end_fit(
    folder: RunFolder,
    splits: tuple[Dataset, Dataset | None],
    evaluation: Evaluation | None,
    row: dict[str, float],
    *,
    started: float,
    used: int,
    unreadable: Sequence[Failure],
    findings: Findings | None = None,
    scored: OutOfFold = (),
    provenance: Provenance | None = None,
    earlier: Calibration | None = None,
    **more: Any,
) -> Result:
    """Write metrics.jsonl, the report and summary.json. The model has learned from `used` of the training samples."""
    (train, valid), seconds = splits, time.monotonic() - started
    scores = evaluation.row() if evaluation else {}
    folder.log_epoch({"epoch": 1, "lr": 0.0, **row, "samples_per_second": used / seconds, "seconds": seconds, **scores})
    # Cross-validation has more samples, and leaves the validation set to show what the thresholds do on others.
    held_out = findings.left_out if findings and findings.judged else evaluation.predictions if evaluation else None
    chosen = set_thresholds(folder, held_out)
    evaluation = evaluation and evaluation.under(chosen.target)
    findings = findings and replace(findings, left_out=findings.left_out.under(chosen.target))
    tuned = tune_out_of_fold(folder.description.config, folder.description.target, train, scored)
    calibrate(folder, train, tuned.settings, valid, earlier)
    cfg = folder.description.config
    doubts = [*chosen.cautions, *tuned.cautions]
    write_training_report(
        cfg,
        train,
        evaluation,
        valid,
        unreadable=unreadable,
        findings=findings,
        events=tuned.figures,
        doubts=doubts,
        folder=folder.work,
    )
    judged = evaluation.predictions if evaluation else findings.left_out if findings else None
    result = folder.result(
        samples=count_samples(
            train, valid, unreadable=len(train) - used + len(evaluation.failures if evaluation else ())
        ),
        validation=evaluation and evaluation.summary(),
        estimate=findings and findings.estimate,
        cautions=[
            *(findings.caveats if findings else []),
            *(cautions(judged) if judged else []),
            *doubts,
        ],
        events=tuned.figures,
        thresholds=chosen.figures,
        example=next((split.path(at) for split in (valid, train) if split for at in split.samples.present()[:1]), ""),
        **more,
    )
    provenance = provenance or provenance_of(cfg, train.samples)
    if valid:
        provenance = provenance.model_copy(update={"held_out_earlier": len(valid) - len(valid.samples.present())})
    return finish(folder, result, provenance, valid, evaluation)
