"""Noise in place of data, to measure a model or a cluster."""

import numpy as np
from pydantic import PositiveInt

from toolkit.loader.sources.samples import Reader
from toolkit.registry import DATASETS


@DATASETS.register()
class SyntheticDataset(Reader):
    """One block of noise serves every sample, so nothing is read or decoded. The pipeline still runs."""

    def __init__(
        self,
        samples: PositiveInt = 1024,
        frames: PositiveInt = 32,
        height: PositiveInt = 256,
        width: PositiveInt = 340,
        num_classes: PositiveInt | None = None,
    ) -> None:
        self.labels = np.arange(samples) % (num_classes or 2)
        self._noise = np.random.default_rng(0).integers(0, 256, (frames, height, width, 3), np.uint8)
        self._noise.flags.writeable = False

    def load(self, index: int) -> np.ndarray:
        return self._noise
