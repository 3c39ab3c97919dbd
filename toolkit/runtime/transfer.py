"""Copies to the device that do not make the host wait."""

from typing import TYPE_CHECKING

from numpy.typing import ArrayLike

if TYPE_CHECKING:
    import paddle


def to_device(values: ArrayLike, dtype: "paddle.dtype | str | None" = None) -> "paddle.Tensor":
    """`paddle.to_tensor` for whatever is made at every step.

    On a GPU that function waits for all queued work while it holds the GIL, which also stops the loader's threads. A
    copy from pinned memory joins the queue instead, and Paddle keeps the memory until the copy is done.
    """
    import paddle

    if not (paddle.in_dynamic_mode() and paddle.device.get_device().startswith("gpu")):
        return paddle.to_tensor(values, dtype)
    tensor = paddle.to_tensor(values, place=paddle.CUDAPinnedPlace()).cuda(blocking=False)
    return tensor if dtype is None else tensor.astype(dtype)
