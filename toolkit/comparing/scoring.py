"""Runs one of the two models on the selected samples, as --test would."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from toolkit.comparing.selection import Selection, relabelled
from toolkit.config.alarm_keys import alarm_keys
from toolkit.config.node import Config
from toolkit.errors import DataError
from toolkit.inference.engine import Engine, open_engine
from toolkit.inference.evaluate import evaluate
from toolkit.inference.event_rules import Rule
from toolkit.inference.preprocessing import Preprocessing
from toolkit.inference.recordings import Watched, evaluate_events, evaluate_ranges, watch_recordings
from toolkit.inference.watcher import Watcher
from toolkit.loader.dataset import Dataset
from toolkit.loader.sources.samples import Samples
from toolkit.metrics.detections import Detections
from toolkit.runs.description import Location
from toolkit.target import Target


@dataclass
class Contender:
    """Its pipeline and network are built at once, since the other's imports may register other parts by these names."""

    weights: Location
    cfg: Config

    def __post_init__(self) -> None:
        self.cfg = Config(self.cfg, METRIC={"name": Target.metric})  # A user's metric may write files.
        self.preprocessing = Preprocessing(self.cfg)
        self.engine: Engine = open_engine(self.weights, self.cfg)
        self._watcher = Watcher(self.preprocessing, self.engine, threshold=alarm_keys(self.cfg).threshold)
        self._watched: list[Watched] = []

    @cached_property
    def rule(self) -> Rule:
        return self._watcher.rule(self._watcher.settings())

    def watch(self, selection: Selection) -> None:
        self._watched = watch_recordings(self._watcher, self._own(selection.samples, selection), self.rule.settings)

    def score(self, samples: Samples, selection: Selection) -> Detections:
        dataset = self.dataset(self._own(samples, selection))
        if self._watcher.moments and self._watched:
            evaluation = evaluate_ranges(self.cfg, self.engine.target, dataset, self._watched)
        else:
            evaluation = evaluate(self.engine, self.cfg, dataset, split="test")
        if (found := evaluation.predictions.by_class) is None:
            raise DataError("There are too many samples and classes to keep all probabilities. Compare on fewer.")
        return found

    def event_counts(self, classes: Sequence[str]) -> np.ndarray:
        """As `Answers.events`, after `watch`."""
        counts = np.zeros((len(self._watched), 3))
        for own, watched in zip(counts, self._watched, strict=True):
            for name, row in evaluate_events([watched], self.rule).figures["events"]["per_class"].items():
                own += np.array([row["matched"], row["ranges"] + row["events"], row["false_alarms"]]) * (
                    name in classes
                )
        return counts

    def dataset(self, samples: Samples) -> Dataset:
        preprocessing = self.preprocessing
        return Dataset(samples, preprocessing.pipeline, preprocessing.seed or 0, True, preprocessing.views)

    def _own(self, samples: Samples, selection: Selection) -> Samples:
        return relabelled(samples, selection.classes, self.engine.target.class_names)
