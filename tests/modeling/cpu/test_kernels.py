"""The oneDNN forms against Paddle's own operations."""

import gc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import paddle
import pytest
from paddle import nn

from toolkit.modeling import layers
from toolkit.modeling.cpu import onednn, ops, pointwise, residual, rounding, unfolded, winograd
from toolkit.modeling.cpu.autograd import Gradients
from toolkit.modeling.cpu.convolution import accelerate_convolutions
from toolkit.modeling.cpu.linear import accelerate_linears

from support.resnets import noise, scores, tiny_resnet

pytestmark = pytest.mark.skipif(onednn.library() is None, reason="this Paddle has no oneDNN")


@pytest.fixture(autouse=True)
def spoilt_memory(monkeypatch):
    """New buffers and their surroundings hold NaN, so that a kernel cannot read or leave any of it unnoticed."""
    aligned = onednn.aligned

    def spoilt(size):
        whole = aligned(size + 512)
        whole[:] = 0xFF
        return whole[256:-256]

    monkeypatch.setattr(onednn, "aligned", spoilt)


@pytest.fixture
def calls(monkeypatch):
    """The convolutions that ran on oneDNN."""
    seen, convolve = [], ops.convolve
    monkeypatch.setattr(ops, "convolve", lambda *args, **kwargs: seen.append(args[1]) or convolve(*args, **kwargs))
    return seen


def outcome(make, shape, *, training=True, to_input=True):
    """The output, the gradients of two accumulated steps, and the state afterwards."""
    paddle.seed(0)
    layer, x = make(), noise(*shape)
    for name, value in layer.state_dict().items():
        if value.ndim == 1:
            value.set_value(0.2 * noise(*value.shape, seed=len(name)).abs() + (0.1 if "bias" in name else 0.7))
    layer.train() if training else layer.eval()
    x.stop_gradient = not to_input
    for _ in range(2):
        y = layer(x)
        (y * noise(*y.shape, seed=1)).sum().backward()
    gradients = {f"{name} gradient": value.grad for name, value in [("input", x), *layer.named_parameters()]}
    return {
        name: np.array(value)
        for name, value in {"y": y, **gradients, **layer.state_dict()}.items()
        if value is not None
    }


def stock_outcome(*arguments, **options):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(onednn, "library", lambda: None)
        return outcome(*arguments, **options)


def assert_same(ours, stock):
    assert ours.keys() == stock.keys()
    for name, expected in stock.items():
        np.testing.assert_allclose(ours[name], expected, atol=2e-4 * np.abs(expected).max(), err_msg=name)


RESNETS = {
    "tsm": ({"blocks": [2, 1]}, (8, 3, 20, 24)),
    "uneven shift": ({"width": 6, "num_seg": 3}, (6, 3, 16, 16)),
    "pp-tsm, odd size": ({"name": "ResNetTweaksTSM", "depth": 50, "blocks": [1, 1, 1]}, (4, 3, 37, 33)),
    "bottlenecks": ({"depth": 50, "blocks": [2, 1], "width": 4}, (8, 3, 20, 28)),
    "one frame": ({"blocks": [2], "num_seg": 1, "shift_ratio": 0.25}, (3, 3, 16, 16)),
    "one shifted channel": ({"depth": 50, "blocks": [2], "width": 4, "shift_ratio": 0.3}, (8, 3, 16, 16)),
    "nhwc": ({"data_format": "NHWC", "width": 16}, (8, 20, 24, 3)),
    "resnext": ({"name": "ResNeXt", "depth": 50, "groups": 4, "group_width": 2}, (3, 3, 18, 18)),
    "frozen": ({"frozen_stages": 1}, (4, 3, 16, 16)),
    "one pixel at the end": ({"name": "ResNetD", "blocks": [1, 1, 1]}, (9, 3, 16, 16)),
}


@pytest.mark.parametrize(("options", "shape"), RESNETS.values(), ids=RESNETS)
@pytest.mark.parametrize("training", [True, False], ids=["training", "eval with input gradient"])
def test_a_resnet_has_paddles_values_gradients_and_statistics(options, shape, training, calls):
    arguments = {"make": lambda: tiny_resnet(**options).backbone, "shape": shape, "training": training}
    stock = stock_outcome(**arguments, to_input=not training)
    assert not calls
    assert_same(outcome(**arguments, to_input=not training), stock)
    assert calls


