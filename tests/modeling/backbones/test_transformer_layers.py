import numpy as np
import paddle

from toolkit.modeling.backbones.transformer_layers import DropPath


def test_drop_path_drops_whole_samples_and_keeps_the_mean():
    paddle.seed(0)
    layer, x = DropPath(0.25), paddle.ones([2000, 3, 2])
    dropped = layer(x).numpy()
    assert (dropped == dropped[:, :1, :1]).all()
    np.testing.assert_allclose(np.unique(dropped), [0, 4 / 3], rtol=1e-6)
    assert abs(dropped.mean() - 1) < 0.05
    layer.eval()
    assert (layer(x) == x).all()
