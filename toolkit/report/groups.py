"""Accuracy for each person, camera or source."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from toolkit.metrics.predictions import Outcomes
from toolkit.report.page import Markup, bar, section, table, two_lines


class GroupScore(NamedTuple):
    name: str
    split: str
    correct: int
    samples: int

    @property
    def top1(self) -> float:
        return self.correct / self.samples


def group_scores(groups: np.ndarray | None, predictions: Outcomes, split: str) -> list[GroupScore]:
    """`groups` has an entry for each row of `predictions`."""
    if groups is None:
        return []
    groups = groups[: len(predictions)]  # --max_iters scores only the first samples.
    correct = Counter(groups[predictions.right].tolist())
    return [GroupScore(str(name), split, correct[name], count) for name, count in Counter(groups.tolist()).items()]


def groups_part(scores: Sequence[GroupScore], several_labels: bool = False) -> Markup | None:
    if not scores:
        return None
    mixed = len({score.split for score in scores}) > 1
    rows = [
        (two_lines(score.name, score.split) if mixed else score.name, bar(score.top1), f"{score.samples:,}")
        for score in sorted(scores, key=lambda score: (score.top1, -score.samples))
    ]
    text = "Weakest first. The more these differ, the less sure the accuracy on a new person, camera or source."
    if several_labels:
        text += " A sample is right only if all of its labels are."
    if any(score.split == "training" for score in scores):
        text += " Training samples were scored in cross-validation, by models that had not seen them."
    return section("Groups", text, table(["Group", "Accuracy", "Samples"], rows, "bars"))
