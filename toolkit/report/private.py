"""What a private report shows in place of pictures, paths and the names of groups."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

from toolkit.inference.recordings import EventEvaluation
from toolkit.loader.batch import Failure
from toolkit.loader.dataset import Dataset
from toolkit.report.groups import GroupScore
from toolkit.report.page import Markup, table, two_lines
from toolkit.report.strips import Gallery


class NumberedSamples(Gallery):
    """A sample's number is its place in its split, and so its row in the CSV files beside the report."""

    folder = ""

    def name(self, index: int) -> str:
        return f"sample {index + 1}"

    def strips(self, captions: Mapping[int, Markup], *, as_inputs: bool = False) -> Markup:
        rows = [[two_lines(caption, self.name(index))] for index, caption in captions.items()]
        return table(["This report is private, so it has no pictures or names"], rows, "plain")


def gallery_of(dataset: Dataset, private: bool, seconds: float = math.inf) -> Gallery:
    return (NumberedSamples if private else Gallery)(dataset, seconds)


def numbered_failures(failures: Sequence[Failure]) -> list[Failure]:
    """A decoder's reason may quote the path."""
    return [
        Failure(each.index, f"sample {each.index + 1}", "--check gives its name and the cause") for each in failures
    ]


def numbered_groups(scores: Sequence[GroupScore]) -> list[GroupScore]:
    return [score._replace(name=f"group {number}") for number, score in enumerate(scores, 1)]


def numbered_recordings(found: EventEvaluation) -> EventEvaluation:
    timelines = [
        replace(each, path=f"recording {number}", group=None) for number, each in enumerate(found.timelines, 1)
    ]
    return found._replace(timelines=timelines)
