"""What a fit has found out, for its report and its log."""

import logging
from collections.abc import Iterator

import numpy as np

from toolkit.fitting import estimate
from toolkit.fitting.comparison import Comparison, Sources
from toolkit.fitting.folds import judgeable, learnable, learnable_classes
from toolkit.fitting.gathering import Gathering
from toolkit.fitting.solution import Solution
from toolkit.loader.dataset import Dataset
from toolkit.metrics.detections import Detections
from toolkit.metrics.predictions import Predictions
from toolkit.report.cautions import listed
from toolkit.report.findings import Findings
from toolkit.runtime.log import for_shell, printable
from toolkit.target import Target, membership

log = logging.getLogger(__name__)


def findings_of(solution: Solution, comparison: Comparison, train: Dataset, target: Target, fresh: int) -> Findings:
    """The interval is for a set of `fresh` samples."""
    if target.multi_label:
        return _of_several_labels(solution, comparison, train, target, fresh)
    sources, judged = solution.sources, judgeable(solution.labels, solution.sources.folds)
    samples, labels = solution.used[judged], solution.labels[judged]
    chances = target.probabilities(solution.left_out[judged])
    by_class = Detections(target, membership(labels, chances.shape[1]), chances, np.ones(len(labels), bool))
    left_out = Predictions(target.class_names, labels, target.decide(chances), chances.max(axis=1), by_class)
    expected, curve = None, []
    if len(right := left_out.predicted == labels):
        # A part of the training set has the classes in equal numbers, and the estimate is for the whole.
        weights = np.bincount(train.labels)[labels] / np.bincount(solution.labels)[labels]
        expected = estimate.estimate(right, sources.groups[judged], comparison.weighing.optimism(), fresh, weights)
        expected["grouped"] = sources.given
        curve = estimate.learning_curve(solution.likeness, solution.labels, sources.folds, judged, float(right.mean()))
    doubts, caveats = estimate.suspects(chances, labels, samples), list(_caveats(sources, judged, train))
    ingredients = comparison.ingredients()
    return Findings(expected, ingredients, samples.tolist(), left_out, doubts, curve, comparison.pattern, caveats)


def _of_several_labels(
    solution: Solution, comparison: Comparison, train: Dataset, target: Target, fresh: int
) -> Findings:
    sources, weighing = solution.sources, comparison.weighing
    known, judged = learnable_classes(solution.labels, sources.folds), learnable(solution.labels, sources.folds)
    labels, samples = solution.labels[judged] > 0, solution.used[judged]
    left_out = Detections(target, labels, target.probabilities(solution.left_out[judged]), judged[judged], ~known)
    expected, curve, doubts = None, [], []
    if judged.any():
        expected = estimate.estimate_map(left_out, sources.groups, weighing.optimism(), fresh)
        expected["grouped"], merit = sources.given, left_out.mean("average_precision")
        curve = estimate.learning_curve(solution.likeness, labels, sources.folds, known, merit, weighing.penalty)
        doubts = estimate.suspect_labels(left_out, samples)
    caveats, ingredients = list(_caveats(sources, judged, train)), comparison.ingredients()
    if judged.any() and not known.all():
        names = listed([name for name, is_known in zip(target.class_names, known, strict=True) if not is_known])
        caveats.append(f"The estimate leaves out {names}. A class needs two samples or groups with it and two without.")
    return Findings(expected, ingredients, samples.tolist(), left_out, doubts, curve, comparison.pattern, caveats)


def _caveats(sources: Sources, judged: np.ndarray, train: Dataset) -> Iterator[str]:
    if not judged.any():
        yield "There is no estimate, since that needs two classes with two samples or groups each."
        return
    if train.samples.groups is not None and not sources.given:
        yield "Most classes have samples from only one group, so the estimate does not hold for new groups."
    if sources.copies_apart:
        yield "The samples of a class are nearly all the same, so the estimate holds only for samples as alike."
    if unjudged := np.count_nonzero(~judged):
        yield f"The estimate leaves out {unjudged:,} sample(s), whose class has only one sample or one group."


def log_findings(findings: Findings, solution: Solution, gathering: Gathering) -> None:
    sources, found = solution.sources, len(gathering.train)
    log.info("The model weighs %s.", in_words(findings))
    if len(gathering.order) < found:
        reason = "as LINEAR_FIT.samples says" if len(gathering.order) == gathering.most else "for lack of time"
        log.warning("The fit uses only %d of the %d training samples, %s.", len(solution.used), found, reason)
    if findings.suggested_group:
        hint = printable(for_shell(findings.suggested_group))
        log.warning("The names suggest that samples share a person or source. If they do, add: --group %s", hint)
    elif not sources.given and (alike := len(sources.groups) - len(np.unique(sources.groups))):
        log.warning("%d training samples seem to share a source with another. Name the sources with --group.", alike)


def in_words(findings: Findings) -> str:
    ranked = sorted(findings.ingredients, key=lambda each: -each.share)
    return ", ".join(f"{each.share:.0%} {each.name}" for each in ranked if each.share)
