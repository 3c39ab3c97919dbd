"""Cuts a model into a stage for each rank."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import chain
from typing import NoReturn

import numpy as np
from paddle import Tensor, nn

from toolkit.errors import ConfigError
from toolkit.modeling.heads.base import counting_alone
from toolkit.modeling.pieces import Features, Piece, pieces_of, shadowed
from toolkit.modeling.recognizer_base import Recognizer
from toolkit.training import batch_norm

OF_RANK = "_of_rank_"
_STATISTICS = ("_mean", "_variance")


class _Done(Exception):
    """Leaves the model's forward pass where a stage ends."""

    def __init__(self, features: Features) -> None:
        self.features = features


class Stage:
    """One rank's run of pieces. The last stage also has the head."""

    def __init__(self, model: nn.Layer, number: int, count: int) -> None:
        if not isinstance(model, Recognizer) or model.backbone is None:
            _refuse(f"{type(model).__name__} is not one backbone followed by a head")
        pieces = [*pieces_of(model.backbone), Piece([model.head], lambda x, _: x)]
        owners = _owners(model, pieces)
        # Paddle cannot run a stage that learns nothing, so such pieces stay with a neighbour.
        starts = sorted({owners[id(parameter)] for parameter in model.parameters() if not parameter.stop_gradient})
        if len(starts) < count:
            _refuse(
                f"there are {count} ranks, but {type(model.backbone).__name__} and its head can be cut into only "
                f"{len(starts)} stage(s) with weights to train"
            )
        bounds = [0, *(int(run[0]) for run in np.array_split(starts, count)[1:]), len(pieces)]
        own = range(bounds[number], bounds[number + 1])
        self._model, self._pieces, self._ranks = model, pieces[own.start : own.stop], count
        self._foreign = {tensor for tensor, piece in owners.items() if piece not in own}
        self.is_last = number == count - 1

    def keep_own_weights(self) -> None:
        """Drop the other stages' weights, and give BatchNorm the statistics that it would have on each rank."""
        for layer in self._model.sublayers():
            for name, parameter in layer._parameters.items():
                if id(parameter) in self._foreign:
                    layer._parameters[name] = None
            for name, buffer in layer._buffers.items():
                if id(buffer) in self._foreign:
                    layer._buffers[name] = None
        self._norms = batch_norm.learning_layers(self._model)
        for layer in self._norms:
            for name in _STATISTICS:
                for rank in range(1, self._ranks):
                    layer.register_buffer(f"{name}{OF_RANK}{rank}", layer._parameters[name].detach().clone())

    def run(self, inputs: list[Tensor], received: Features | None) -> Features | dict[str, Tensor]:
        """The features for the next stage, or else the model's outputs.

        Every stage calls the model itself, which checks and arranges its input, with its pieces for a backbone.
        """
        is_called = False

        def backbone(clips: Features) -> Features:
            nonlocal is_called
            if is_called:
                _refuse(f"{type(self._model).__name__} calls its backbone more than once")
            is_called, features = True, clips if received is None else received
            for piece in self._pieces:
                features = piece.run(features, clips)
            if not self.is_last:
                raise _Done(features)
            return features

        try:
            with shadowed(self._model.backbone, "forward", backbone), counting_alone():
                return self._model(inputs, mode="train")
        except _Done as done:
            return done.features

    @contextmanager
    def statistics_of(self, rank: int | None) -> Iterator[None]:
        """Within the block, BatchNorm updates that rank's statistics. With None it updates copies."""
        slots = [(layer, name, layer._parameters[name]) for layer in self._norms for name in _STATISTICS if rank != 0]
        for layer, name, first in slots:
            layer._parameters[name] = first.clone() if rank is None else layer._buffers[f"{name}{OF_RANK}{rank}"]
        try:
            yield
        finally:
            for layer, name, first in slots:
                layer._parameters[name] = first


def _owners(model: Recognizer, pieces: Sequence[Piece]) -> dict[int, int]:
    """The number of the piece that uses each of the model's tensors, by their ids."""
    names = {id(tensor): key for key, tensor in model.state_dict().items()}
    owners: dict[int, int] = {}
    for number, piece in enumerate(pieces):
        for tensor in chain.from_iterable(layer.state_dict().values() for layer in piece.layers):
            if owners.setdefault(id(tensor), number) != number:
                _refuse(f"{names[id(tensor)]} is used in several parts of the model")
    in_backbone = dict.fromkeys(map(id, model.backbone.state_dict().values()), 0)
    if tied := in_backbone.keys() & map(id, model.head.state_dict().values()):
        _refuse(f"{min(names[tensor] for tensor in tied)} is used by both the backbone and the head")
    owners = in_backbone | owners
    if outside := [key for tensor, key in names.items() if tensor not in owners]:
        _refuse(f"{outside[0]} is in neither the backbone nor the head")
    return owners


def _refuse(reason: str) -> NoReturn:
    raise ConfigError(f"PARALLEL.strategy: pipeline cannot split this model: {reason}. Use sharded or data_parallel.")
