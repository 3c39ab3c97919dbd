"""Running a descriptor's network."""

from collections.abc import Sequence

import numpy as np
import paddle
from paddle import nn

from toolkit.fitting.descriptors.base import NetworkDescriptor
from toolkit.modeling.cpu.convolution import accelerate_convolutions
from toolkit.modeling.cpu.linear import accelerate_linears
from toolkit.modeling.layers import freeze

_NUMBERS_AT_ONCE = 8 * 224 * 224 * 3  # Larger calls run no faster.


def frozen_network(descriptor: NetworkDescriptor) -> nn.Layer:
    network = descriptor.network()
    freeze(network)
    accelerate_convolutions(network)
    accelerate_linears(network)
    network.eval()
    return network


def run_network(network: nn.Layer, clips: Sequence[np.ndarray]) -> np.ndarray:
    size = max(_NUMBERS_AT_ONCE // clips[0].size, 1)
    batches = (np.array(clips[start : start + size], np.float32) for start in range(0, len(clips), size))
    with paddle.no_grad():
        return np.concatenate([network(paddle.to_tensor(batch)).numpy() for batch in batches])
