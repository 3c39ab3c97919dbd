import numpy as np
import paddle
import pytest

from toolkit.fitting.descriptors.networks import ResNetFeatures
from toolkit.fitting.frozen import frozen_network, run_network
from toolkit.modeling.backbones.resnet import ResNet
from toolkit.modeling.backbones.vit import DINOv2
from toolkit.modeling.backbones.xclip import XClipVision
from toolkit.modeling.cpu import onednn, packed, rounding
from toolkit.modeling.cpu.frozen import accelerate_frozen, in_float32
from toolkit.modeling.layers import freeze

from support.deployed import draw_weights

pytestmark = pytest.mark.skipif(onednn.library() is None, reason="Paddle has no checked oneDNN here")

NETWORKS = {
    "dino": lambda: DINOv2(embed_dim=32, num_heads=2, depth=2, img_size=70, pooling="class_and_mean"),
    "xclip": lambda: XClipVision(frames=2, size=70, width=128, depth=2),
    "resnet18": lambda: ResNet(18, width=16, blocks=[2, 1]),
    "resnet50": lambda: ResNet(50, width=16, blocks=[2, 2]),
}


def error(found, expected):
    return np.linalg.norm(found.numpy() - expected.numpy()) / np.linalg.norm(expected.numpy())


def pictures(count):
    return paddle.to_tensor(np.random.default_rng(count).normal(size=(count, 3, 70, 70)).astype(np.float32))


@pytest.fixture(params=NETWORKS)
def twins(request):
    stock, fast = NETWORKS[request.param](), NETWORKS[request.param]()
    accelerate_frozen(fast)
    for network in (stock, fast):
        draw_weights(network)
        freeze(network)
        network.eval()
    return stock, fast


def test_the_kernels_give_paddles_numbers_in_any_batch_and_follow_new_weights(twins):
    stock, fast = twins
    assert any("frozen_" in type(layer).__module__ for layer in fast.sublayers(include_self=True))
    for seed, count in enumerate([2, 6, 2]):
        x = pictures(count)
        assert error(fast(x), stock(x)) < 1e-5
        with rounding.bfloat16():
            rounded = fast(x)
        assert error(rounded, stock(x)) < 2e-2
        assert (error(rounded, stock(x)) > 1e-4) == onednn.has_bfloat16()
        np.testing.assert_array_equal(x.numpy(), pictures(count).numpy())
        for network in twins:
            draw_weights(network, seed + 1)


def test_a_gradient_for_the_pictures_still_flows(twins):
    gradients = []
    for network in twins:
        x = pictures(2)
        x.stop_gradient = False
        gradients += paddle.grad(network(x).square().sum(), x)
    assert error(*gradients) < 1e-3


def test_batch_sizes_share_one_packed_copy():
    accelerate_frozen(network := NETWORKS["resnet18"]())
    for count in (2, 4):
        network(pictures(count))
    first, second = packed._packings[network.res2a.conv0._conv].by_kernel.values()
    assert first is second


def test_only_a_descriptor_that_says_so_is_rounded_and_never_for_an_exports_reference():
    plain, marked = (frozen_network(ResNetFeatures(depth=18, size=32, bfloat16=each)) for each in (False, True))
    marked.set_state_dict(plain.state_dict())
    clips = [np.random.default_rng(0).integers(0, 256, (1, 32, 32, 3), np.uint8)]
    exact = run_network(plain, clips)
    assert (run_network(marked, clips) != exact).any() == onednn.has_bfloat16()
    with in_float32() as withheld:
        run_network(plain, clips)
        assert not withheld.taken_up
        np.testing.assert_array_equal(run_network(marked, clips), exact)
    assert withheld.taken_up == onednn.has_bfloat16()
