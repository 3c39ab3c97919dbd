"""What cross-validation on the training set found, for the report of a fit."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from toolkit.metrics.predictions import Outcomes


class Ingredient(NamedTuple):
    """A descriptor that was tried: its share of the model (0 if unused), and its top-1 or mAP alone."""

    name: str
    looks_at: str
    share: float
    merit: float | None


class Suspect(NamedTuple):
    """A training sample that a model which had not seen it put in the class `suggested`, with `probability`.

    With several labels, `suggested` is the class that the sample may wrongly have or lack.
    """

    sample: int
    suggested: int
    probability: float


@dataclass(frozen=True)
class Findings:
    """Samples are numbered as in the training set. With several labels, mAP takes the place of top-1.

    Attributes:
        estimate: `top1`, its 95% interval `low` to `high`, and whether the folds were `grouped`. None if no class
            has two samples.
        left_out: What each of the samples `judged` was taken for by a model that had not seen it, nor its group.
        suspects: The samples most likely to be mislabelled, the likeliest first.
        learning_curve: Cross-validated top-1 by the number of training samples, ascending.
        suggested_group: The `--group` to try, if the file names suggest one and none was given.
        caveats: Sentences that say why the estimate may be too high.
    """

    estimate: dict[str, Any] | None
    ingredients: list[Ingredient]
    judged: list[int]
    left_out: Outcomes
    suspects: list[Suspect]
    learning_curve: list[tuple[int, float]]
    suggested_group: str | None = None
    caveats: Sequence[str] = ()