@pytest.mark.parametrize("shape", [(4, 3, 20, 28), (48, 3, 12, 4)])
def test_winograds_method_has_paddles_values_and_gradients(shape, monkeypatch):
    def make():
        return tiny_resnet(blocks=[1], width=128).backbone

    seen, convolve = [], winograd.convolve
    monkeypatch.setattr(winograd, "convolve", lambda *args: seen.append(args[1]) or convolve(*args))
    monkeypatch.setitem(residual._SLOPES, "relu", 1.0)  # Rounding would flip some of so many ReLUs.
    monkeypatch.setitem(layers.ACTIVATIONS, "relu", lambda x: x)
    assert_same(outcome(make, shape, training=False), stock_outcome(make, shape, training=False))
    assert len(set(seen)) == 2


def test_wide_layers_have_paddles_gradients_though_their_pixels_are_spaced(monkeypatch):
    def make():
        return tiny_resnet(depth=50, blocks=[2], width=128).backbone

    gaps, spaced = [], pointwise._spaced
    monkeypatch.setattr(pointwise, "_spaced", lambda x: gaps.append(spaced(x).strides != x.strides) or spaced(x))
    monkeypatch.setitem(residual._SLOPES, "relu", 1.0)
    monkeypatch.setitem(layers.ACTIVATIONS, "relu", lambda x: x)
    assert_same(outcome(make, (8, 3, 8, 12), training=False), stock_outcome(make, (8, 3, 8, 12), training=False))
    assert any(gaps)


SMALL_PICTURES = {
    "winograd": (winograd, lambda: nn.Conv2D(128, 130, 3, padding=1, bias_attr=False), (5, 128, 5, 7)),
    "unfolded": (unfolded, lambda: nn.Conv2D(17, 33, 3, padding=1, bias_attr=False), (3, 17, 2, 3)),
    "unfolded, strided": (unfolded, lambda: nn.Conv2D(8, 40, (3, 5), 2, (1, 0), bias_attr=False), (3, 8, 6, 8)),
    "unfolded, 1x1": (unfolded, lambda: nn.Conv2D(7, 24, 1, 2, bias_attr=False), (3, 7, 4, 5)),
}


@pytest.mark.parametrize(("method", "make", "shape"), SMALL_PICTURES.values(), ids=SMALL_PICTURES)
def test_small_pictures_train_by_matrix_products(method, make, shape, monkeypatch):
    seen, convolve = [], method.convolve
    monkeypatch.setattr(method, "convolve", lambda *args: seen.append(args[1]) or convolve(*args))
    stock = stock_outcome(lambda: accelerated(make()), shape)
    assert_same(outcome(lambda: accelerated(make()), shape), stock)
    assert seen
    with rounding.bfloat16():
        rounded = outcome(lambda: accelerated(make()), shape)
    for name, value in stock.items():
        assert np.linalg.norm(rounded[name] - value) <= 0.01 * np.linalg.norm(value), name


CONVOLUTIONS = {
    "bias": (lambda: nn.Conv2D(5, 7, 3, padding=1), (2, 5, 9, 8)),
    "depthwise": (lambda: nn.Conv2D(24, 24, 5, 2, 2, groups=24, bias_attr=False), (2, 24, 9, 9)),
    "grouped and dilated": (lambda: nn.Conv2D(8, 12, (3, 2), (1, 2), (2, 0), 2, groups=4), (1, 8, 9, 10)),
    "one channel": (lambda: nn.Conv2D(1, 1, 3), (2, 1, 7, 6)),
    "stride past the kernel": (lambda: nn.Conv2D(16, 16, 1, 2), (2, 16, 8, 8)),
    "3d": (lambda: nn.Conv3D(32, 8, (3, 1, 3), (1, 2, 2), (1, 0, 1)), (2, 32, 4, 5, 6)),
}


def accelerated(*layers):
    model = nn.Sequential(*layers)
    accelerate_convolutions(model)
    accelerate_linears(model)
    return model


@pytest.mark.parametrize(("make", "shape"), CONVOLUTIONS.values(), ids=CONVOLUTIONS)
def test_a_convolution_has_paddles_values_and_gradients(make, shape, calls):
    stock = stock_outcome(lambda: accelerated(make()), shape)
    assert not calls
    assert_same(outcome(lambda: accelerated(make()), shape), stock)
    assert calls


