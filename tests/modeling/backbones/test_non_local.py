import numpy as np
import paddle

from toolkit.modeling.backbones.non_local import NonLocal, ResNetNonLocal
from toolkit.modeling.backbones.resnet import ResNet
from toolkit.modeling.weights.pretrained import load_pretrained


def test_resnet_50_gets_five_blocks():
    assert sum(isinstance(layer, NonLocal) for layer in ResNetNonLocal(width=2).sublayers()) == 5


def test_it_starts_as_the_image_network_and_then_joins_only_the_frames_of_one_clip(tmp_path):
    small = {"depth": 18, "width": 4, "blocks": [1, 1]}
    plain, net = ResNet(**small), ResNetNonLocal(num_seg=2, non_local_stages=[2], **small)
    paddle.save(plain.state_dict(), path := str(tmp_path / "image.pdparams"))
    load_pretrained(net, path)
    plain.eval(), net.eval()
    frames = paddle.rand([4, 3, 40, 40])
    np.testing.assert_allclose(net(frames), plain(frames), atol=1e-4)

    net.stages[1][0].non_local.norm.weight.set_value(paddle.full([8], 1000.0))
    changed = paddle.concat([frames[:1] * 3, frames[1:]])
    assert ((net(changed) - net(frames)).abs().max(axis=[1, 2, 3]) > 1e-4).tolist() == [True, True, False, False]
