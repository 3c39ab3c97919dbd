"""Kernels stay inside their buffers, also where channels do not fill a vector."""

import numpy as np
import pytest

from toolkit.modeling.cpu import onednn

from support.resnets import noise, tiny_resnet

pytestmark = pytest.mark.skipif(onednn.library() is None, reason="this Paddle has no oneDNN")

GUARD, PATTERN = 1 << 18, 0xA5


@pytest.mark.parametrize("bfloat16", [False, True])
@pytest.mark.parametrize(("depth", "width"), [(50, 2), (50, 6), (18, 8), (18, 24), (50, 16)])
def test_no_kernel_writes_past_a_buffer(depth, width, bfloat16, monkeypatch):
    aligned, guards = onednn.aligned, []

    def guarded(size):
        whole = aligned(size + GUARD)
        guards.append(whole[size:])
        guards[-1][:] = PATTERN
        return whole[:size]

    monkeypatch.setattr(onednn, "aligned", guarded)
    net = tiny_resnet(depth=depth, width=width, blocks=[1, 1, 1], cpu_bfloat16=bfloat16).backbone
    net(noise(4, 3, 224, 224)).sum().backward()
    assert guards
    assert all(np.all(guard == PATTERN) for guard in guards)
