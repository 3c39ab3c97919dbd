"""The graphs of an export. A model has one, unless its frozen networks see single moments and need their own."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import cast

import numpy as np
from paddle import Tensor, nn

from toolkit.exporting.trial import Trial
from toolkit.inference.engine import EagerNetwork, Engine, GraphNetwork, MomentNetwork
from toolkit.inference.runners import Runner
from toolkit.loader.pipeline.inputs import Inputs
from toolkit.modeling.contract import Classifier, SeesMoments
from toolkit.runs.exports import MOMENTS_FOLDER
from toolkit.target import Target


@dataclass(frozen=True)
class Part:
    """`engine_over` gives the whole model, with a runner in place of this part."""

    model: Classifier
    inputs: Inputs
    view_shape: tuple[int | None, ...]
    trial: Trial
    engine_over: Callable[[Runner], Engine]
    folder: str = ""


def parts_of(
    model: Classifier, engine: Engine, inputs: Inputs, view_shape: tuple[int | None, ...], batches: list[np.ndarray]
) -> list[Part]:
    """`batches` are for their trials. The last part does most of the work."""
    network = engine.network

    def as_whole(run: Runner) -> Engine:
        return replace(engine, network=GraphNetwork(run, model.returns_probabilities))

    if not (isinstance(network, MomentNetwork) and network.op.pictures.shapes):
        return [Part(model, inputs, view_shape, Trial(engine, inputs, batches), as_whole)]
    op, shown = network.op, list[np.ndarray]()

    def see(pictures: np.ndarray) -> np.ndarray:
        shown.append(pictures)
        return network.see(pictures)

    def as_seeing(run: Runner) -> Engine:
        return replace(
            engine, network=replace(network, see=partial(GraphNetwork(run, False).scores, inputs=op.pictures))
        )

    rows = [op.rows(np.concatenate(batch), see).reshape(*batch.shape[:2], -1) for batch in batches]
    seeing, pictures = cast(Classifier, _Seeing(cast(SeesMoments, model))), [shown[0][None], np.stack(shown[-2:])]
    of_rows = Trial(replace(engine, network=network.rest), op.row, rows)
    of_pictures = Trial(Engine(EagerNetwork(seeing), Target()), op.pictures, pictures)
    return [
        Part(model, op.row, op.row.view_shape, of_rows, as_whole),
        Part(seeing, op.pictures, op.pictures.view_shape, of_pictures, as_seeing, MOMENTS_FOLDER),
    ]


class _Seeing(nn.Layer):
    """What a model sees of a moment, as the scores of a classifier, so that it is exported and tried like one."""

    returns_probabilities = multi_label = False

    def __init__(self, model: SeesMoments) -> None:
        super().__init__()
        self.model = model

    def forward(self, pictures: Sequence[Tensor], mode: str = "test") -> Tensor:
        return self.model.see(pictures)

    def embed(self, pictures: Sequence[Tensor]) -> Tensor:
        return 2 * self(pictures)  # A graph would merge two equal outputs.