@pytest.mark.parametrize(
    "options", [{"padding": "SAME"}, {"padding": [1, 0, 1, 0]}, {"padding": 1, "padding_mode": "reflect"}]
)
def test_unusual_padding_stays_with_paddle(options, calls):
    accelerated(nn.Conv2D(4, 4, 3, **options))(noise(1, 4, 6, 6))
    assert not calls


def test_a_stride_in_time_stays_with_paddle(calls):
    accelerated(nn.Conv3D(32, 8, (7, 1, 1), (2, 1, 1), (3, 0, 0)))(noise(1, 32, 5, 4, 4))
    assert not calls


def test_a_strided_view_is_read_by_its_strides():
    conv, x = accelerated(nn.Conv2D(4, 4, 3)), noise(3, 6, 7, 4).transpose([0, 3, 1, 2])[1:]
    np.testing.assert_allclose(conv(x).numpy(), conv(paddle.to_tensor(x.numpy())).numpy(), atol=1e-6)


def test_a_wrong_input_gets_paddles_error():
    with pytest.raises(ValueError, match="channel"):
        accelerated(nn.Conv2D(4, 4, 3))(noise(1, 5, 6, 6))


@pytest.mark.skipif(not onednn.has_bfloat16(), reason="this CPU has no bfloat16")
def test_the_backbones_own_bfloat16_key_applies_to_training_only():
    def run(bfloat16, training):
        return outcome(lambda: tiny_resnet(cpu_bfloat16=bfloat16).backbone, (8, 3, 24, 24), training=training)

    with rounding.bfloat16():
        rounded = run(False, True)
    np.testing.assert_equal(run(True, True), rounded)
    np.testing.assert_array_equal(run(True, False)["y"], run(False, False)["y"])


LINEARS = {
    "linear": (lambda: nn.Linear(130, 270), (3, 41, 130)),
    "linear without bias": (lambda: nn.Linear(256, 128, bias_attr=False), (2, 8, 9, 256)),
}


@pytest.mark.parametrize(("make", "shape"), LINEARS.values(), ids=LINEARS)
def test_a_linear_layer_has_paddles_values_and_gradients(make, shape, monkeypatch):
    stock = stock_outcome(lambda: accelerated(make()), shape)
    monkeypatch.delattr(nn.Linear, "forward")
    assert_same(outcome(lambda: accelerated(make()), shape), stock)


@pytest.mark.skipif(not onednn.has_bfloat16(), reason="this CPU has no bfloat16")
@pytest.mark.parametrize(("make", "shape"), [*LINEARS.values(), CONVOLUTIONS["bias"], CONVOLUTIONS["3d"]])
def test_a_layer_in_bfloat16_is_near_float32(make, shape):
    exact = outcome(lambda: accelerated(make()), shape)
    with rounding.bfloat16():
        rounded = outcome(lambda: accelerated(make()), shape)
    errors = {name: np.linalg.norm(rounded[name] - value) / np.linalg.norm(value) for name, value in exact.items()}
    assert max(errors.values()) < 0.01
    assert min(errors[name] for name in ("y", "input gradient", "0.weight gradient")) > 1e-4


