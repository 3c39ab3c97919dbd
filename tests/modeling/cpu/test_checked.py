"""Paddle's own kernels take over wherever ours have not been checked."""

import platform

import numpy as np
import paddle
import pytest

from toolkit.modeling.cpu import checked, onednn

from support.resnets import noise, scores, tiny_resnet

pytestmark = pytest.mark.skipif(onednn.library() is None, reason="this Paddle has no oneDNN")

UNCHECKED = {
    "a newer Paddle": (paddle, "__version__", "3.4.0"),
    "a nightly Paddle": (paddle, "__version__", "0.0.0"),
    "another oneDNN": (checked, "CHECKED_VERSIONS", {(series, "3.0") for series, _ in checked.CHECKED_VERSIONS}),
    "Arm": (platform, "machine", lambda: "aarch64"),
    "Windows": (platform, "system", lambda: "Windows"),
}


@pytest.fixture(autouse=True)
def fresh_choice():
    yield
    onednn.library.cache_clear()


@pytest.mark.parametrize("change", UNCHECKED.values(), ids=UNCHECKED)
def test_a_model_runs_on_paddles_kernels(change, monkeypatch):
    clips = noise(2, 4, 3, 16, 16)
    expected = scores(tiny_resnet(), clips)
    monkeypatch.delenv("REELKIT_ONEDNN", raising=False)
    monkeypatch.setattr(*change)
    onednn.library.cache_clear()
    model = tiny_resnet()
    assert onednn.library() is None and not onednn.has_bfloat16()
    assert not [layer for layer in model.sublayers() if "modeling.cpu" in type(layer).__module__]
    np.testing.assert_allclose(scores(model, clips), expected, atol=1e-4)


def test_an_unchecked_version_is_named_and_can_be_tried(monkeypatch, caplog):
    monkeypatch.delenv("REELKIT_ONEDNN", raising=False)
    monkeypatch.setattr(paddle, "__version__", "3.4.0")
    assert checked.open_checked_library() is None
    assert "not been checked against Paddle 3.4" in caplog.text
    monkeypatch.setenv("REELKIT_ONEDNN", "1")
    assert checked.open_checked_library() is not None
