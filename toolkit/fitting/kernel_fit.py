"""LINEAR_FIT for RecognizerKernels: describe, weigh, solve, estimate."""

import time
from collections.abc import Callable
from contextlib import closing

import paddle

from toolkit.config.data_keys import SPLITS
from toolkit.config.node import Config, copied
from toolkit.errors import ConfigError
from toolkit.fitting.comparison import Comparison
from toolkit.fitting.describer import Describer
from toolkit.fitting.descriptors.base import Descriptor, NetworkDescriptor, build_descriptors
from toolkit.fitting.ending import end_fit, training_row
from toolkit.fitting.findings import findings_of, in_words, log_findings
from toolkit.fitting.gathering import Gathering
from toolkit.fitting.plan import Plan
from toolkit.fitting.recognizer import RecognizerKernels
from toolkit.fitting.solution import Mix, Solution, solution_of
from toolkit.fitting.validation import validate
from toolkit.loader.dataset import Dataset
from toolkit.modeling.build import build_model
from toolkit.modeling.weights.state import state_arrays
from toolkit.runs.description import Description
from toolkit.runs.folder import RunFolder
from toolkit.runs.result import Result
from toolkit.target import Target
from toolkit.training.thresholds import check_alarms

_SHARE_HELD_OUT = 4  # Without a validation set, the interval is for one sample to every four.


def fit_kernels(
    cfg: Config,
    target: Target,
    train: Dataset,
    valid: Dataset | None,
    planner: Callable[[Gathering], Plan] | None = None,
) -> Result:
    """A `planner` chooses the descriptors. Without one they are the config's."""
    check_alarms(cfg, target, train, holds_out=True)
    started, still = time.monotonic(), _takes_stills(train)
    with RunFolder(Description.of_run(cfg, target)) as folder, closing(Describer(cfg, still)) as describer:
        gathering = Gathering(cfg, train, describer)
        plan = planner(gathering) if planner else None
        comparison = plan.gather() if plan else _gather_as_listed(cfg, gathering)
        shares = comparison.weighing.shares
        mix = Mix(
            [kernel for kernel, share in zip(comparison.kernels, shares, strict=True) if share],
            shares[shares > 0].tolist(),
        )
        solution = solution_of(gathering, mix, len(target.class_names), comparison, plan.in_time if plan else None)
        findings = findings_of(
            solution, comparison, train, target, len(valid or ()) or len(train) // _SHARE_HELD_OUT + 1
        )
        log_findings(findings, solution, gathering)
        if plan:
            plan.remember()
        folder.describe(Description.of_run(cfg, target, _sections(cfg, gathering, solution.mix, still)))
        del comparison  # These make room for the model.
        gathering.rows, gathering.copies = {}, []
        model = _model(folder.description.config, solution, describer)
        folder.checkpoints.save_best(state_arrays(model), epoch=1)
        evaluation = validate(cfg, model, mix.descriptors, target, valid, describer) if valid else None
        row = training_row(solution.fitted, solution.labels)
        return end_fit(
            folder,
            (train, valid),
            evaluation,
            row,
            started=started,
            used=len(solution.used),
            unreadable=gathering.failures,
            findings=findings,
            recipe=in_words(findings),
        )


def _takes_stills(train: Dataset) -> bool:
    if train.pipeline.inputs is train.pipeline.layout:
        raise ConfigError("RecognizerKernels takes descriptors, so PIPELINE.valid must be the op Describe.")
    return train.pipeline.frames == 1


def _gather_as_listed(cfg: Config, gathering: Gathering) -> Comparison:
    used = build_descriptors(cfg.MODEL.backbone.get("descriptors") or [], "MODEL.backbone.descriptors")
    gathering.add(list(dict.fromkeys(used + listed(cfg, "also_try"))))
    jittered = [each for each in listed(cfg, "jittered") if each in gathering.rows]
    for _ in range(cfg.LINEAR_FIT.get("copies") or 0):
        gathering.add_copy(jittered or list(gathering.rows))
    return Comparison(gathering)


def listed(cfg: Config, key: str) -> list[Descriptor]:
    return build_descriptors(cfg.LINEAR_FIT.get(key) or [], f"LINEAR_FIT.{key}")


def _sections(cfg: Config, gathering: Gathering, mix: Mix, still: bool) -> Config:
    """The sections that describe the fitted model, and repeat its fit."""
    found, used = Config({key: copied(cfg[key]) for key in ("MODEL", "LINEAR_FIT")}), mix.descriptors
    sections, landmarks = [each.section() for each in used], len(mix.kernels[0].landmarks)
    channels = [[kernel.channel for kernel in mix.kernels if kernel.descriptor == each] for each in used]
    found.MODEL.backbone.update(descriptors=sections, channels=channels, landmarks=landmarks)
    found.MODEL.head.in_channels = landmarks
    stages = {"transform": [{"Describe": {"descriptors": sections, "still": still}}]}
    found.PIPELINE = {split: copied(stages) for split in SPLITS}
    found.LINEAR_FIT.also_try = [each.section() for each in gathering.rows if each not in used]
    jittered = [each.section() for copy in gathering.copies[:1] for each in copy]
    found.LINEAR_FIT.update(copies=len(gathering.copies), jittered=jittered)
    if len(gathering.order) < len(gathering.train):
        found.LINEAR_FIT.samples = len(gathering.order)
    return found


def _model(cfg: Config, solution: Solution, describer: Describer) -> RecognizerKernels:
    mix = solution.mix
    with paddle.LazyGuard():  # The networks are large, and the describer may have them already.
        model: RecognizerKernels = build_model(cfg.MODEL, pretrained=False)
    for place, descriptor in enumerate(mix.descriptors):
        if isinstance(descriptor, NetworkDescriptor):
            model.backbone.networks[place] = describer.network(descriptor)
    for layer, kernel, share in zip(model.backbone.kernels, mix.kernels, mix.shares, strict=True):
        layer.adopt(kernel, share)
    for parameter in model.head.parameters():
        parameter.initialize()
    for name, value in zip(model.classifier_names(), (solution.weights, solution.bias), strict=True):
        model.state_dict()[name].set_value(value)
    model.eval()
    return model
