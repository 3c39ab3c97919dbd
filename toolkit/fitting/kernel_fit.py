"""LINEAR_FIT for RecognizerKernels: describe, weigh, solve, estimate."""

import logging
import shlex
import time
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass

import numpy as np
import paddle

from toolkit.config.node import Config, copied
from toolkit.errors import ConfigError
from toolkit.fitting import estimate
from toolkit.fitting.comparison import Comparison, Sources, sources_of
from toolkit.fitting.describer import Describer
from toolkit.fitting.descriptors.base import Descriptor, NetworkDescriptor, build_descriptors
from toolkit.fitting.ending import end_fit, training_row
from toolkit.fitting.folds import learnable
from toolkit.fitting.gathering import Gathering, Trim
from toolkit.fitting.kernels import Kernel, Rows, kernels_of
from toolkit.fitting.plan import Plan
from toolkit.fitting.recognizer import RecognizerKernels
from toolkit.fitting.solving import solve
from toolkit.fitting.validation import validate
from toolkit.loader.dataset import Dataset
from toolkit.metrics.predictions import Predictions
from toolkit.modeling.build import build_model
from toolkit.modeling.weights.state import state_arrays
from toolkit.report.findings import Findings
from toolkit.runs.description import Description
from toolkit.runs.folder import RunFolder
from toolkit.runs.result import Result
from toolkit.runtime.log import printable
from toolkit.solver.ridge import UNCALIBRATED, logit_scale
from toolkit.target import Target

log = logging.getLogger(__name__)

_MOST_CALIBRATED = 2000
_SHARE_HELD_OUT = 4  # Without a validation set, the interval is for one sample to every four.


@dataclass(frozen=True)
class _Solution:
    """Row i of each array is the training sample `used[i]`. `weights` and `left_out` give calibrated logits."""

    used: np.ndarray
    labels: np.ndarray
    likeness: np.ndarray
    sources: Sources
    weights: np.ndarray
    left_out: np.ndarray


