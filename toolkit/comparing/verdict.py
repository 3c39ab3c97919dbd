"""The figures of a comparison, and what they mean."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from toolkit.comparing.selection import LETTERS, Selection, in_words
from toolkit.metrics.detections import Detections
from toolkit.metrics.paired import f1, p_of_f1, p_of_gains, p_of_map
from toolkit.target import SCORE_NAMES, Target, membership

VERSION = 1
_LEVEL = 0.05
_FEWEST_GROUPS = 6  # With fewer, no outcome has so small a p.
_NAMES = SCORE_NAMES | {"event_f1": "event F1"}


class Answers(NamedTuple):
    """What one model said of the selected samples, in its own classes."""

    model: str
    target: Target
    probabilities: np.ndarray
    events: np.ndarray | None = None
    """For each recording, in the shared classes: the matched events, the ranges plus the events, the false alarms."""


@dataclass
class Comparison:
    selection: Selection
    answers: Sequence[Answers]

    @cached_property
    def outcomes(self) -> list[Detections]:
        """Of each model, in the shared classes. A model of one label `raised` the likeliest of those."""
        classes, found = self.selection.classes, []
        labels = membership(self.selection.samples.labels, len(classes))
        for _, target, probabilities, _ in self.answers:
            ids = [target.class_names.index(name) for name in classes]
            own = Target.of(classes, multi_label=target.multi_label)
            own = replace(own, thresholds=target.thresholds and [target.thresholds[id] for id in ids])
            found.append(Detections(own, labels, probabilities[:, ids], np.ones(len(labels), bool)))
        return found

    @cached_property
    def said(self) -> list[np.ndarray]:
        """Each model's decisions, as `[samples, classes]`."""
        classes = len(self.selection.classes)
        return [membership(each.target.decide(each.probabilities), classes) for each in self.outcomes]

    @cached_property
    def right(self) -> list[np.ndarray]:
        return [(own == self.outcomes[0].labels).all(axis=1) for own in self.said]

    @cached_property
    def gains(self) -> np.ndarray:
        """1 for a sample that B has fixed, and -1 for one that it has broken."""
        return np.asarray(self.right[1].astype(int) - self.right[0])

    @cached_property
    def figures(self) -> dict[str, Any]:
        """The content of comparison.json."""
        samples, names = self.selection.samples, self.selection.samples.groups
        groups = None if names is None else np.unique(names, return_inverse=True)[1]
        scores = {"map": self._map(groups)} if samples.multi_label else {"top1": self._top1(groups)}
        return {
            "version": VERSION,
            "models": {letter.lower(): each.model for letter, each in zip(LETTERS, self.answers, strict=True)},
            "samples": len(samples),
            "classes": self.selection.classes,
            "left_out": self.selection.left_out,
            "fixed": int((self.gains > 0).sum()),
            "broken": int((self.gains < 0).sum()),
            **scores,
            **self._events(),
            "per_class": self._per_class(),
            "cautions": [*self.selection.cautions, *self._cautions()],
        }

    def _top1(self, groups: np.ndarray | None) -> dict[str, Any]:
        p = p_of_gains(self.gains, groups)
        return _judged([each.mean() for each in self.right], p, groups) | {"mcnemar_p": p_of_gains(self.gains)}

    def _map(self, groups: np.ndarray | None) -> dict[str, Any]:
        first, second = self.outcomes
        if not first.scored.any():
            return {"a": None, "b": None, "p": 1.0, "groups": None, "better": None}
        labels, a, b = (each[:, first.scored] for each in (first.labels, first.probabilities, second.probabilities))
        p = p_of_map(labels, a, b, np.arange(len(first)) if groups is None else groups)
        return _judged([each.mean("average_precision") for each in self.outcomes], p, groups)

    def _events(self) -> dict[str, Any]:
        timelines = self.selection.samples.timelines()
        counts = [each.events for each in self.answers if each.events is not None]
        if not timelines or not counts:
            return {}
        groups = np.unique([each.group or each.path for each in timelines], return_inverse=True)[1]
        first, second = (np.transpose([np.bincount(groups, column) for column in own.T]) for own in counts)
        figures = _judged([f1(own.sum(axis=0)) for own in (first, second)], p_of_f1(first, second), groups)
        return {"event_f1": figures | {"false_alarms": {"a": int(first[:, 2].sum()), "b": int(second[:, 2].sum())}}}

    def _per_class(self) -> dict[str, dict[str, Any]]:
        """Each model's recall."""
        labels = self.outcomes[0].labels
        return {
            name: {"samples": int(has.sum())}
            | {key: float(own[has, id].mean()) for key, own in zip("ab", self.said, strict=True)}
            for id, (name, has) in enumerate(zip(self.selection.classes, labels.T, strict=True))
            if has.any()
        }

    def _cautions(self) -> list[str]:
        cautions = []
        for letter, (_, target, probabilities, _) in zip(LETTERS, self.answers, strict=True):
            shared = np.isin(target.class_names, self.selection.classes)
            if not target.multi_label and (strays := (~shared[probabilities.argmax(axis=1)]).sum()):
                cautions.append(
                    f"Each model chose among the shared classes. In service, {letter} would give {strays:,} of these "
                    "samples a class that only it has."
                )
        return cautions


def _judged(scores: Sequence[Any], p: float, groups: np.ndarray | None) -> dict[str, Any]:
    a, b = map(float, scores)
    count = None if groups is None else int(groups.max()) + 1
    return {"a": a, "b": b, "p": p, "groups": count, "better": None if p >= _LEVEL else "b" if b > a else "a"}


def verdicts(figures: dict[str, Any]) -> list[str]:
    """A sentence for each score."""
    return [_verdict(name, figures[key]) for key, name in _NAMES.items() if key in figures]


def _verdict(name: str, score: dict[str, Any]) -> str:
    if score["a"] is None:
        return f"The {name} is unknown, since no class has samples both with it and without it."
    groups, p = score["groups"], f"p = {score['p']:.2g}"
    test = f"paired test over {groups:,} group{'s' * (groups > 1)}, {p}" if groups else f"paired test, {p}"
    if "mcnemar_p" in score:
        mcnemar = f"exact McNemar test, p = {score['mcnemar_p']:.2g}"
        test = f"{test}; sample by sample, {mcnemar}" if groups else mcnemar
    if score["better"]:
        meaning = f"{score['better'].upper()} is better, by more than noise"
    elif score["a"] == score["b"]:
        meaning = "There is no gap"
    elif groups and groups < _FEWEST_GROUPS:
        meaning = f"The gap may be noise, and it takes {_FEWEST_GROUPS} groups or recordings to tell"
    else:
        meaning = "The gap may be noise"
    return f"{name}: A {score['a']:.1%}, B {score['b']:.1%}. {meaning} ({test})."


def scope(figures: dict[str, Any]) -> list[str]:
    """Which samples were scored, and which were not."""
    left_out, changes = figures["left_out"], f"B fixed {figures['fixed']:,} and broke {figures['broken']:,}"
    return [
        f"Both were scored on {figures['samples']:,} samples of {len(figures['classes']):,} shared classes. {changes}.",
        f"Left out: {in_words(left_out)}." if left_out else "No sample was left out.",
    ]
