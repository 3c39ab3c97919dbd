"""The temporal shift as a convolution, which ONNX Runtime can run on bytes between two others."""

from contextlib import AbstractContextManager
from unittest import mock

import numpy as np
import paddle
from paddle import Tensor
from paddle.nn import functional as F


def shifting_by_convolution() -> AbstractContextManager[object]:
    return mock.patch.object(paddle._C_ops, "temporal_shift", _shift)


def _shift(x: Tensor, frames: int, ratio: float, _data_format: str) -> Tensor:
    """Each channel has a filter along time that picks one frame.

    Quantised convolutions run channels-last. There all four transpositions cancel, and the shift is one pass.
    """
    channels, height, width = x.shape[1:]
    first, second = (int(np.float32(count * channels) * np.float32(ratio)) for count in (1, 2))
    filters = np.zeros((channels, 1, 3, 1), np.float32)
    filters[:first, 0, 0] = filters[first:second, 0, 2] = filters[second:, 0, 1] = 1
    clips = x.transpose([0, 2, 3, 1]).reshape([-1, frames, height * width, channels]).transpose([0, 3, 1, 2])
    shifted = F.conv2d(clips, paddle.to_tensor(filters), padding=[1, 0], groups=channels)
    return shifted.transpose([0, 2, 3, 1]).reshape([-1, height, width, channels]).transpose([0, 3, 1, 2])
