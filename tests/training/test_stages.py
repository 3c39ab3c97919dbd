"""A model cut into stages, run one after another in this process."""

import numpy as np
import paddle
import pytest

from toolkit import ConfigError, build_model, get_config
from toolkit.modeling.pieces import pieces_of
from toolkit.training.parallel.stages import OF_RANK, Stage

from support.shrink import shrink

FRAMES, CLIPS = [2, 4, 3, 32, 32], [2, 3, 4, 32, 32]
QUICK = {"video/tsm_r50": [FRAMES], "video/timesformer": [CLIPS]}
SLOW = {
    "video/non_local_r50": [FRAMES],
    "video/pptsm_v2": [FRAMES],
    "video/pptsm_mobilenet_v2": [FRAMES],
    "video/pptsm_mobilenet_v3": [FRAMES],
    "video/tokenshift": [CLIPS],
    "video/videoswin_small": [CLIPS],
    "video/slowfast_r50": [[2, 3, 1, 32, 32], [2, 3, 8, 32, 32]],
    "image/shufflenet_v2": [[2, 3, 32, 32]],
}


def built(recipe, *overrides):
    paddle.seed(0)
    return build_model(get_config(recipe, [*shrink(recipe), *overrides]).MODEL, pretrained=False)


def gradients(model):
    return {key: value.grad.numpy() for key, value in model.named_parameters() if value.grad is not None}


@pytest.mark.parametrize("recipe", [*QUICK, *(pytest.param(name, marks=pytest.mark.slow) for name in SLOW)])
def test_three_stages_hold_the_weights_once_and_give_the_gradients_of_the_whole(recipe):
    whole, *parts = (built(recipe) for _ in range(4))
    inputs = [*map(paddle.randn, (QUICK | SLOW)[recipe]), paddle.to_tensor([[0], [2]])]
    stages = [Stage(part, number, 3) for number, part in enumerate(parts)]
    for stage in stages:
        stage.keep_own_weights()
    assert sorted(key for part in parts for key in part.state_dict() if OF_RANK not in key) == sorted(
        whole.state_dict()
    )

    paddle.seed(1)
    whole(inputs, mode="train")["loss"].backward()
    paddle.seed(1)
    passed = None
    for stage in stages:
        passed = stage.run(inputs, passed)
    passed["loss"].backward()
    expected, found = gradients(whole), {key: value for part in parts for key, value in gradients(part).items()}
    assert found.keys() == expected.keys()
    for key, gradient in expected.items():
        np.testing.assert_allclose(found[key], gradient, atol=1e-6, err_msg=key)


def test_a_subclass_with_its_own_forward_pass_is_not_cut():
    backbone = built("video/tsm_r18").backbone
    assert len(pieces_of(backbone)) == 3
    backbone.__class__ = type("Doubled", (type(backbone),), {"forward": lambda _, x: 2 * x})
    (piece,) = pieces_of(backbone)
    assert piece.run(3, 3) == 6


def test_what_cannot_be_cut_is_refused_by_name():
    with pytest.raises(ConfigError, match="3 ranks, but ResNetTSM and its head can be cut into only 2 stage"):
        Stage(built("video/tsm_r18", "MODEL.backbone.frozen_stages=1"), 0, 3)
    with pytest.raises(ConfigError, match="Sequential is not one backbone followed by a head"):
        Stage(paddle.nn.Sequential(), 0, 2)
    model = built("video/tsm_r18")
    model.extra = paddle.nn.Linear(2, 2)
    with pytest.raises(ConfigError, match=r"extra\.weight is in neither the backbone nor the head"):
        Stage(model, 0, 2)
    model.head.tied = model.backbone.conv
    with pytest.raises(ConfigError, match="used by both the backbone and the head"):
        Stage(model, 0, 2)
