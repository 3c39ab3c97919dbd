"""LINEAR_FIT for RecognizerKernels: describe, weigh, solve, estimate."""

import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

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
from toolkit.fitting.keeping import keep, keep_copies, start_keeping
from toolkit.fitting.plan import Plan
from toolkit.fitting.recognizer import RecognizerKernels, moment_networks_of
from toolkit.fitting.shelf import Shelf
from toolkit.fitting.solution import Solution, solution_of
from toolkit.fitting.update import Update
from toolkit.fitting.validation import validate
from toolkit.loader.dataset import Dataset
from toolkit.modeling.build import build_model
from toolkit.modeling.weights.state import state_arrays
from toolkit.report.findings import Findings
from toolkit.runs.description import Description
from toolkit.runs.folder import RunFolder
from toolkit.runs.result import Result
from toolkit.target import Target
from toolkit.training.event_tuning import OutOfFold
from toolkit.training.thresholds import check_alarms

_SHARE_HELD_OUT = 4  # Without a validation set, the interval is for one sample to every four.


@dataclass
class Learned:
    """`op` is the pipeline's step without its descriptors, and `keys` are what LINEAR_FIT needs to repeat the fit."""

    splits: tuple[Dataset, Dataset | None]
    gathering: Gathering
    solution: Solution
    findings: Findings
    op: tuple[str, Mapping[str, object]]
    keys: dict[str, object] = field(default_factory=dict)
    scored: OutOfFold = ()


def fit_kernels(
    cfg: Config,
    target: Target,
    train: Dataset,
    describer: Describer,
    learn: Callable[[], Learned],
    update: Update | None = None,
) -> Result:
    """`learn` is `learn_clips` or `learn_recordings`, and works through the `describer`."""
    started, earlier = time.monotonic(), update.earlier if update else None
    check_alarms(cfg, target, train, holds_out=True)
    with RunFolder(Description.of_run(cfg, target)) as folder:
        learned = learn()
        gathering, solution, valid = learned.gathering, learned.solution, learned.splits[1]
        folder.describe(Description.of_run(cfg, target, _sections(cfg, learned)))
        gathering.rows, gathering.copies = {}, []  # These make room for the model.
        model, used = _model(folder.description.config, solution, describer), solution.mix.descriptors
        folder.checkpoints.save_best(state_arrays(model), epoch=1)
        evaluation = validate(cfg, model, used, target, valid, describer) if valid else None
        if update:
            update.check_read([*gathering.failures, *(evaluation.failures if evaluation else ())])
        keep(folder, learned.splits, describer, used, state_arrays(model.head), earlier)
        describer.earlier = describer.shelf = Shelf()
        return end_fit(
            folder,
            learned.splits,
            evaluation,
            training_row(solution.fitted, solution.labels),
            started=started,
            used=len(solution.used),
            unreadable=gathering.failures,
            findings=learned.findings,
            scored=learned.scored,
            earlier=earlier.description.calibration if earlier else None,
            recipe=in_words(learned.findings),
        )


def learn_clips(
    cfg: Config,
    target: Target,
    splits: tuple[Dataset, Dataset | None],
    describer: Describer,
    planner: Callable[[Gathering], Plan] | None = None,
) -> Learned:
    """A `planner` chooses the descriptors. Without one they are the config's."""
    train = splits[0]
    gathering = Gathering(cfg, train, describer)
    plan = planner(gathering) if planner else None
    comparison = plan.gather() if plan else _gather_as_listed(cfg, gathering)
    used = [descriptor for descriptor, share in comparison.by_descriptor.items() if share]
    start_keeping(gathering, used, splits[1], plan.has_time_for if plan else lambda _: True)
    solution = solution_of(gathering, len(target.class_names), comparison, plan.in_time if plan else None)
    if len(solution.mix.kernels[0].landmarks) > len(gathering.landmarks):
        keep_copies(gathering, splits[1])
    findings = findings_of(solution, comparison, train, target, fresh_samples(*splits))
    log_findings(findings, solution, gathering)
    if plan:
        plan.remember()
    keys: dict[str, object] = {"samples": len(gathering.order)} if len(gathering.order) < len(train) else {}
    return Learned(splits, gathering, solution, findings, ("Describe", {"still": takes_stills(train)}), keys)


def fresh_samples(train: Dataset, valid: Dataset | None) -> int:
    return len(valid or ()) or len(train) // _SHARE_HELD_OUT + 1


def takes_stills(train: Dataset) -> bool:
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


def _sections(cfg: Config, learned: Learned) -> Config:
    """The sections that describe the fitted model, and repeat its fit."""
    gathering, mix, (op, arguments) = learned.gathering, learned.solution.mix, learned.op
    found, used = Config({key: copied(cfg[key]) for key in ("MODEL", "LINEAR_FIT")}), mix.descriptors
    sections, landmarks = [each.section() for each in used], len(mix.kernels[0].landmarks)
    channels = [[kernel.channel for kernel in mix.kernels if kernel.descriptor == each] for each in used]
    found.MODEL.backbone.update(descriptors=sections, channels=channels, landmarks=landmarks)
    found.MODEL.head.in_channels = landmarks
    stages = {"transform": [{op: {"descriptors": sections, **arguments}}]}
    found.PIPELINE = {split: copied(stages) for split in SPLITS}
    found.LINEAR_FIT.also_try = [each.section() for each in gathering.rows if each not in used]
    jittered = [each.section() for copy in gathering.copies[:1] for each in copy]
    found.LINEAR_FIT.update(copies=len(gathering.copies), jittered=jittered, **learned.keys)
    return found


def _model(cfg: Config, solution: Solution, describer: Describer) -> RecognizerKernels:
    mix = solution.mix
    with paddle.LazyGuard():  # The networks are large, and the describer may have them already.
        model: RecognizerKernels = build_model(cfg.MODEL, pretrained=False)
    for place, descriptor in enumerate(mix.descriptors):
        if isinstance(descriptor, NetworkDescriptor):
            model.backbone.networks[place] = describer.network(descriptor)
    for place, descriptor in enumerate(moment_networks_of(mix.descriptors)):
        model.backbone.moment_networks[place] = describer.network(descriptor)
    for layer, kernel, share in zip(model.backbone.kernels, mix.kernels, mix.shares, strict=True):
        layer.adopt(kernel, share)
    for parameter in model.head.parameters():
        parameter.initialize()
    for name, value in zip(model.classifier_names(), (solution.weights, solution.bias), strict=True):
        model.state_dict()[name].set_value(value)
    model.eval()
    return model
