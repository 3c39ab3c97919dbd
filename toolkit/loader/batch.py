"""A batch as it leaves the loader: plain pixels, which the device mixes and normalises."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from toolkit.loader.mix import Blend
from toolkit.loader.pipeline.inputs import Inputs
from toolkit.runtime.transfer import to_device

if TYPE_CHECKING:
    from paddle import Tensor

PADDING = -1


class StepShape(NamedTuple):
    """What one step of a multigrid cycle trains on. The batch size is that of one rank."""

    batch_size: int
    frames: int
    crop: int


class Failure(NamedTuple):
    """A sample that could not be read."""

    index: int  # type: ignore[assignment]  # Hides tuple.index, which nothing needs here.
    path: str
    reason: str

    @classmethod
    def of(cls, index: int, path: str, error: Exception) -> "Failure":
        return cls(index, path, str(error).removeprefix(f"{path}: "))


@dataclass(eq=False)
class Batch:
    """Unreadable samples are in `failures` and in none of the arrays, so a batch may be short or empty."""

    pixels: np.ndarray  # [samples, views, frames, height, width, 3], or [samples, views, width] for plain arrays.
    labels: np.ndarray
    indices: np.ndarray
    inputs: Inputs
    failures: list[Failure] = field(default_factory=list)
    blend: Blend | None = None

    def __len__(self) -> int:
        return len(self.labels)

    def to_model(self) -> list["Tensor"]:
        """`[*inputs, label]`, or `[*inputs, label_a, label_b, lam]` under mixing. A label is a class id, or a 0/1 row.

        A sample's views follow each other in time, as in `dataset[i]`. SlowFast's are rows of their own.
        """

        views = self.pixels.shape[1] if self.inputs.stacks_views else 1
        clips = to_device(self._as_clips(views))
        labels = np.repeat(self.labels, views, axis=0)
        labels = labels[:, None] if labels.ndim == 1 else labels.astype(np.float32)
        if self.blend is None:
            return [*self.inputs.tensors(clips), to_device(labels)]
        partners = (self.blend.partners[:, None] * views + np.arange(views)).ravel()
        mixed = replace(self.blend, partners=partners).apply(clips)
        weights = np.full((len(labels), 1), self.blend.weight, np.float32)
        return [*self.inputs.tensors(mixed), *map(to_device, (labels, labels[partners], weights))]

    def view_chunks(self, size: int) -> Iterator[tuple[list["Tensor"], np.ndarray]]:
        """Unmixed model inputs of at most `size` single views, each time with the batch row of every view."""

        clips = self._as_clips(self.pixels.shape[1])
        rows = np.repeat(np.arange(len(self)), self.pixels.shape[1])
        for start in range(0, len(rows), max(size, 1)):
            chunk = slice(start, start + size)
            yield self.inputs.tensors(to_device(clips[chunk])), rows[chunk]

    def padded(self) -> "Batch":
        """This batch, or one blank sample that counts for nothing, so that an idle rank still joins collectives."""
        if len(self):
            return self
        nothing = np.array([PADDING], np.int64)
        blend = self.blend and Blend(np.zeros(1, np.int64), weight=1.0)
        pixels = np.zeros((1, *self.pixels.shape[1:]), self.pixels.dtype)
        labels = np.full((1, *self.labels.shape[1:]), PADDING, np.int64)
        return replace(self, pixels=pixels, labels=labels, indices=nothing, blend=blend)

    def _as_clips(self, per_sample: int) -> np.ndarray:
        samples, views, frames, *picture = self.pixels.shape
        return self.pixels.reshape([samples * per_sample, views * frames // per_sample, *picture])
