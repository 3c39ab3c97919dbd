import numpy as np
import paddle
import pytest
from paddle import nn

from toolkit.training import batch_norm


class Net(nn.Layer):
    def __init__(self):
        super().__init__()
        self.live = nn.BatchNorm2D(2)
        self.frozen = nn.BatchNorm2D(2, use_global_stats=True)

    def forward(self, inputs, mode):
        return self.frozen(self.live(inputs[0]))


def noise(rows, seed=0, offset=0.0):
    return paddle.to_tensor(np.random.default_rng(seed).normal(offset, 2, (rows, 2, 3, 3)).astype("float32"))


@pytest.mark.parametrize(("rows", "sizes"), [(8, [4, 4]), (7, [3, 4]), (3, [3])])
def test_a_split_layer_normalises_runs_of_rows_apart(rows, sizes):
    net, x = Net(), noise(rows)
    keys = list(net.state_dict())
    batch_norm.split_batches(net, 4)
    batch_norm.split_batches(net, 2)
    expected = paddle.concat([nn.BatchNorm2D(2)(part) for part in paddle.split(x, sizes)])
    np.testing.assert_allclose(net.live(x).numpy(), expected.numpy(), atol=1e-6)
    assert list(net.state_dict()) == keys and type(net.frozen) is nn.BatchNorm2D
    batch_norm.split_batches(net, 1)
    assert type(net.live) is nn.BatchNorm2D


def test_precise_statistics_are_those_of_all_the_samples():
    net, batches = Net(), [noise(6, seed=1, offset=3), noise(2, seed=2, offset=-3)]
    batch_norm.measure_statistics(net, ([batch] for batch in batches))
    everything = paddle.concat(batches).numpy()
    np.testing.assert_allclose(net.live._mean.numpy(), everything.mean(axis=(0, 2, 3)), rtol=1e-5)
    np.testing.assert_allclose(net.live._variance.numpy(), everything.var(axis=(0, 2, 3)), rtol=1e-5)
    assert net.frozen._mean.tolist() == [0, 0]
    assert net.live._momentum == 0.9 and not net.live.training


def test_synchronising_keeps_the_weights_and_spares_frozen_layers():
    net = Net()
    before = {key: id(tensor) for key, tensor in net.state_dict().items()}
    batch_norm.synchronise(net)
    assert (type(net.live), type(net.frozen)) == (nn.SyncBatchNorm, nn.BatchNorm2D)
    assert {key: id(tensor) for key, tensor in net.state_dict().items()} == before


def test_ranks_count_by_their_samples():
    by_rank = [{"bn._mean": np.float32([value])} for value in (1, 5, 100)]
    assert batch_norm.mean_statistics(by_rank, [3, 1, 0])["bn._mean"].tolist() == [2]
