import numpy as np
import paddle
import pytest

from toolkit.solver.ema import WeightAverage


def filled(model, value):
    for tensor in model.state_dict().values():
        tensor.set_value(paddle.full(tensor.shape, value, "float32").astype(tensor.dtype))
    return model


def test_the_decay_ramps_up_to_its_value_and_covers_statistics():
    model = filled(paddle.nn.BatchNorm2D(2), 0)
    average = WeightAverage(model, decay=0.15)
    filled(model, 1)
    average.update()
    average.update()
    assert average.arrays()["_mean"] == pytest.approx(1 - 0.1 * 0.15)


def test_a_restored_average_goes_on_identically():
    model = filled(paddle.nn.Linear(2, 2), 0)
    average, restored = WeightAverage(model, decay=0.99), WeightAverage(model, decay=0.99)
    filled(model, 1)
    average.update()
    restored.restore(average.arrays())
    average.update()
    restored.update()
    np.testing.assert_equal(restored.arrays(), average.arrays())


def test_updates_too_small_for_half_precision_are_kept():
    model = paddle.nn.Linear(2, 2)
    model.to(dtype="float16")
    average = WeightAverage(filled(model, 1), decay=0.9999)
    average.restore({**average.arrays(), "@updates": np.array([10**6])})
    filled(model, 2)
    average.update()
    assert average.arrays()["weight"] == pytest.approx(1.0001, abs=1e-6)
