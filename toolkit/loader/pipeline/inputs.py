"""What a pipeline makes and a model takes: pixels, or plain arrays."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, Protocol

import numpy as np

from toolkit.errors import DataError
from toolkit.runtime.transfer import to_device

if TYPE_CHECKING:
    import paddle

Axes = Literal["tchw", "cthw", "thwc"]


class ClipShape(NamedTuple):
    """The frame count and the height that multigrid asks of a clip."""

    frames: int
    crop: int


def axis_order(source: str, target: str) -> list[int]:
    """The transposition that turns the axes `source` into the axes `target`."""
    return [source.index(axis) for axis in target]


class Inputs(Protocol):
    """How the raw views that a pipeline makes become a model's tensors. It runs on the device, and inside exports."""

    @property
    def stacks_views(self) -> bool:
        """Whether an item's views are a leading axis, as for SlowFast, or follow each other in time."""

    def item(self, views: np.ndarray) -> list[np.ndarray]:
        """The float32 arrays that `dataset[i]` holds, from one sample's views."""

    def tensors(self, views: paddle.Tensor) -> list[paddle.Tensor]:
        """The model's inputs, with a row for each view. Traceable with a free number of views."""

    def to_dict(self) -> dict[str, Any]: ...


@dataclass(frozen=True)
class Arrays:
    """Float32 arrays of fixed shapes. They travel end to end in one row, so a view is one array for every engine."""

    shapes: Mapping[str, tuple[int, ...]]
    stacks_views = True

    @property
    def width(self) -> int:
        return sum(map(math.prod, self.shapes.values()))

    @property
    def view_shape(self) -> tuple[int | None, ...]:
        return (self.width,)

    def pack(self, arrays: Mapping[str, np.ndarray]) -> np.ndarray:
        """`[V, width]`, from arrays with a leading axis of views."""
        rows = [arrays[name].reshape(-1, math.prod(shape)) for name, shape in self.shapes.items()]
        return np.concatenate(rows, axis=1, dtype=np.float32)

    def item(self, views: np.ndarray) -> list[np.ndarray]:
        return [array[0] if len(views) == 1 else array for array in self.tensors(views)]

    def tensors(self, views: paddle.Tensor) -> list[paddle.Tensor]:
        start, arrays = 0, []
        for shape in self.shapes.values():
            arrays.append(views[:, start : start + math.prod(shape)].reshape([-1, *shape]))
            start += math.prod(shape)
        return arrays

    def to_dict(self) -> dict[str, Any]:
        return {"arrays": [[name, list(shape)] for name, shape in self.shapes.items()]}


@dataclass(frozen=True)
class WholeArray:
    """One float32 array that travels in its own shape, so that an axis of None can follow the sample."""

    name: str
    view_shape: tuple[int | None, ...]
    stacks_views = True

    def pack(self, arrays: Mapping[str, np.ndarray]) -> np.ndarray:
        views = np.ascontiguousarray(arrays[self.name], np.float32)
        shape, wanted = views.shape[1:], self.view_shape
        if len(shape) != len(wanted) or any(side not in (None, own) for side, own in zip(wanted, shape, strict=True)):
            sides = ", ".join(str(side or "any") for side in wanted)
            raise DataError(
                f"the pipeline makes a {self.name} of {list(shape)} from it, and the model takes [{sides}]."
            )
        return views

    def item(self, views: np.ndarray) -> list[np.ndarray]:
        return [views[0] if len(views) == 1 else views]

    def tensors(self, views: paddle.Tensor) -> list[paddle.Tensor]:
        return [views]

    def to_dict(self) -> dict[str, Any]:
        return {"arrays": [[self.name, list(self.view_shape)]]}


@dataclass(frozen=True)
class Pixels:
    """Views of `[frames, height, width, 3]`.

    `mean` and `std` are in pixel units. With `slow_alpha`, a slow pathway of every alpha-th frame comes first.
    """

    mean: tuple[float, ...] = (0.0, 0.0, 0.0)
    std: tuple[float, ...] = (1.0, 1.0, 1.0)
    axes: Axes = "tchw"
    slow_alpha: int | None = None

    @property
    def stacks_views(self) -> bool:
        return self.slow_alpha is not None

    def to_dict(self) -> dict[str, Any]:
        return {**asdict(self), "mean": list(self.mean), "std": list(self.std)}

    def slow_frames(self, frames: int) -> np.ndarray:
        """Which of a clip's frames the slow pathway sees."""
        return np.linspace(0, frames - 1, max(frames // (self.slow_alpha or 1), 1)).astype(np.int64)

    def item(self, pixels: np.ndarray) -> list[np.ndarray]:
        if not self.stacks_views:
            pixels = pixels.reshape(1, -1, *pixels.shape[2:])
        pathways = self.arrays(pixels)
        return [pathway[0] for pathway in pathways] if len(pixels) == 1 else pathways

    def arrays(self, pixels: np.ndarray) -> list[np.ndarray]:
        """A model's inputs from pixels `[N, T, H, W, 3]`, in NumPy."""
        clips = pixels.transpose(self._order()).astype(np.float32, order="C")
        clips -= self._per_channel(self.mean)
        clips /= self._per_channel(self.std)
        if self.slow_alpha is None:
            return [clips]
        return [clips.take(self.slow_frames(pixels.shape[1]), axis=self._time_axis()), clips]

    def tensors(self, pixels: paddle.Tensor) -> list[paddle.Tensor]:
        import paddle

        if paddle.in_dynamic_mode() and pixels.place.is_cpu_place() and not pixels.is_dist():
            # Paddle's CPU broadcasting is many times slower than NumPy's.
            return [paddle.to_tensor(array, place=pixels.place) for array in self.arrays(pixels.numpy())]
        clips = pixels.astype("float32").transpose(self._order())
        clips = (clips - to_device(self._per_channel(self.mean))) / to_device(self._per_channel(self.std))
        if self.slow_alpha is None:
            return [clips]
        slow_frames = to_device(self.slow_frames(pixels.shape[1]))
        return [paddle.gather(clips, slow_frames, axis=self._time_axis()), clips]

    def _order(self) -> list[int]:
        return axis_order("nthwc", "n" + self.axes)

    def _time_axis(self) -> int:
        return 1 + self.axes.index("t")

    def _per_channel(self, values: tuple[float, ...]) -> np.ndarray:
        return np.array(values, np.float32).reshape([3 if axis == "c" else 1 for axis in "n" + self.axes])


@dataclass(frozen=True)
class Clip:
    """One sample: pixels `[V, T, H, W, 3]`, uint8 unless a user's op made them float32; or views of plain arrays."""

    pixels: np.ndarray
    inputs: Inputs
