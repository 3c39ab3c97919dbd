"""bfloat16 on a CPU; and for GPUs, Paddle's real GradScaler, run on the CPU by lifting its device check."""

from contextlib import contextmanager
from types import SimpleNamespace

import numpy as np
import paddle
import pytest
from paddle.amp import grad_scaler
from paddle.amp.auto_cast import _update_list, amp_global_state

from toolkit import ConfigError
from toolkit.config.training_keys import AmpKeys
from toolkit.errors import JobError, Stopped
from toolkit.modeling.cpu import onednn
from toolkit.training import run
from toolkit.training.precision import MixedPrecision, Outcome, choose_precision

from support.saved_runs import checkpoints_of
from support.tiny import read_metrics, write_config
from support.training import FAULTY, SMOOTH, difference, last_weights, train

needs_bfloat16 = pytest.mark.skipif(not onednn.has_bfloat16(), reason="this CPU has no bfloat16")


@pytest.fixture
def casts(monkeypatch):
    """The scaler believes in a GPU. Casting, which has no CPU kernels, only records what it was asked for."""
    gpu = SimpleNamespace(is_gpu_place=lambda: True)
    monkeypatch.setattr(grad_scaler, "_dygraph_tracer", lambda: SimpleNamespace(_expected_place=gpu))
    asked = []

    @contextmanager
    def auto_cast(level, dtype, custom_white_list, custom_black_list):
        asked.append((level, dtype, "conv3d" in _update_list(custom_white_list, custom_black_list, level, dtype)[0]))
        with monkeypatch.context() as patch:
            patch.setattr(amp_global_state(), "amp_dtype", dtype)
            yield

    monkeypatch.setattr(paddle.amp, "auto_cast", auto_cast)
    monkeypatch.setattr(run, "choose_precision", lambda keys, device: MixedPrecision(keys))
    yield asked
    paddle.nn.clip._clip_by_global_norm_using_mp_type(False)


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
    assert set(asked) == {("O2", "float16", True)}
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


@pytest.mark.parametrize(("fp32_ops", "cast"), [([], True), (["conv3d"], False)])
def test_3d_convolutions_are_cast_unless_kept_in_fp32(casts, fp32_ops, cast):
    with MixedPrecision(AmpKeys(fp32_ops=fp32_ops)).casting():
        assert casts == [("O1", "float16", cast)]


def test_the_scale_has_a_floor(casts):
    precision = MixedPrecision(AmpKeys(init_loss_scaling=4))
    assert weight_after(precision, [np.nan] * 5) == 0
    assert precision.state()["scale"] == 1


@pytest.fixture
def bad_gradients(monkeypatch):
    """The loss stays finite. Set `left` to the number of updates whose gradients overflow."""
    fault, step = SimpleNamespace(left=np.inf), MixedPrecision.step

    def spoilt(self, optimizer):
        if fault.left:
            fault.left -= 1
            optimizer._parameter_list[0].grad.detach().fill_(np.inf)
        return step(self, optimizer)

    monkeypatch.setattr(MixedPrecision, "step", spoilt)
    return fault


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ([], "never updated"),
        (["AMP.init_loss_scaling=2", "max_nonfinite_steps=2"], "diverged"),
        (["AMP.dtype=bfloat16", "DATASET.batch_size=2", "GRADIENT_ACCUMULATION.global_batch_size=4"], "diverged"),
    ],
)
def test_a_run_that_never_updates_has_no_best_weights(config, tmp_path, casts, bad_gradients, settings, message):
    with pytest.raises(JobError, match=message):
        train(config, tmp_path, "epochs=2", *settings, amp=True, validate=True)
    assert not list(tmp_path.glob("*_best.pdparams"))


def test_an_epoch_spent_on_finding_the_scale_is_no_error(config, tmp_path, casts, bad_gradients):
    bad_gradients.left = 4
    train(config, tmp_path, "epochs=2", "max_nonfinite_steps=2", amp=True, validate=True)
    assert ["val_top1" in row for row in read_metrics(tmp_path)] == [False, True]


def half_weight(gradient):
    weight = paddle.nn.Linear(1, 1).to(dtype="float16").weight
    (weight.astype("float32") * gradient).sum().backward()
    assert weight.grad.dtype == paddle.float16
    return weight


def test_o2_unscales_and_clips_in_fp32(casts):
    precision, seen = MixedPrecision(AmpKeys(level="O2")), []
    weight = half_weight(2.0**-14)
    optimizer = paddle.optimizer.Momentum(1.0, parameters=[weight])
    optimizer.step = lambda: seen.append(weight.grad.item()) or optimizer._set_auxiliary_var("found_inf", False)
    assert precision.step(optimizer) is Outcome.UPDATED
    assert seen == [2.0**-30]  # Zero in float16.


def test_o2_sums_the_norm_of_half_gradients_in_fp32(casts):
    MixedPrecision(AmpKeys(level="O2")).prepare(paddle.nn.Linear(1, 1))
    assert paddle.nn.clip._squared_l2_norm(half_weight(300.0).grad).item() == 90000


def test_the_average_is_given_the_master_weights(config, tmp_path, monkeypatch):
    def masters(optimizer, model):
        return {"head.fc.bias": paddle.full_like(model.head.fc.bias, 7)}

    monkeypatch.setattr("toolkit.training.learner.master_weights", masters)
    train(config, tmp_path, "epochs=1", "EMA.decay=0.001")
    np.testing.assert_allclose(last_weights(tmp_path)["head.fc.bias"], 7, rtol=1e-6)


@needs_bfloat16
def test_a_cpu_learns_in_bfloat16_and_resumes_exactly(tmp_path, monkeypatch, caplog):
    config = write_config(tmp_path, resnet=True)
    settings = [*FAULTY, "MODEL.backbone.width=8", "MODEL.head.in_channels=64", "epochs=8"]
    settings += ["OPTIMIZER.grad_clip=0.2", "OPTIMIZER.learning_rate.boundaries=[6]"]
    train(config, tmp_path / "fp32", *settings)
    train(config, tmp_path / "whole", *settings, amp=True)
    assert "runs in fp32" not in caplog.text
    losses = [row["train_loss"] for row in read_metrics(tmp_path / "whole")]
    assert losses[-1] < losses[0] / 2
    assert difference(tmp_path / "fp32", tmp_path / "whole") > 1e-4
    weights = last_weights(tmp_path / "whole").values()
    assert all(array.dtype == np.float32 and (array.view(np.uint32) & 0xFFFF).any() for array in weights)

    monkeypatch.setenv("FAULT", "SIGTERM 0 5")
    with pytest.raises(Stopped):
        train(config, tmp_path / "parts", *settings, amp=True)
    monkeypatch.delenv("FAULT")
    train(config, tmp_path / "parts", *settings, amp=True, resume=True)
    assert difference(tmp_path / "whole", tmp_path / "parts") == 0


@needs_bfloat16
def test_a_model_that_cannot_use_bfloat16_says_so_once(caplog):
    precision = choose_precision(AmpKeys(), "cpu")
    for _ in range(2):
        with precision.casting():
            paddle.nn.Linear(2, 2)(paddle.ones([1, 2]))
    assert caplog.text.count("training runs in fp32") == 1


def test_a_cpu_without_bfloat16_warns(monkeypatch, caplog):
    monkeypatch.setattr(onednn, "has_bfloat16", lambda: False)
    assert choose_precision(AmpKeys(), "cpu").name == "fp32"
    assert "training runs in fp32" in caplog.text
