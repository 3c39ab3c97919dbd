"""Validates a fit from cached descriptors, through the saved model's own layers."""

import logging
from collections.abc import Iterator

import numpy as np
import paddle

from toolkit.config.node import Config
from toolkit.fitting.describer import Describer
from toolkit.fitting.descriptors.base import Descriptor
from toolkit.fitting.folds import NEAR_COPY
from toolkit.fitting.recognizer import RecognizerKernels
from toolkit.inference.engine import Engine
from toolkit.inference.evaluate import Evaluation, evaluate_batches
from toolkit.loader.batch import Batch
from toolkit.loader.dataset import Dataset
from toolkit.loader.pipeline.inputs import Arrays, Inputs
from toolkit.runtime.log import printable
from toolkit.target import Target

log = logging.getLogger(__name__)

_ROWS_AT_ONCE = 256


class _FromRows:
    """The model after its networks. It keeps each sample's likeness to its nearest landmark."""

    gives_probabilities = False

    def __init__(self, model: RecognizerKernels) -> None:
        self._model, self.nearest = model, list[float]()

    def features(self, views: np.ndarray, inputs: Inputs) -> np.ndarray:
        return np.asarray(self._model.backbone.likeness(paddle.to_tensor(views)).numpy())

    def scores(self, views: np.ndarray, inputs: Inputs) -> np.ndarray:
        with paddle.no_grad():
            likeness = self.features(views, inputs)
            self.nearest += likeness.max(axis=1).tolist()
            return np.asarray(self._model.head(paddle.to_tensor(likeness)).numpy())


def validate(
    cfg: Config,
    model: RecognizerKernels,
    descriptors: list[Descriptor],
    target: Target,
    valid: Dataset,
    describer: Describer,
) -> Evaluation:
    network, read = _FromRows(model), list[int]()
    inputs = Arrays({"rows": (sum(each.width for each in descriptors),)})

    def batches() -> Iterator[Batch]:
        for chunk in describer.chunks(np.arange(len(valid))):
            found = describer.describe(valid, chunk, descriptors)
            read.extend(found.indices.tolist())
            rows = np.concatenate([found.rows[each] for each in descriptors], axis=1)
            yield Batch(rows[:, None], valid.labels[found.indices], found.indices, inputs, found.failures)

    evaluation = evaluate_batches(Engine(network, target, _ROWS_AT_ONCE), cfg, valid, batches(), "valid")
    if copies := [index for index, nearest in zip(read, network.nearest, strict=True) if nearest > NEAR_COPY]:
        log.warning(
            "%d of the %d validation samples, such as %s, are nearly the same as a training sample. That flatters the "
            "validation figure, unless new samples will be as alike.",
            *(len(copies), len(valid), printable(valid.path(copies[0]))),
        )
    return evaluation
