"""Turn pixels into the `results["imgs"]` that PaddleVideo has at one point of a pipeline, and back."""

from typing import Any

import numpy as np
from PIL import Image

from toolkit.loader.pipeline.inputs import Axes, Pixels, axis_order
from toolkit.loader.pipeline.op import Outline

_ALL_AXES: tuple[Axes, ...] = ("thwc", "tchw", "cthw")


def to_imgs(frames: np.ndarray, point: Outline) -> Any:
    """What PaddleVideo would hold, for frames `[T, H, W, 3]`."""
    if point.container == "images" and frames.dtype == np.uint8:
        return [Image.fromarray(frame) for frame in frames]
    if point.container in ("images", "arrays"):
        return list(frames)
    if not point.floats:
        return frames.transpose(axis_order("thwc", point.layout.axes))
    pathways = point.layout.item(frames[None])
    if point.container == "tensor":
        import paddle

        pathways = [paddle.to_tensor(pathway, place="cpu") for pathway in pathways]
    return pathways[0] if point.layout.slow_alpha is None else pathways


def from_imgs(imgs: Any, layout: Pixels) -> tuple[np.ndarray, Axes | None]:
    """Frames `[T, H, W, 3]` in pixel units, and the order of axes if the op chose another."""
    if layout.slow_alpha is not None:
        imgs = _fast_pathway(imgs, layout)
    is_list = isinstance(imgs, list | tuple)
    array = _stacked(imgs) if is_list else np.asarray(imgs)
    axes = _axes_of(array, layout.axes)
    frames = array.transpose(axis_order(axes, "thwc"))
    if (layout.mean, layout.std) != (Pixels.mean, Pixels.std):
        frames = frames * np.array(layout.std, np.float32) + np.array(layout.mean, np.float32)
    # A copy, because later ops write in place and the user's op may have returned an array that it keeps.
    frames = np.array(frames, np.uint8 if frames.dtype == np.uint8 else np.float32, order="C")
    return frames, None if axes == layout.axes else axes


def _stacked(imgs: list[Any] | tuple[Any, ...]) -> np.ndarray:
    frames = [np.asarray(each.convert("RGB") if isinstance(each, Image.Image) else each) for each in imgs]
    shapes = {frame.shape for frame in frames}
    if len(shapes) != 1:
        raise ValueError(f'results["imgs"] must hold frames of one size, and has the shapes {sorted(shapes)}.')
    return np.stack(frames)


def _axes_of(array: np.ndarray, expected: Axes) -> Axes:
    if array.ndim == 4 and array.size:
        for axes in (expected, *_ALL_AXES):
            if array.shape[axes.index("c")] == 3:
                return axes
    raise ValueError(f'results["imgs"] must hold RGB frames, and has the shape {array.shape}.')


def _fast_pathway(imgs: Any, layout: Pixels) -> np.ndarray:
    slow, fast = (np.asarray(pathway) for pathway in imgs)
    derived = fast[:, layout.slow_frames(fast.shape[1])]
    if slow.shape != derived.shape or not np.allclose(slow, derived, atol=1e-5):
        raise ValueError("the slow pathway is no longer a part of the fast one. Put this op before PackOutput.")
    return fast
