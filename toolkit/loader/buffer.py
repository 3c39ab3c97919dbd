"""The pixels of one batch, which several workers fill in place."""

import threading

import numpy as np

from toolkit.errors import ConfigError, DataError
from toolkit.loader.batch import Batch, Failure
from toolkit.loader.dataset import Dataset
from toolkit.loader.order import Step

# For the stand-in of an empty batch, when the pipeline leaves the size to its sources.
_BLANK_SIDE = 224
_ADD_A_CROP = "add a crop, such as CenterCrop"


class BatchBuffer:
    """The first clip to arrive sets the shape."""

    def __init__(self, dataset: Dataset, step: Step) -> None:
        self.dataset = dataset
        self.step = step
        self.indices: list[int] = step.indices.tolist()
        self._inputs = dataset.pipeline.inputs
        self._pixels: np.ndarray | None = None
        self._first_row = 0
        self._failures: dict[int, Failure] = {}
        self._lock = threading.Lock()

    def fill(self, row: int) -> None:
        index = self.indices[row]
        try:
            clip = self.dataset.clip(index, self.step.epoch, self.step.shape)
        except DataError as error:
            self._failures[row] = Failure.of(index, self.dataset.path(index), error)
        else:
            self._inputs = clip.inputs
            self.put(row, clip.pixels)

    def put(self, row: int, clip: np.ndarray) -> None:
        with self._lock:
            if self._pixels is None:
                self._pixels, self._first_row = np.empty((len(self.indices), *clip.shape), clip.dtype), row
            if clip.shape != self._pixels.shape[1:]:
                this, first = (self.dataset.path(self.indices[place]) for place in (row, self._first_row))
                remedy = "pad sequences, as AutoPadding does" if self.dataset.pipeline.reads else _ADD_A_CROP
                raise ConfigError(
                    f"{this} gives a clip of shape {clip.shape}, but {first} one of {self._pixels.shape[1:]}. "
                    f"A batch needs one shape: {remedy}, or use a batch size of 1."
                )
            # A user's op may make floats of only some clips.
            self._pixels = self._pixels.astype(np.result_type(self._pixels, clip), copy=False)
            self._pixels[row] = clip

    def batch(self) -> Batch:
        """Call once every row has been filled."""
        failed = sorted(self._failures)
        indices = np.delete(self.step.indices, failed)
        if self._pixels is None:
            pixels = np.empty((0, 1, *self._blank_shape()), np.float32)
        else:
            pixels = np.delete(self._pixels, failed, axis=0) if failed else self._pixels
        failures = [self._failures[row] for row in failed]
        return Batch(pixels, self.dataset.labels[indices], indices, self._inputs, failures)

    def _blank_shape(self) -> tuple[int, ...]:
        if shape := self.step.shape:
            return shape.frames, shape.crop, shape.crop, 3
        if example := self.dataset.pipeline.example:
            return self.dataset.pipeline.run(example(0), np.random.default_rng(0)).pixels.shape[1:]
        return tuple(side or _BLANK_SIDE for side in self.dataset.pipeline.view_shape)
