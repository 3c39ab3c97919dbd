"""Paddle's real GradScaler, run on the CPU by lifting its device check."""

from contextlib import contextmanager
from types import SimpleNamespace

import numpy as np
import paddle
import pytest
from paddle.amp import grad_scaler
from paddle.amp.auto_cast import amp_global_state

from toolkit import ConfigError
from toolkit.config.training_keys import AmpKeys
from toolkit.errors import Stopped
from toolkit.training import run
from toolkit.training.precision import MixedPrecision, choose_precision

from support.saved_runs import checkpoints_of
from support.training import FAULTY, SMOOTH, difference, train


@pytest.fixture
def casts(monkeypatch):
    """The scaler believes in a GPU. Casting, which has no CPU kernels, only records what it was asked for."""
    gpu = SimpleNamespace(is_gpu_place=lambda: True)
    monkeypatch.setattr(grad_scaler, "_dygraph_tracer", lambda: SimpleNamespace(_expected_place=gpu))
    asked = []

    @contextmanager
    def auto_cast(level, dtype, custom_black_list):
        asked.append((level, dtype))
        with monkeypatch.context() as patch:
            patch.setattr(amp_global_state(), "amp_dtype", dtype)
            yield

    monkeypatch.setattr(paddle.amp, "auto_cast", auto_cast)
    monkeypatch.setattr(run, "choose_precision", lambda keys, device: MixedPrecision(keys))
    return asked


def weight_after(precision, gradients, clip=None):
    weight = paddle.create_parameter([1], "float32", default_initializer=paddle.nn.initializer.Constant(0))
    clipping = clip and paddle.nn.ClipGradByGlobalNorm(clip)
    optimizer = paddle.optimizer.Momentum(1.0, 0.0, parameters=[weight], grad_clip=clipping)
    for gradient in gradients:
        with precision.casting():
            loss = precision.scale((weight * gradient).sum())
        loss.backward()
        precision.step(optimizer)
        optimizer.clear_grad(set_to_zero=False)
    return weight.item()


@pytest.mark.parametrize(("gradient", "expected"), [(0.5, -0.5), (3.0, -1.0)])
def test_gradients_are_unscaled_before_they_are_clipped(casts, gradient, expected):
    assert weight_after(MixedPrecision(AmpKeys()), [gradient], clip=1.0) == pytest.approx(expected)


def test_an_overflow_skips_the_step_and_halves_the_scale(casts, capsys):
    precision = MixedPrecision(AmpKeys(init_loss_scaling=1024))
    assert weight_after(precision, [1.0, 1e37, 2.0]) == -3.0
    assert precision.state()["scale"] == 512
    assert capsys.readouterr().out == ""


def test_bfloat16_skips_overflows_without_a_scale(casts):
    precision = MixedPrecision(AmpKeys(dtype="bfloat16"))
    assert weight_after(precision, [1.0, np.inf, 2.0]) == -3.0
    assert precision.state() == {}


def test_a_scaled_run_gives_the_weights_of_a_plain_one(config, tmp_path, request):
    settings = [*SMOOTH, "DATASET.batch_size=2", "GRADIENT_ACCUMULATION.global_batch_size=4"]
    train(config, tmp_path / "plain", *settings)
    asked = request.getfixturevalue("casts")
    train(config, tmp_path / "scaled", *settings, amp=True, amp_level="O2")
    assert set(asked) == {("O2", "float16")}
    assert difference(tmp_path / "plain", tmp_path / "scaled") < 1e-6


def test_the_scale_survives_an_interruption(config, tmp_path, casts, monkeypatch):
    monkeypatch.setenv("FAULT", "nan_once 0 1")
    train(config, tmp_path, *FAULTY, "epochs=1", "AMP.init_loss_scaling=64", amp=True)
    monkeypatch.setenv("FAULT", "SIGTERM 0 1")
    with pytest.raises(Stopped):
        train(config, tmp_path, *FAULTY, amp=True, resume=True)
    monkeypatch.delenv("FAULT")
    cfg = train(config, tmp_path, *FAULTY, amp=True, resume=True)
    scaler = checkpoints_of(cfg).newest().extra["precision"]
    assert (scaler["scale"], scaler["incr_count"]) == (32, 5)


@pytest.mark.parametrize(("capability", "dtype"), [((6, 1), "float16"), ((7, 0), "bfloat16")])
def test_a_gpu_that_lacks_the_type_is_an_error(monkeypatch, capability, dtype):
    monkeypatch.setattr(paddle.device.cuda, "get_device_capability", lambda: capability)
    with pytest.raises(ConfigError, match=f"{dtype} needs a GPU of compute capability"):
        choose_precision(AmpKeys(dtype=dtype), "gpu")