def fit_kernels(
    cfg: Config,
    target: Target,
    train: Dataset,
    valid: Dataset | None,
    planner: Callable[[Gathering], Plan] | None = None,
) -> Result:
    """A `planner` chooses the descriptors. Without one they are the config's."""
    started, still = time.monotonic(), _takes_stills(train)
    with RunFolder(Description.of_run(cfg, target)) as folder, closing(Describer(cfg, still)) as describer:
        gathering = Gathering(cfg, train, describer)
        if plan := planner and planner(gathering):
            plan.gather()
        else:
            gathering.add(_candidates(cfg))
        # In one order however they were found, so that config.yaml repeats the fit to the last digit.
        kernels = list(kernels_of({each: gathering.rows[each] for each in sorted(gathering.rows, key=str)}))
        comparison = Comparison(kernels, train.take(gathering.landmarks))
        mix = [
            (kernel, float(share)) for kernel, share in zip(kernels, comparison.weighing.shares, strict=True) if share
        ]
        solution = _solve(gathering, mix, target, comparison.pattern, plan.in_time() if plan else None)
        findings = _findings(solution, comparison, target, len(valid or ()) or len(train) // _SHARE_HELD_OUT + 1)
        _explain(findings, solution, gathering)
        del comparison

        folder.describe(Description.of_run(cfg, target, _sections(cfg, gathering, mix, still)))
        model = _model(folder.description.config, mix, solution.weights, describer)
        folder.checkpoints.save_best(state_arrays(model), epoch=1)
        evaluation = validate(cfg, model, _used(mix), target, valid, describer) if valid else None
        if plan:
            plan.remember()
        row = training_row((solution.likeness + 1) @ solution.weights, solution.labels)
        return end_fit(
            folder,
            (train, valid),
            evaluation,
            row,
            started=started,
            used=len(solution.used),
            unreadable=gathering.failures,
            findings=findings,
            recipe=_recipe(findings),
        )


def _takes_stills(train: Dataset) -> bool:
    if train.pipeline.inputs is train.pipeline.layout:
        raise ConfigError("RecognizerKernels takes descriptors, so PIPELINE.valid must be the op Describe.")
    return train.pipeline.frames == 1


def _candidates(cfg: Config) -> list[Descriptor]:
    used = build_descriptors(cfg.MODEL.backbone.get("descriptors") or [], "MODEL.backbone.descriptors")
    return list(dict.fromkeys(used + also_tried(cfg)))


def also_tried(cfg: Config) -> list[Descriptor]:
    return build_descriptors(cfg.LINEAR_FIT.get("also_try") or [], "LINEAR_FIT.also_try")


def _solve(
    gathering: Gathering, mix: list[tuple[Kernel, float]], target: Target, pattern: str | None, trim: Trim | None
) -> _Solution:
    def likeness_of(rows: Rows) -> np.ndarray:
        return np.asarray(sum(np.float32(share) * kernel.likeness(rows) for kernel, share in mix))

    parts = [
        (gathering.landmarks, np.asarray(sum(np.float32(share) * kernel.among(slice(None)) for kernel, share in mix)))
    ]
    parts += [(chunk.indices, likeness_of(chunk.rows)) for chunk in gathering.describe_others(_used(mix), trim)]
    used, likeness = map(np.concatenate, zip(*parts, strict=True))
    samples = gathering.train.take(used)
    labels, sources = samples.labels, sources_of(samples, likeness, pattern)
    weights, left_out = solve(likeness, labels, len(target.class_names), sources.folds)
    judged = np.flatnonzero(learnable(labels, sources.folds))[:_MOST_CALIBRATED]
    scale = logit_scale(left_out[judged], labels[judged]) if len(judged) else UNCALIBRATED
    return _Solution(used, labels, likeness, sources, (scale * weights).astype(np.float32), scale * left_out)


def _findings(solution: _Solution, comparison: Comparison, target: Target, fresh: int) -> Findings:
    sources = solution.sources
    judged = learnable(solution.labels, sources.folds)
    samples, labels, chances = (
        solution.used[judged],
        solution.labels[judged],
        target.probabilities(solution.left_out[judged]),
    )
    left_out = Predictions(target.class_names, labels, target.decide(chances), chances.max(axis=1))
    expected, curve = None, []
    if len(right := left_out.predicted == labels):
        expected = estimate.estimate(right, sources.groups[judged], comparison.weighing.optimism(), fresh)
        expected["grouped"] = sources.given
        curve = estimate.learning_curve(solution.likeness, solution.labels, sources.folds, judged, float(right.mean()))
    doubts = estimate.suspects(chances, labels, samples)
    return Findings(expected, comparison.ingredients(), samples.tolist(), left_out, doubts, curve, comparison.pattern)


def _explain(findings: Findings, solution: _Solution, gathering: Gathering) -> None:
    sources, train = solution.sources, gathering.train
    log.info("The model weighs %s.", _recipe(findings))
    if len(gathering.order) < len(train):
        log.warning(
            "The fit uses only %d of the %d training samples, for lack of time.", len(solution.used), len(train)
        )
    if findings.suggested_group:
        hint = printable(shlex.quote(findings.suggested_group))
        log.warning("The names suggest that samples share a person or source. If they do, add: --group %s", hint)
    if train.samples.groups is not None and not sources.given:
        log.warning("Most classes have samples from only one group, so the estimate cannot keep groups apart.")
    if (
        not sources.given
        and not sources.pattern
        and (copies := (np.unique(sources.groups, return_counts=True)[1] - 1).sum())
    ):
        log.warning("%d training samples are nearly the same as another. If they share a source, use --group.", copies)
    if not findings.estimate:
        log.warning("No class has two training samples, so there is no estimate, and the scores are not calibrated.")
    elif unjudged := len(solution.used) - len(findings.judged):
        log.warning("The estimate leaves out %d samples, whose class has only one sample or one group.", unjudged)


def _recipe(findings: Findings) -> str:
    ranked = sorted(findings.ingredients, key=lambda each: -each.share)
    return ", ".join(f"{each.share:.0%} {each.name}" for each in ranked if each.share)


def _used(mix: list[tuple[Kernel, float]]) -> list[Descriptor]:
    return list(dict.fromkeys(kernel.descriptor for kernel, _ in mix))


def _sections(cfg: Config, gathering: Gathering, mix: list[tuple[Kernel, float]], still: bool) -> Config:
    """The sections that describe the fitted model, and repeat its fit."""
    found, used = Config({key: copied(cfg[key]) for key in ("MODEL", "LINEAR_FIT")}), _used(mix)
    sections = [each.section() for each in used]
    found.MODEL.backbone.update(descriptors=sections, landmarks=len(gathering.landmarks))
    found.MODEL.head.in_channels = len(gathering.landmarks)
    found.PIPELINE = {
        split: {"transform": [{"Describe": {"descriptors": copied(sections), "still": still}}]}
        for split in ("train", "valid", "test")
    }
    found.LINEAR_FIT.also_try = [each.section() for each in gathering.rows if each not in used]
    if len(gathering.order) < len(gathering.train):
        found.LINEAR_FIT.samples = len(gathering.order)
    return found


def _model(
    cfg: Config, mix: list[tuple[Kernel, float]], weights: np.ndarray, describer: Describer
) -> RecognizerKernels:
    with paddle.LazyGuard():  # The networks are large, and the describer may have them already.
        model: RecognizerKernels = build_model(cfg.MODEL, pretrained=False)
    for place, descriptor in enumerate(_used(mix)):
        if isinstance(descriptor, NetworkDescriptor):
            model.backbone.networks[place] = describer.network(descriptor)
    for parameter in model.head.parameters():
        parameter.initialize()
    for layer, (kernel, share) in zip(model.backbone.kernels, mix, strict=True):
        layer.adopt(kernel, share)
    state = model.state_dict()
    for name, value in zip(model.classifier_names(), (weights, weights.sum(axis=0)), strict=True):
        state[name].set_value(value)
    model.eval()
    return model
