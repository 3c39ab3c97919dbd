"""What a fit has found out, for its report and its log."""

import logging
import shlex

import numpy as np

from toolkit.fitting import estimate
from toolkit.fitting.comparison import Comparison
from toolkit.fitting.folds import learnable
from toolkit.fitting.gathering import Gathering
from toolkit.fitting.solution import Solution
from toolkit.metrics.predictions import Predictions
from toolkit.report.findings import Findings
from toolkit.runtime.log import printable
from toolkit.target import Target

log = logging.getLogger(__name__)


def findings_of(solution: Solution, comparison: Comparison, target: Target, fresh: int) -> Findings:
    """The interval is for a set of `fresh` samples."""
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
        curve = estimate.learning_curve(solution.likeness, solution.labels, sources.folds, judged)
    doubts = estimate.suspects(chances, labels, samples)
    return Findings(expected, comparison.ingredients(), samples.tolist(), left_out, doubts, curve, comparison.pattern)


def log_findings(findings: Findings, solution: Solution, gathering: Gathering) -> None:
    sources, train = solution.sources, gathering.train
    log.info("The model weighs %s.", in_words(findings))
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
        log.warning(
            "%d training samples seem to share a source with another. Name the sources with --group.",
            copies,
        )
    if not findings.estimate:
        log.warning("No class has two training samples, so there is no estimate, and the scores are not calibrated.")
    elif unjudged := len(solution.used) - len(findings.judged):
        log.warning("The estimate leaves out %d samples, whose class has only one sample or one group.", unjudged)


def in_words(findings: Findings) -> str:
    ranked = sorted(findings.ingredients, key=lambda each: -each.share)
    return ", ".join(f"{each.share:.0%} {each.name}" for each in ranked if each.share)