@pytest.mark.skipif(not onednn.has_bfloat16(), reason="this CPU has no bfloat16")
@pytest.mark.parametrize("seed", range(24))
def test_a_convolution_in_bfloat16_is_right_on_tiny_pictures(seed):
    rng = np.random.default_rng(seed)
    axes, inputs, outputs = (3, 32, 8) if seed % 3 == 0 else (2, *rng.choice([3, 7, 16, 32], 2).tolist())
    sizes, strides = rng.choice([1, 3, 3, 5, 7], axes), rng.integers(1, 3, axes).tolist()
    shape = 3, inputs, *rng.integers(1, 9, axes).tolist()

    def make():
        kind = nn.Conv2D if axes == 2 else nn.Conv3D
        return accelerated(kind(inputs, outputs, sizes.tolist(), strides, (sizes // 2).tolist()))

    exact = stock_outcome(make, shape)
    with rounding.bfloat16():
        rounded = outcome(make, shape)
    for name, value in exact.items():
        assert np.linalg.norm(rounded[name] - value) <= 0.02 * np.linalg.norm(value), name


@pytest.mark.skipif(not onednn.has_bfloat16(), reason="this CPU has no bfloat16")
@pytest.mark.parametrize(("options", "shape"), RESNETS.values(), ids=RESNETS)
def test_a_resnet_in_bfloat16_is_near_float32(options, shape):
    exact = outcome(lambda: tiny_resnet(**options).backbone, shape)
    with rounding.bfloat16():
        rounded = outcome(lambda: tiny_resnet(**options).backbone, shape)
    assert {array.dtype for array in rounded.values()} == {np.dtype("float32")}
    # Rounding flips the ReLUs whose input is near zero, which moves gradients further than values.
    for part, limit in (("y", 0.04), ("_mean", 0.01), ("_variance", 0.01), ("gradient", 0.3)):
        ours, theirs = (np.hstack([run[key].ravel() for key in run if key.endswith(part)]) for run in (rounded, exact))
        assert 0 < np.linalg.norm(ours - theirs) < limit * np.linalg.norm(theirs), part


def test_each_batch_norm_keeps_its_own_mode_and_momentum():
    def make():
        net = tiny_resnet().backbone
        net.eval()
        net.res2a.conv1._batch_norm.training, net.res2a.conv1._batch_norm._momentum = True, 0.25
        return net

    with paddle.no_grad():
        fused, stock, x = make(), make(), noise(4, 3, 16, 16)
        stock.conv.register_forward_post_hook(lambda *_: None)
        np.testing.assert_allclose(fused(x).numpy(), stock(x).numpy(), atol=1e-4)
    assert_same(*({name: value.numpy() for name, value in net.state_dict().items()} for net in (fused, stock)))


def test_results_repeat_bit_for_bit():
    first, second = (outcome(lambda: tiny_resnet().backbone, (8, 3, 20, 24)) for _ in range(2))
    np.testing.assert_equal(first, second)


def test_frozen_stages_run_no_backward_kernel(monkeypatch):
    kinds = []
    monkeypatch.setattr(ops, "kernel", lambda spec: kinds.append(spec.kind) or onednn.kernel(spec))
    tiny_resnet(frozen_stages=1).backbone(noise(4, 3, 64, 64)).sum().backward()
    assert (kinds.count("convolution_backward_weights"), kinds.count("convolution_backward_data")) == (3, 1)


def test_a_hooked_or_replaced_layer_is_really_called():
    class OtherNorm(nn.BatchNorm2D):
        pass

    net, x = tiny_resnet().backbone, noise(4, 3, 16, 16)
    hook = net.res2a.conv0.register_forward_post_hook(lambda layer, inputs, y: y * 0)
    assert not residual.can_run(net, x)
    hook.remove()
    assert residual.can_run(net, x)
    net.res2a.conv0._batch_norm = OtherNorm(8)
    assert not residual.can_run(net, x)


def test_a_static_graph_uses_paddles_operations(calls):
    model, x = tiny_resnet(), noise(2, 4, 3, 16, 16)
    model.eval()
    spec = [paddle.static.InputSpec([None, 4, 3, 16, 16])]

    def traced(clips):
        return model([clips], mode="test")

    static = paddle.jit.to_static(traced, spec, full_graph=True)(x).numpy()
    assert not calls
    np.testing.assert_allclose(static, scores(model, x), atol=1e-4)


def test_threads_may_share_a_model():
    model, clips = tiny_resnet(), [noise(1, 4, 3, 16, 16, seed=seed) for seed in range(8)]
    model.eval()
    expected = [model([x]).numpy() for x in clips]
    with ThreadPoolExecutor(4) as pool:
        np.testing.assert_equal(list(pool.map(lambda x: model([x]).numpy(), clips)), expected)


@pytest.mark.parametrize("make", [lambda: tiny_resnet().backbone, lambda: accelerated(nn.Conv2D(3, 4, 3))])
def test_no_pass_outlives_its_graph(make):
    net = make()
    gc.collect()
    gc.disable()  # Activations are too large to wait for the collector.
    try:
        net(noise(4, 3, 16, 16)).sum().backward()
        net(noise(4, 3, 16, 16))
        with paddle.no_grad():
            net(noise(4, 3, 16, 16))
        assert not [item for item in gc.get_objects() if type(item) is Gradients]
    finally:
        gc.enable()


def test_a_second_backward_pass_is_refused_not_wrong():
    loss = tiny_resnet().backbone(noise(4, 3, 16, 16)).sum()
    loss.backward(retain_graph=True)
    with pytest.raises((RuntimeError, OSError), match="REELKIT_ONEDNN=0"):
        loss.backward()
