"""What would be asked of a GPU, seen on a CPU that poses as one."""

import numpy as np
import paddle
import pytest

from toolkit.loader.pipeline.inputs import Pixels
from toolkit.modeling.backbones.swin_windows import Windows, offset_rows
from toolkit.runtime.transfer import to_device


@pytest.fixture
def copies(monkeypatch):
    """The place that each new tensor was made in, and whether each copy to the GPU blocks."""
    seen, to_tensor = [], paddle.to_tensor

    def made(values, dtype=None, place=None):
        seen.append(place)
        return to_tensor(values, dtype)

    monkeypatch.setattr(paddle.device, "get_device", lambda: "gpu:0")
    monkeypatch.setattr(paddle, "CUDAPinnedPlace", lambda: "pinned")
    monkeypatch.setattr(paddle, "to_tensor", made)
    monkeypatch.setattr(paddle.Tensor, "cuda", lambda self, blocking=True: seen.append(blocking) or self)
    return seen


def test_a_copy_to_a_gpu_is_pinned_and_does_not_block(copies):
    tensor = to_device(np.arange(3), "float32")
    assert copies == ["pinned", False]
    assert (tensor.dtype, tensor.tolist()) == (paddle.float32, [0, 1, 2])


def test_swins_masks_and_offsets_do_not_wait(copies):
    Windows([4, 4, 4], [2, 2, 2], shifted=True)
    offset_rows([2, 2, 2], 8)
    assert copies == ["pinned", False] * 2


def test_the_mean_and_deviation_do_not_wait(copies, monkeypatch):
    inputs, pixels = Pixels((1, 2, 3), (2, 2, 2), slow_alpha=2), np.full((1, 4, 2, 2, 3), 9, np.uint8)
    clips = paddle.full(pixels.shape, 9, "uint8")
    monkeypatch.setattr(type(clips.place), "is_cpu_place", lambda _: False)
    np.testing.assert_equal([tensor.numpy() for tensor in inputs.tensors(clips)], inputs.arrays(pixels))
    assert copies == ["pinned", False] * 3
