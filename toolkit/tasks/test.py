"""--test: score weights or an export on the test split."""

import logging
from pathlib import Path
from typing import Any

from toolkit.config.alarm_keys import alarm_keys
from toolkit.config.node import Config
from toolkit.config.private import names_no_samples
from toolkit.config.resolve import checked
from toolkit.config.training_keys import ParallelKeys
from toolkit.errors import ConfigError, JobError
from toolkit.exporting.compiled import fastest_engine
from toolkit.inference.engine import Engine, open_engine
from toolkit.inference.evaluate import Evaluation, evaluate
from toolkit.inference.preprocessing import Preprocessing
from toolkit.inference.recordings import EventEvaluation, evaluate_events, evaluate_ranges, watch_recordings
from toolkit.inference.sampled_signatures import unfamiliar_cautions
from toolkit.inference.submission import write_submission
from toolkit.inference.watcher import Watcher
from toolkit.loader.dataset import Dataset
from toolkit.loader.sources.fingerprints import fingerprints
from toolkit.loader.splits import open_split
from toolkit.registry import TASKS
from toolkit.report.of_test import cautions_of_test, cautions_of_update, write_test_report
from toolkit.report.results import write_results
from toolkit.runs.as_trained import as_trained
from toolkit.runs.description import Description, Location
from toolkit.runs.exports import describe, is_export
from toolkit.runs.tested import TEST_RESULTS, earlier_runs, keep_with_their_run
from toolkit.runtime import ranks, watchdog
from toolkit.runtime.log import printable, start_logging

log = logging.getLogger(__name__)


@TASKS.register()
@TASKS.register(name="test")
def test_model(cfg: Config, weights: Location) -> dict[str, Any]:
    """Score the test split, write `<output_dir>/test/`, and return the content of its metrics.json.

    Args:
        cfg: What `get_config` returned. It is not changed.
        weights: A .pdparams file, a run's folder or an export.

    Example:
        >>> test_model(get_config("quickstart"), "output/quickstart/quickstart_best.pdparams")["top1"]
    """
    if not weights:
        raise ConfigError("Testing needs trained weights. Give them with -w FILE.")
    cfg = as_trained(checked(cfg), weights)
    start_logging(cfg.log_level)
    set_aside = earlier_runs(run := Path(cfg.output_dir))
    description = describe(weights)
    target = description.target_under(cfg, weights, from_data=True)
    if is_export(weights) and not (description.provenance or (description.trained_on or {}).get("train")):
        _mind_unknown_training_data(cfg, printable(weights))
    if description.provenance and description.provenance.held_out_earlier and _has_only_training_files(cfg):
        raise ConfigError(
            f"{printable(weights)} is an update that held out no new file, and has only descriptors of the earlier "
            "ones. Give test samples with --data, or read its validation score with --dry_run."
        )
    dataset = open_split(cfg, "test", target, description.held_out_under(cfg))
    engine = open_engine(weights, cfg, target)
    ranks.join()
    if not dataset.labelled:
        return write_submission(fastest_engine(engine, cfg.compile_test, len(dataset)), cfg, dataset)
    keys = ParallelKeys(**cfg.get("PARALLEL", {}))
    with watchdog.watched(keys.step_timeout, keys.first_step_timeout):
        evaluation, events = _evaluate(cfg, engine, dataset)
        known, samples = description.provenance, dataset.samples
        seen = int(known.has_seen(fingerprints(samples.reader, samples.rows)).sum()) if known else 0
        evaluation.metrics["cautions"] = cautions_of_test(cfg, evaluation.predictions, description.trained_on, seen)
        evaluation.metrics["cautions"] += cautions_of_update(cfg, description)
        evaluation.metrics["cautions"] += unfamiliar_cautions(engine.calibration.familiarity, dataset)
        if ranks.rank() == 0:
            _publish(cfg, dataset, evaluation, events, str(weights), description)
            log.info("The metrics, predictions and report are in %s.", keep_with_their_run(run, set_aside))
    return evaluation.metrics


# Its name would make pytest collect it from any test module that imports it.
test_model.__test__ = False  # type: ignore[attr-defined]


def _evaluate(cfg: Config, engine: Engine, dataset: Dataset) -> tuple[Evaluation, EventEvaluation | None]:
    for_clips = fastest_engine(engine, cfg.compile_test, len(dataset))
    if not dataset.samples.timelines():
        return evaluate(for_clips, cfg, dataset, split="test"), None
    watcher = Watcher(Preprocessing(cfg), engine, threshold=alarm_keys(cfg).threshold)
    rule = watcher.rule(watcher.settings())
    watched = watch_recordings(watcher, dataset.samples, rule.settings)
    if watcher.moments:
        evaluation = evaluate_ranges(cfg, engine.target, dataset, watched)
    else:
        evaluation = evaluate(for_clips, cfg, dataset, split="test")
    events = evaluate_events(watched, rule)
    evaluation.metrics.update(events.figures)
    return evaluation, events


def _has_only_training_files(cfg: Config) -> bool:
    return bool(cfg.DATASET.get("train") and not cfg.DATASET.get("test"))


def _mind_unknown_training_data(cfg: Config, export: str) -> None:
    fact = f"{export} does not record its training data"
    if names_no_samples(cfg.DATASET.get("test")):
        raise ConfigError(f"{fact}, nor its test data. Give the samples with --data.")
    if not cfg.DATASET.get("held_out"):
        log.warning(
            "%s, so all of the test data is scored. If the model was trained on any of it, the score is too good. "
            "To test only the held-out samples, export its weights again.",
            fact,
        )


def _publish(
    cfg: Config,
    dataset: Dataset,
    evaluation: Evaluation,
    events: EventEvaluation | None,
    weights: str,
    description: Description,
) -> None:
    try:
        for name in TEST_RESULTS:  # However this ends, nothing of an earlier model stays beside the new results.
            Path(cfg.output_dir, name).unlink(missing_ok=True)
        write_results(Path(cfg.output_dir, "test"), dataset, evaluation)
        write_test_report(cfg, dataset, evaluation, weights, description.trained_on, events)
    except OSError as error:
        raise JobError(
            f"Could not write {error.filename}: {error.strerror}. Choose another folder: -o output_dir=DIR."
        ) from error
