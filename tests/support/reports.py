"""Made-up datasets and findings for reports, and a reader of their pages."""

import base64
import json
from dataclasses import replace
from html.parser import HTMLParser
from types import SimpleNamespace

import numpy as np

from toolkit.inference.evaluate import Evaluation
from toolkit.loader.dataset import Dataset
from toolkit.loader.media.source import ArraySource
from toolkit.loader.pipeline.build import build_pipeline
from toolkit.loader.pipeline.inputs import Arrays
from toolkit.loader.sources.samples import Reader, Samples
from toolkit.metrics.predictions import Predictions
from toolkit.report.findings import Findings, Ingredient, Suspect
from toolkit.report.of_test import write_test_report

from support.saved_runs import run_config

_PIXELS = {"sample": {"name": "Sampler", "num_seg": 8}}


class Page(HTMLParser):
    """`text` has a line for each piece of text."""

    def __init__(self, path):
        super().__init__()
        self.tags, self.text, self.images = set(), "", []
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.text += "\f" * (tag == "section")
        if tag == "img":
            self.images.append(dict(attributes))

    def handle_data(self, data):
        self.text += f"{data}\n"

    def section(self, title):
        return next(text for text in self.text.split("\f") if text.startswith(f"{title}\n"))

    def pictures(self, kind):
        start = f"data:image/{kind};base64,"
        return {i["alt"]: base64.b64decode(i["src"].removeprefix(start)) for i in self.images if start in i["src"]}


def dataset_of(names, samples, frames=8, stages=_PIXELS, groups=None, path="clips/{name}/{index}.mp4"):
    """Sample i is grey of level i. Without `stages` its pipeline makes arrays, and fails if it is run."""
    labels, reader = np.arange(samples) % len(names), Reader()
    reader.load = lambda index: np.full((frames, 32, 32, 3), index % 256, np.uint8)
    reader.path = lambda index: path.format(name=names[labels[index]], index=index)
    reader.groups = groups and list(groups)
    pipeline = (
        build_pipeline(stages)
        if stages
        else SimpleNamespace(inputs=Arrays({"edges": (4,)}), source_of=ArraySource, reads=None)
    )
    return Dataset(Samples(reader, np.arange(samples), labels, list(names)), pipeline)


def evaluation_from(counts, names="ab"):
    """`counts` gives the number of samples by (true, predicted)."""
    labels, predicted = np.repeat(list(counts), list(counts.values()), axis=0).T
    predictions = Predictions(list(names), labels, predicted, np.full(len(labels), 0.8))
    return Evaluation({"top1": predictions.correct / len(labels)}, 0.5, predictions, [])


def findings_of(left_out, **changes):
    ingredients = [Ingredient("colours", "Colours", 0, 0.5), Ingredient("edges", "Outlines and how they move", 1, 0.65)]
    estimate, curve = {"top1": 0.7, "low": 0.6, "high": 0.8, "grouped": True}, [(10, 0.4), (20, 0.5), (40, 0.7)]
    findings = Findings(estimate, ingredients, list(range(len(left_out))), left_out, [Suspect(33, 0, 0.9)], curve)
    return replace(findings, **changes)


def page_of_test(folder, evaluation):
    predictions = evaluation.predictions
    write_test_report(run_config(folder), dataset_of(predictions.class_names, len(predictions)), evaluation)
    return Page(folder / "test" / "report.html")


def write_history(folder, epochs, **extra):
    rows = [
        {"epoch": n, "lr": 0.1, "train_loss": 1 / n, "seconds": 40, "samples_per_second": 9}
        for n in range(1, epochs + 1)
    ]
    (folder / "metrics.jsonl").write_text("".join(json.dumps(row | extra) + "\n" for row in rows))
