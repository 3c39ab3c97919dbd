"""Some of a dataset's samples, in a chosen order."""

from dataclasses import dataclass, replace

import numpy as np

from toolkit.loader.dataset import Content, Dataset


@dataclass
class _Chosen:
    whole: Dataset
    indices: np.ndarray

    @property
    def labels(self) -> np.ndarray:
        return self.whole.labels[self.indices]

    def load(self, index: int) -> Content:
        return self.whole.samples.load(int(self.indices[index]))

    def path(self, index: int) -> str:
        return self.whole.path(int(self.indices[index]))


def subset(dataset: Dataset, indices: np.ndarray) -> Dataset:
    chosen = _Chosen(dataset, indices)
    return replace(dataset, samples=chosen, labels=chosen.labels)
