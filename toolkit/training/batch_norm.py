"""What training does to BatchNorm layers: splitting, synchronising, and settling their statistics."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache

import numpy as np
import paddle
from paddle import nn

from toolkit.runtime import ranks

Arrays = dict[str, np.ndarray]

_KINDS = (nn.BatchNorm, nn.BatchNorm1D, nn.BatchNorm2D, nn.BatchNorm3D, nn.SyncBatchNorm)
_STATISTICS = ("._mean", "._variance")


def learning_layers(model: nn.Layer) -> list[nn.Layer]:
    """The BatchNorm layers that now take statistics from the batch. A frozen one does not."""
    # In a pipeline, the layers of other ranks have no weights here.
    layers = (layer for layer in model.sublayers() if isinstance(layer, _KINDS) and layer._mean is not None)
    return [layer for layer in layers if layer.training and not layer._use_global_stats]


def statistics(arrays: Mapping[str, np.ndarray]) -> Arrays:
    """The running statistics among a model's weights, which are all that differs between ranks."""
    return {key: array for key, array in arrays.items() if key.endswith(_STATISTICS)}


def mean_statistics(by_rank: Sequence[Arrays], samples: Sequence[int]) -> Arrays:
    """A rank counts by the samples that it has seen, since one that saw none still has its initial values."""
    weights = samples if any(samples) else None
    return {
        key: np.average([arrays[key] for arrays in by_rank], axis=0, weights=weights).astype(first.dtype)
        for key, first in by_rank[0].items()
    }


@contextmanager
def kept_statistics(model: nn.Layer) -> Iterator[None]:
    """Undo what the block does to the running statistics."""
    tensors = [tensor for layer in learning_layers(model) for tensor in (layer._mean, layer._variance)]
    before = [tensor.numpy() for tensor in tensors]
    yield
    for tensor, value in zip(tensors, before, strict=True):
        tensor.set_value(value)


def split_batches(model: nn.Layer, splits: int) -> None:
    """Normalise each batch in `splits` parts, so that a large batch keeps the noise of a small one. 1 undoes it.

    Only the layers' class changes, so the optimizer and the checkpoints see the same weights under the same keys.
    """
    for layer in learning_layers(model):
        plain = vars(type(layer)).get("unsplit_class", type(layer))
        layer.__class__ = plain if splits == 1 else _split_class(plain, splits)


@cache
def _split_class(plain: type[nn.Layer], splits: int) -> type:
    def forward(layer: nn.Layer, x: paddle.Tensor) -> paddle.Tensor:
        # Runs of rows, not every n-th row: a 2D network's rows are frames, and a clip's belong together.
        rows = x.shape[0]
        parts = max(1, min(splits, rows // 2))
        sizes = [rows * (part + 1) // parts - rows * part // parts for part in range(parts)]
        return paddle.concat([plain.forward(layer, part) for part in paddle.split(x, sizes)])

    return type(f"Split{plain.__name__}", (plain,), {"forward": forward, "unsplit_class": plain})


def synchronise(model: nn.Layer) -> None:
    """Take statistics over all ranks. Paddle's own converter would also thaw the frozen layers."""
    wanted = {id(layer) for layer in learning_layers(model)}
    for parent in model.sublayers(include_self=True):
        for name, child in list(parent.named_children()):
            if id(child) in wanted:
                parent.add_sublayer(name, nn.SyncBatchNorm.convert_sync_batchnorm(child))


@paddle.no_grad()
def measure_statistics(model: nn.Layer, batches: Iterable[list[paddle.Tensor]]) -> None:
    """Precise BatchNorm: replace running averages with the mean and variance of `batches` on all ranks."""
    model.train()
    layers = learning_layers(model)
    model.eval()
    if not layers:
        return
    samples, moments = 0, [paddle.zeros([2, *layer._mean.shape], "float64") for layer in layers]
    with _last_batch_only(layers):
        for inputs in batches:
            model(inputs, mode="test")
            samples += len(inputs[0])
            for layer, total in zip(layers, moments, strict=True):
                mean = layer._mean.astype("float64")
                total.add_(paddle.stack([mean, layer._variance.astype("float64") + mean**2]) * len(inputs[0]))
    counts, sums = zip(*ranks.gather((samples, [total.numpy() for total in moments])), strict=True)
    if sum(counts) == 0:
        return
    for layer, by_rank in zip(layers, zip(*sums, strict=True), strict=True):
        mean, square = np.sum(by_rank, axis=0) / sum(counts)
        layer._mean.set_value(mean.astype("float32"))
        layer._variance.set_value(np.maximum(square - mean**2, 0).astype("float32"))


@contextmanager
def _last_batch_only(layers: list[nn.Layer]) -> Iterator[None]:
    momenta = [layer._momentum for layer in layers]
    for layer in layers:
        layer.training, layer._momentum = True, 0.0
    try:
        yield
    finally:
        for layer, momentum in zip(layers, momenta, strict=True):
            layer.training, layer._momentum = False, momentum
