import numpy as np
import paddle
import pytest
from paddle import ParamAttr, nn
from paddle.regularizer import L2Decay

from toolkit.errors import ConfigError, WeightsError
from toolkit.solver.optimizers import build_optimizer, master_weights, optimizer_arrays, restore_optimizer

NAMES = ["Momentum", "AdamW", "RMSProp"]


class Net(nn.Layer):
    def __init__(self):
        super().__init__()
        self.backbone = nn.Linear(2, 2, bias_attr=ParamAttr(regularizer=L2Decay(0.0)))
        self.backbone_norm = nn.LayerNorm(2)
        self.head = nn.Linear(2, 2, weight_attr=ParamAttr(learning_rate=5.0))
        for parameter in self.parameters():
            parameter.set_value(np.ones(parameter.shape, "float32"))


def step(model, optimizer, gradient):
    """One step with that gradient everywhere. Returns how far each parameter fell."""
    before = {key: value.numpy() for key, value in model.named_parameters()}
    sum((parameter * gradient).sum() for parameter in model.parameters()).backward()
    optimizer.set_lr(0.1)
    optimizer.step()
    optimizer.clear_grad()
    return {key: float((before[key] - value.numpy()).mean()) for key, value in model.named_parameters()}


@pytest.mark.parametrize("name", NAMES)
def test_a_models_factors_and_the_configs_multiply_once(name):
    model = Net()
    cfg = {"name": name, "weight_decay": 0, "lr_factors": {"backbone": 0.1, "head": 2, "head.bias": 3}}
    build_optimizer(cfg, model)
    fell = step(model, build_optimizer(cfg, model), gradient=1.0)
    factors = {key: value / fell["backbone_norm.weight"] for key, value in fell.items()}
    expected = {"backbone.weight": 0.1, "backbone_norm.bias": 1, "head.weight": 10, "head.bias": 3}
    assert {key: factors[key] for key in expected} == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize("name", NAMES)
def test_decay_spares_what_the_model_or_the_config_exempts(name):
    model = Net()
    cfg = {"name": name, "weight_decay": {"name": "L2", "value": 0.5}, "no_weight_decay_name": "norm head.bias"}
    fell = step(model, build_optimizer(cfg, model), gradient=0.0)
    assert {key for key, value in fell.items() if value > 0} == {"backbone.weight", "head.weight"}


def test_clipping_and_nesterov_reach_the_update():
    model = Net()
    cfg = {"name": "Momentum", "use_nesterov": True, "grad_clip": {"name": "ClipGradByGlobalNorm", "value": 2}}
    fell = step(model, build_optimizer(cfg, model), gradient=100.0)
    assert fell["head.bias"] == pytest.approx(0.1 * (2 / 16**0.5) * 1.9, rel=1e-5)


def test_frozen_parameters_are_left_out():
    model = Net()
    model.backbone.weight.stop_gradient = True
    optimizer = build_optimizer({"name": "AdamW"}, model)
    assert step(model, optimizer, gradient=1.0)["backbone.weight"] == 0
    assert not any(key.startswith("backbone.weight") for key in optimizer_arrays(optimizer, model))


@pytest.mark.parametrize("name", NAMES)
def test_state_carries_over_to_a_second_model_bit_for_bit(name):
    first, second = Net(), Net()
    optimizer, resumed = (build_optimizer({"name": name}, model) for model in (first, second))
    step(first, optimizer, gradient=1.0)
    second.set_state_dict(first.state_dict())
    restore_optimizer(resumed, second, optimizer_arrays(optimizer, first))
    assert step(second, resumed, gradient=-0.3) == step(first, optimizer, gradient=-0.3)


@pytest.mark.parametrize("name", NAMES)
def test_master_weights_are_part_of_the_state(name):
    model = Net()
    model.to(dtype="float16")
    optimizer = build_optimizer({"name": name}, model, multi_precision=True)
    finer_than_half = np.full(2, 1.0001, "float32")
    restore_optimizer(optimizer, model, {"head.bias/master": finer_than_half})
    np.testing.assert_array_equal(master_weights(optimizer, model)["head.bias"].numpy(), finer_than_half)
    assert {array.dtype for array in optimizer_arrays(optimizer, model).values()} == {np.dtype("float32")}


def test_another_optimizers_state_is_refused():
    model = Net()
    momentum = build_optimizer({"name": "Momentum"}, model)
    step(model, momentum, gradient=1.0)
    with pytest.raises(WeightsError, match=r"OPTIMIZER\.name"):
        restore_optimizer(build_optimizer({"name": "AdamW"}, model), model, optimizer_arrays(momentum, model))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"lr_factors": {"bakbone": 0.1}}, "Did you mean 'backbone'"),
        ({"weight_decay": {"name": "L1", "value": 0.1}}, "no L1 decay"),
        ({"weight_decay": {"name": "L2", "valeu": 0.1}}, "weight_decay"),
        ({"grad_clip": -1}, "grad_clip"),
        ({"beta1": 1.5}, "beta1"),
    ],
)
def test_wrong_options_are_refused(options, message):
    with pytest.raises(ConfigError, match=message):
        build_optimizer({"name": "AdamW", **options}, Net())


def test_a_model_with_nothing_to_train_is_refused():
    with pytest.raises(ConfigError, match="frozen"):
        build_optimizer({"name": "Momentum"}, paddle.nn.ReLU())
