"""Opens the data of a LINEAR_FIT, and hands it to the fit that suits the model. Paddle loads only after that."""

import logging
import math
from contextlib import closing
from functools import partial

from toolkit.config.node import Config, copied
from toolkit.config.training_keys import ParallelKeys
from toolkit.errors import ConfigError
from toolkit.fitting.crew import Crew
from toolkit.fitting.descriptors.base import build_descriptors
from toolkit.fitting.descriptors.of_poses import PoseDescriptor
from toolkit.fitting.skeleton_recipe import check_validation
from toolkit.fitting.survey import Survey, survey
from toolkit.loader.dataset import Dataset
from toolkit.loader.splits import open_split, read_target, stages_of
from toolkit.runs.description import Location
from toolkit.runs.result import Result
from toolkit.runtime import ranks, watchdog
from toolkit.runtime.device import choose_device
from toolkit.target import Target

log = logging.getLogger(__name__)


def start_fit(
    cfg: Config,
    weights: Location | None = None,
    validate: bool = True,
    budget: float | None = None,
    started: float = 0.0,
) -> Result:
    """`budget` is in seconds from the moment `started`. With one, RecognizerKernels chooses its own descriptors."""
    target, by_kernels = read_target(cfg), cfg.MODEL.framework == "RecognizerKernels"
    updates = by_kernels and cfg.LINEAR_FIT.get("updates")
    validate = "valid" in cfg.DATASET if updates else validate
    if updates or not by_kernels:
        require_one_rank()
    train, valid = training_set(cfg, target), open_split(cfg, "valid", target) if validate else None
    if stages_of(cfg, "train") not in (None, stages_of(cfg, "valid")):
        log.warning("LINEAR_FIT reads the training set through PIPELINE.valid, so no op of PIPELINE.train is used.")
    if weights:
        used = "are not used" if by_kernels else "give only the frozen networks"
        log.warning("LINEAR_FIT solves anew, so the weights of -w %s. To train them on, add -o LINEAR_FIT=null.", used)
    if updates:
        return _update(cfg, target, (train, valid), math.inf if budget is None else started + budget)
    data = survey(train, valid)
    log.info("Data: %s.", data.describe())
    if by_kernels and data.skeletons and valid:
        check_validation(cfg, valid)
    choose_device()
    if not by_kernels:
        from toolkit.fitting.linear_fit import fit_last_layer

        return fit_last_layer(
            cfg, target, train, valid, weights, deadline=math.inf if budget is None else started + budget
        )
    return _fit_descriptors(cfg, target, (train, valid), data, budget, started)


def require_one_rank() -> None:
    if ranks.world_size() > 1:
        raise ConfigError(
            "LINEAR_FIT solves for this model's last layer in one process, so --nproc and --nodes do not apply. Drop "
            "them, or train a config by gradient descent with -o LINEAR_FIT=null."
        )


def _fit_descriptors(
    cfg: Config,
    target: Target,
    splits: tuple[Dataset, Dataset | None],
    data: Survey,
    budget: float | None,
    started: float,
) -> Result:
    from toolkit.fitting.describer import Describer
    from toolkit.fitting.kernel_fit import fit_kernels, learn_clips, listed, takes_stills
    from toolkit.fitting.ladder import ladder_for, ladder_of_moments, ladder_of_skeletons
    from toolkit.fitting.moment_plan import MomentPlan, are_uncut, step_for
    from toolkit.fitting.pieces import MomentDescriber
    from toolkit.fitting.plan import Plan
    from toolkit.fitting.recording_fit import learn_recordings

    train, side, also = splits[0], min(data.size), listed(cfg, "also_try")
    timelines, plan, planner = train.samples.timelines() or [], None, None
    if budget is not None and not data.skeletons and are_uncut(*splits):
        plan = MomentPlan(ladder_of_moments(side, also), step_for(timelines, data.fps), budget, started)
    elif budget is not None:
        own, copies = build_descriptors(cfg.MODEL.backbone.descriptors, "MODEL.backbone"), cfg.LINEAR_FIT.get("copies")
        forms = [each for each in own if isinstance(each, PoseDescriptor)]
        ladder = (
            ladder_of_skeletons(forms, data.train, also, copies)
            if forms
            else ladder_for(side, data.still, also, copies)
        )
        planner = partial(Plan, ladder, validation=data.valid, budget=budget, started=started)
    describer: Describer
    if plan or train.pipeline.by_moment:
        describer = MomentDescriber(cfg)
        learn = partial(learn_recordings, cfg, target, splits, describer, plan)
    else:
        describer = Describer(cfg, takes_stills(train))
        learn = partial(learn_clips, cfg, target, splits, describer, planner)
    fit = partial(fit_kernels, cfg, target, train, describer, learn)
    if ranks.world_size() == 1:
        with closing(describer):
            return fit()
    ranks.join()
    keys, describer.crew = ParallelKeys(**cfg.get("PARALLEL", {})), Crew(describer, splits)
    with closing(describer), watchdog.watched(keys.step_timeout, keys.first_step_timeout):
        return describer.crew.run(fit)


def _update(cfg: Config, target: Target, new: tuple[Dataset, Dataset | None], deadline: float) -> Result:
    from toolkit.fitting.describer import Describer
    from toolkit.fitting.kernel_fit import fit_kernels, learn_clips, listed, takes_stills
    from toolkit.fitting.pieces import MomentDescriber
    from toolkit.fitting.recording_fit import learn_recordings
    from toolkit.fitting.update import Update

    update, train = Update(cfg, target, new), new[0]
    choose_device()
    own = build_descriptors(cfg.MODEL.backbone.descriptors, "MODEL.backbone.descriptors")
    describer = MomentDescriber(cfg) if train.pipeline.by_moment else Describer(cfg, takes_stills(train))
    with closing(describer):
        update.merge(describer, own + listed(cfg, "also_try"), deadline)
        learn = partial(learn_clips, update.cfg, target, update.splits, describer)
        if isinstance(describer, MomentDescriber):
            learn = partial(learn_recordings, update.cfg, target, update.splits, describer, deadline=deadline)
        return fit_kernels(update.cfg, target, update.splits[0], describer, learn, update)


def training_set(cfg: Config, target: Target, mirrored: bool = False) -> Dataset:
    """The training samples as evaluation would show them, since those are the features that the fit must suit."""
    shown = copied(cfg)
    if "train" in shown.DATASET and (stages := stages_of(shown, "valid")):
        shown.DATASET.train.test_mode = True
        flip = [Config(RandomFlip={"p": 1})] if mirrored else []
        shown.PIPELINE.train = Config(stages, transform=flip + stages.get("transform", []))
    return open_split(shown, "train", target)
