"""The fit on uncut recordings: it cuts them into windows, which are then weighed and solved as clips are."""

import logging
import math
import time
from dataclasses import replace

import numpy as np

from toolkit.config.alarm_keys import alarm_keys
from toolkit.config.node import Config, copied
from toolkit.errors import DataError
from toolkit.fitting.comparison import Comparison
from toolkit.fitting.cutting import FEWEST_GROUPS, Known, for_folds, over_recordings
from toolkit.fitting.describe_moments import DescribeMoments
from toolkit.fitting.descriptors.over_time import OFFSETS
from toolkit.fitting.findings import findings_of, log_findings
from toolkit.fitting.gathering import Gathering
from toolkit.fitting.kernel_fit import Learned, fresh_samples, listed
from toolkit.fitting.moment_plan import MOST_WINDOWS, MomentPlan, op_of
from toolkit.fitting.pieces import MomentDescriber
from toolkit.fitting.solution import Solution, solution_of
from toolkit.loader.dataset import Dataset
from toolkit.loader.pipeline.pipeline import Pipeline
from toolkit.loader.splits import check_unreadable
from toolkit.runtime.log import printable
from toolkit.target import Target
from toolkit.training.event_search import asks_for_a_rate

log = logging.getLogger(__name__)

_MOST_REDUNDANCY = 10  # About this many neighbouring windows say no more than one.
_WIDEST_SPACING = 4  # Of the moments with left-out scores. Filling in more between them smooths false alarms away.
_LEAST_VALIDATION_SHARE = 0.3  # Of the time for describing, if the validation set needs it.


def learn_recordings(
    cfg: Config,
    target: Target,
    splits: tuple[Dataset, Dataset | None],
    describer: MomentDescriber,
    plan: MomentPlan | None = None,
    deadline: float = math.inf,
) -> Learned:
    """A `plan` chooses the descriptors. Without one they are the config's, and describing ends at the `deadline`."""
    (train, valid), classes = splits, len(target.class_names)
    if not all(split.samples.timelines() for split in splits if split):
        raise DataError("DescribeMoments is fitted on time ranges, and a split has none. For clips, use Describe.")
    known = Known.of(train, plan.first if plan else _listed_op(cfg, train), target)
    op, valid = _describe(cfg, describer, known, valid, classes, plan, deadline)
    train, valid = replace(train, pipeline=Pipeline([op])), valid and replace(valid, pipeline=Pipeline([op]))
    check_unreadable(cfg, failures := describer.failures(train, range(len(train))), len(train), "train")

    count = cfg.LINEAR_FIT.get("samples") or (plan.windows if plan else MOST_WINDOWS)
    known, middles = known.take(known.described(describer.has)), Known.middles(train, op)
    judging = np.random.default_rng(cfg.seed).permutation(np.flatnonzero(np.isin(known.keys, middles.keys)))[:count]
    if not len(judging):
        raise DataError(f"None of the {len(train)} training ranges can be read. Run --check to see why.")
    described, known = len(known.numbers), known.take(np.union1d(known.thinned(count), judging))
    windows, apart = for_folds(known.windows())
    log.info("The fit learns from %d moments, each with the %.1f s round it.", len(windows), len(OFFSETS) * op.step)
    unlimited = copied(cfg)
    unlimited.LINEAR_FIT.samples = None
    gathering = Gathering(unlimited, windows, describer)
    gathering.add(op.built)
    comparison, ranges = Comparison(gathering), np.flatnonzero(np.isin(middles.keys, known.keys))
    redundancy = float(np.clip(len(windows) / len(ranges), 1, _MOST_REDUNDANCY))
    solution = solution_of(gathering, classes, comparison, redundancy=redundancy)

    rows = np.argsort(solution.used)
    by_range = _of_ranges(solution, rows[np.searchsorted(known.keys, middles.keys[ranges])], train, ranges, apart)
    findings = findings_of(by_range, comparison, train, target, fresh_samples(train, valid))
    if (spacing := described / len(windows)) > _WIDEST_SPACING and asks_for_a_rate(alarm_keys(cfg)):
        thin = (
            f"The alarms were tuned on one moment in {spacing:.0f}, which hides false alarms. Count them with --test."
        )
        findings = replace(findings, caveats=[*findings.caveats, thin])
    log_findings(findings, solution, gathering)
    gathering.failures = failures
    left_out, folds = target.probabilities(solution.left_out[rows]), solution.sources.folds[rows]
    scored = list(over_recordings(known, left_out, folds, describer.has))
    section = "DescribeMoments", {"step": op.step, "every": op.every}
    return Learned((train, valid), gathering, by_range, findings, section, {"samples": count}, scored)


