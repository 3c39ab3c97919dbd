"""Assembles a run's parts in the order that finds mistakes soonest: config, weights, data, and only then the folder."""

import logging
from contextlib import closing
from dataclasses import replace
from functools import partial

from toolkit.config.node import Config
from toolkit.config.training_keys import DebugKeys
from toolkit.loader.sources.samples import Samples
from toolkit.loader.splits import count_samples, open_split, read_target
from toolkit.report.cautions import cautions
from toolkit.runs.description import Description
from toolkit.runs.result import Result
from toolkit.runtime import ranks
from toolkit.training.calibrating import calibrate
from toolkit.training.debug import Inspector
from toolkit.training.epochs import Epochs, open_loader, open_training_set
from toolkit.training.event_tuning import Tuned, spare_recordings, tune, tune_on_spared
from toolkit.training.finishing import finish
from toolkit.training.learner import Learner, starting_model
from toolkit.training.loop import Loop
from toolkit.training.monitor import Monitor
from toolkit.training.noting import provenance_of
from toolkit.training.options import Options
from toolkit.training.parallel import choose_strategy
from toolkit.training.planning import Plans
from toolkit.training.precision import choose_precision
from toolkit.training.profiler import StepProfiler, parse_options
from toolkit.training.records import Records, has_checkpoint
from toolkit.training.thresholds import check_alarms, set_thresholds
from toolkit.training.validation import Validator

log = logging.getLogger(__name__)


def run_training(cfg: Config, options: Options, plans: Plans, group: int, device: str) -> Result:
    profiling = None if options.profiler is None else parse_options(options.profiler)
    precision = choose_precision(options.amp, device)
    strategy = choose_strategy(options.parallel, device, cfg.to_static)
    resuming = options.resume and has_checkpoint(cfg)
    frames = plans.plain.phases[-1].frames
    learner = Learner(cfg, starting_model(cfg, options, frames, resuming), precision, strategy)
    inspector = _inspector(cfg, learner)

    target = read_target(cfg)
    valid = open_split(cfg, "valid", target) if options.validate else None
    train, spared = spare_recordings(cfg, open_training_set(cfg, target, options.train_dali), valid)
    check_alarms(cfg, target, train, holds_out=valid is not None or spared is not None)
    provenance = provenance_of(cfg, train.samples, None if resuming else options.weights)
    records = Records(replace(Description.of_run(cfg, target), provenance=provenance), options.resume)
    with closing(open_loader(cfg, train, options.train_dali)) as loader, records:
        state = records.open()
        if resuming and state is None:  # Every checkpoint was damaged.
            model = starting_model(records.folder.description.config, options, frames, resuming=False)
            learner = Learner(cfg, model, precision, strategy)
            inspector = _inspector(cfg, learner)
        loop = Loop(
            cfg=cfg,
            epochs=Epochs(cfg, plans, loader, group=group, limit=options.max_iters, resumed=state),
            learner=learner,
            validator=Validator(cfg, target, valid, options.max_iters),
            monitor=Monitor(cfg, len(loader.dataset), device),
            records=records,
            profiler=StepProfiler(profiling, cfg.output_dir, device),
            inspector=inspector,
        )
        _announce(loop, device)
        if state:
            loop.restore(state)
            del state
        return _conclude(loop, spared) if loop.run() else records.folder.result(samples={})


def _inspector(cfg: Config, learner: Learner) -> Inspector | None:
    if "DEBUG" not in cfg:
        return None
    # Under loss scaling, gradients are meant to overflow now and then.
    return Inspector(DebugKeys(**cfg.DEBUG), learner.model, cfg.output_dir, not learner.precision.scales_loss)


def _announce(loop: Loop, device: str) -> None:
    epochs = loop.epochs
    log.info(
        "Training %s on %d samples for %d epoch(s), in %s on %d %s rank(s).",
        *(loop.cfg.model_name, len(epochs.loader.dataset), len(epochs)),
        *(loop.learner.precision.name, ranks.world_size(), device.upper()),
    )
    for line in epochs.plan.describe() if epochs.varies else ():
        log.info(line)


def _tune_events(loop: Loop, spared: Samples | None) -> Tuned:
    train = loop.epochs.loader.dataset
    if spared and (weights := loop.records.best_weights()):
        return tune_on_spared(loop.cfg, train, spared, partial(loop.validator.engine, weights))
    return tune(loop.cfg, loop.records.folder.description.target, train, [])


def _conclude(loop: Loop, spared: Samples | None) -> Result:
    validator, records = loop.validator, loop.records
    evaluation = validator.best_evaluation
    # A resumed run may have had its best epoch before it was interrupted.
    if evaluation is None and validator.dataset is not None and (weights := records.best_weights()):
        evaluation = validator.evaluate(weights)
    train, valid = loop.epochs.loader.dataset, validator.dataset
    skipped = list(loop.monitor.unreadable.values())
    tuned = _tune_events(loop, spared)
    chosen = set_thresholds(records.folder, evaluation.predictions if evaluation else None)
    evaluation = evaluation and evaluation.under(chosen.target)
    if records.writes:
        calibrate(records.folder, train, tuned.settings, valid)
    doubts = [*chosen.cautions, *tuned.cautions]
    records.write_report(train, evaluation, valid, skipped, tuned.figures, doubts)
    result = records.folder.result(
        samples=count_samples(train, valid, unreadable=len(skipped) + len(evaluation.failures if evaluation else ())),
        validation=evaluation.summary() if evaluation else None,
        example=(valid or train).path(0),
        cautions=[*(cautions(evaluation.predictions) if evaluation else []), *doubts],
        events=tuned.figures,
        thresholds=chosen.figures,
    )
    provenance = records.folder.description.provenance
    return finish(records.folder, result, provenance, valid, evaluation) if records.writes and provenance else result
