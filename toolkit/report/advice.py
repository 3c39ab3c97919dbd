"""What to do next. Each step appears only if the report's own numbers call for it, and quotes them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from toolkit.metrics.accuracy import confidence_interval
from toolkit.metrics.detections import Detections
from toolkit.metrics.predictions import Outcomes, Predictions
from toolkit.report.cautions import cautions
from toolkit.report.confusion import confused_pairs
from toolkit.report.findings import Findings
from toolkit.report.groups import GroupScore
from toolkit.report.of_fit import outlook
from toolkit.report.page import Markup, counted, section, tag
from toolkit.runtime.log import for_shell
from toolkit.target import BACKGROUND

_GAP = 0.1  # Two accuracies that differ by less call for no action.
_WIDE_INTERVAL = 0.2
_UNDERFITTED = 0.8
_GOOD = 0.9
_FEWEST_CONFUSIONS, _PAIRS_SHARE = 3, 0.2
_NAMED_CLASSES = 3


@dataclass(frozen=True)
class Standing:
    """What is known of a model.

    Attributes:
        predictions: Its answers on the samples of `split`: "validation", "cross-validation" or "this test".
        training: The row of metrics.jsonl that belongs to the weights.
        still_rising: Whether the last epochs were still raising the validation accuracy.
        reused: The split of the model's training that these samples also were, if any.
        pictures: Whether its samples are pictures, which --explain needs.
    """

    predictions: Outcomes | None
    split: str
    groups: Sequence[GroupScore] = ()
    unreadable: int = 0
    findings: Findings | None = None
    training: dict[str, Any] | None = None
    still_rising: bool = False
    reused: str | None = None
    pictures: bool = True


def advice_part(standing: Standing) -> Markup:
    steps = list(_data_steps(standing))
    if not (predictions := standing.predictions):
        how = ["Give each class more samples."] if standing.findings else ["Train with ", _code("--validate"), "."]
        steps.append(_step("Measure it.", "Its accuracy is known only on the samples that it learned from. ", *how))
        return section("What to do next", "", tag("ol", *steps))
    if isinstance(predictions, Detections):
        steps += _steps_for_several_labels(standing, predictions)
        chance = (predictions.positives / len(predictions))[predictions.scored]
        figure = f"The mAP in {standing.split} is {predictions.mean('average_precision'):.1%}."
        text = f"{figure} Guessing would get about {chance.mean():.1%}." if len(chance) else ""
        return section("What to do next", text, tag("ol", *steps))
    steps += [*_model_steps(standing, predictions), *_weak_spots(standing, predictions)]
    steps += _measuring_steps(standing, predictions)
    command = _code("reelkit --predict FILE -w WEIGHTS --explain --output why.html")
    why = "See why it errs." if cautions(predictions) else "Try it on new recordings."
    if standing.pictures:
        steps.append(_step(why, command, " shows whether it looks at the subject or at the background."))
    largest = np.bincount(predictions.labels).max() / len(predictions)
    text = (
        f"The model gets {predictions.correct / len(predictions):.1%} right in {standing.split}. "
        f"Always guessing the largest class would get {largest:.1%}."
    )
    return section("What to do next", text, tag("ol", *steps))


def _data_steps(standing: Standing) -> Iterator[Markup]:
    """Faults of the data come first, since they make the other numbers doubtful."""
    if standing.reused:
        effect = "learned from" if standing.reused == "training" else "was validated on"
        text = f"The model {effect} these samples, so this is no independent test. Give others with "
        yield _step("Test on new data.", text, _code("--data"), ".")
    if standing.unreadable:
        text = f"{counted(standing.unreadable, 'sample')} could not be read. Run "
        yield _step("Repair or remove the unreadable files.", text, _code("--check"), " to find them all.")
    if not (findings := standing.findings):
        return
    if findings.suggested_group:
        text = (
            "The file names suggest that samples share a person or source, which flatters the figures. Run again with "
        )
        yield _step("Keep groups apart.", text, _code(f"--group {for_shell(findings.suggested_group)}"), ".")
    if findings.suspects:
        text = f"This page lists {counted(len(findings.suspects), 'training sample')} that may be mislabelled."
        yield _step("Check the labels.", text, " Correct any that are, and run the same command again.")


def _model_steps(standing: Standing, predictions: Predictions) -> Iterator[Markup]:
    top1, findings = predictions.correct / len(predictions), standing.findings
    high = confidence_interval(predictions.correct, len(predictions))[1]
    trained = (standing.training or {}).get("train_top1")
    overfitted = trained is not None and trained > max(top1 + _GAP, high)
    gap = f"It gets {trained:.1%} of its training samples right but {top1:.1%} of others. " if overfitted else ""
    if findings:
        estimate = findings.estimate
        if estimate and standing.split == "validation" and high < estimate["low"]:
            text = f"Validation gives {top1:.1%} where the training set promised {estimate['top1']:.1%}. "
            remedy = "Look for other people, places or cameras in it, and add training samples like those."
            yield _step("Find out how the validation set differs.", text, remedy)
        helps, reason = outlook(findings)
        gap = gap and f"The model is overfitted. {gap}"
        if helps == "yes" or (helps == "unknown" and top1 < _GOOD):
            yield _step("Add training samples.", gap, reason)
        elif top1 < _GOOD or overfitted:
            yield _step(
                "Give it more time.", gap, reason, " A larger ", _code("--budget"), " tries richer descriptors."
            )
    elif overfitted:
        remedy = "Add samples, use stronger augmentation, or start from pretrained weights."
        yield _step("Reduce overfitting.", gap, remedy)
    elif standing.still_rising:
        yield _train_for_longer()
    elif trained is not None and max(trained, top1) < _UNDERFITTED:
        text = f"It gets only {trained:.1%} of its own training samples right. "
        yield _step("Let it learn more.", text, "Try more epochs, another learning rate or a larger model.")


def _train_for_longer() -> Markup:
    return _step(
        "Train for longer.", "The validation accuracy was still rising at the end. Raise ", _code("epochs"), "."
    )


def _steps_for_several_labels(standing: Standing, found: Detections) -> Iterator[Markup]:
    if standing.still_rising:
        yield _train_for_longer()
    if standing.findings and (more := outlook(standing.findings)).helps == "yes":
        yield _step("Add training samples.", more.reason)
    weakest = min(found.areas, key=lambda id: found.areas[id]["roc_auc"], default=None)
    if weakest is not None and (area := found.areas[weakest]["roc_auc"]) < _GOOD:
        yield _step(f"Add samples of '{found.class_names[weakest]}'.", f"Its ROC area is the lowest, at {area:.2f}.")
    low, high = found.map_interval()
    if high - low > _WIDE_INTERVAL:
        yield _step(
            "Score more samples.", f"The true mAP could be from {low:.0%} to {high:.0%}. Rare classes matter most."
        )
    flags = _code("--recall 0.9"), " or ", _code("--false_alarms 0.05")
    yield _step("Choose what an error costs.", "Training with ", *flags, " sets each threshold for that aim.")


def _weak_spots(standing: Standing, predictions: Predictions) -> Iterator[Markup]:
    names, pairs = predictions.class_names, confused_pairs(predictions)
    mistakes = sum(count for _, count in pairs)
    if len(names) > 2 and pairs and pairs[0][1] >= max(_FEWEST_CONFUSIONS, _PAIRS_SHARE * mistakes):
        (first, second), count = pairs[0]
        text = f"{count:,} of the {mistakes:,} mistakes take one for the other. "
        remedy = "Add samples that show the difference, or merge the two if it does not matter to you."
        if BACKGROUND in (names[first], names[second]):
            remedy = "Check that the ranges cover each such action from its start to its end, and that none is missing."
        yield _step(f"Look at '{names[first]}' and '{names[second]}'.", text, remedy)
    classes = [
        GroupScore(name, standing.split, round(row["recall"] * row["samples"]), int(row["samples"]))
        for name, row in predictions.per_class().items()
        if row["samples"]
    ]
    if (weak := _straggler(classes)) and weak.name != BACKGROUND:
        yield _step(f"Add samples of '{weak.name}'.", f"The model finds only {weak.correct:,} of its {weak.samples:,}.")
    if weak := _straggler(standing.groups):
        text = f"Only {weak.correct:,} of its {weak.samples:,} samples are right. "
        yield _step(f"Look at the group '{weak.name}'.", text, "Check its labels, and add groups that resemble it.")


def _straggler(scores: Sequence[GroupScore]) -> GroupScore | None:
    """The one that is most surely behind the whole, if it is far behind."""
    if not scores:
        return None
    whole = sum(score.correct for score in scores) / sum(score.samples for score in scores)
    high, worst = min((confidence_interval(score.correct, score.samples)[1], score) for score in scores)
    return worst if high < whole and worst.top1 < whole - _GAP else None


def _measuring_steps(standing: Standing, predictions: Predictions) -> Iterator[Markup]:
    if absent := [name for name, row in predictions.per_class().items() if not row["samples"]]:
        named = ", ".join(f"'{name}'" for name in absent[:_NAMED_CLASSES])
        more = f" and {len(absent) - _NAMED_CLASSES:,} more" if len(absent) > _NAMED_CLASSES else ""
        text = f"No sample of {named}{more} was scored in {standing.split}, so nothing is known of the accuracy there."
        yield _step("Score every class.", text)
    low, high = confidence_interval(predictions.correct, len(predictions))
    if high - low > _WIDE_INTERVAL:
        text = f"With {counted(len(predictions), 'sample')}, the true accuracy could be from {low:.0%} to {high:.0%}. "
        yield _step("Score more samples.", text, "Four times as many would about halve that range.")


def _step(action: str, *reasons: str) -> Markup:
    return tag("li", tag("b", action), " ", *reasons)


def _code(text: str) -> Markup:
    return tag("code", text)