def _listed_op(cfg: Config, train: Dataset) -> DescribeMoments:
    op = train.pipeline.by_moment
    assert isinstance(op, DescribeMoments)
    return op_of([*op.built, *listed(cfg, "also_try")], op.step, op.every)


def _describe(
    cfg: Config,
    describer: MomentDescriber,
    known: Known,
    valid: Dataset | None,
    classes: int,
    plan: MomentPlan | None,
    deadline: float,
) -> tuple[DescribeMoments, Dataset | None]:
    """The op that was used, and the validation samples that there was time for."""
    op, (pieces, least) = known.op, known.pieces(classes, cfg.seed)
    middles = valid and Known.middles(valid, op)
    held_out, least_held_out = middles.pieces(classes, cfg.seed) if middles else (pieces.take(np.arange(0)), 0)
    seconds, seconds_held_out = _seconds(pieces), _seconds(held_out)
    if plan:
        op = plan.choose(describer, pieces, round((seconds + seconds_held_out) / op.step), len(known.numbers))
    log.info("Describing a moment every %g s by %s.", op.step, ", ".join(str(each.base) for each in op.built))

    def left() -> float:
        return plan.seconds_left(len(known.numbers)) if plan else deadline - time.monotonic()

    for_training = left() * min(1 - _LEAST_VALIDATION_SHARE, seconds / (seconds + seconds_held_out)) if plan else 0
    describer.read(held_out, op, least_held_out, lambda: left() - for_training)
    describer.read(pieces, op, max(least, FEWEST_GROUPS), left)  # Fewer would leave nothing to tune the events on.
    describer.join()
    for error in dict.fromkeys(map(str, describer.errors.values())):
        log.warning("Skipped %s", printable(error))
    if len(done := _tried(describer, pieces)) < len(pieces):
        used = _seconds(pieces.take(done)) / 60
        log.warning("Time or memory is short, so the fit uses %.1f of the %.1f training minutes.", used, seconds / 60)
    if valid and len(done := _tried(describer, valid)) < len(valid):
        log.warning("Time is short, so only %d of the %d validation ranges are scored.", len(done), len(valid))
        valid = valid.take(done)
    return op, valid


def _tried(describer: MomentDescriber, dataset: Dataset) -> np.ndarray:
    places = describer.places(dataset, range(len(dataset)))
    return np.flatnonzero([describer.has(place) or place in describer.errors for place in places])


def _seconds(pieces: Dataset) -> float:
    assert pieces.samples.ranges is not None
    return float(np.diff(pieces.samples.ranges).sum())


def _of_ranges(solution: Solution, rows: np.ndarray, train: Dataset, ranges: np.ndarray, apart: bool) -> Solution:
    """The same model, judged on the user's ranges by the window in the middle of each, as validation judges it."""
    sources = solution.sources
    return replace(
        solution,
        used=ranges,
        labels=train.labels[ranges],
        likeness=np.empty((len(rows), 0), np.float32),
        sources=replace(sources, groups=sources.groups[rows], folds=sources.folds[rows], given=sources.given and apart),
        fitted=solution.fitted[rows],
        left_out=solution.left_out[rows],
    )
