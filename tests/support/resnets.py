"""Tiny ResNet recognizers."""

import numpy as np
import paddle

from toolkit.modeling.build import build_model


def resnet_config(name="ResNetTSM", head="TSMHead", classes=3, **backbone):
    backbone = {"depth": 18, "width": 8, "blocks": [1, 1], **({"num_seg": 4} if "TSM" in name else {}), **backbone}
    channels = backbone["width"] * 2 ** (len(backbone["blocks"]) - 1) * (4 if backbone["depth"] >= 50 else 1)
    return {
        "framework": "Recognizer2D",
        "backbone": {"name": name, **backbone},
        "head": {"name": head, "num_classes": classes, "in_channels": channels, "drop_ratio": 0, "std": 0.3},
    }


def tiny_resnet(*arguments, seed=0, **options):
    paddle.seed(seed)
    return build_model(resnet_config(*arguments, **options))


def noise(*shape, seed=0):
    return paddle.to_tensor(np.random.default_rng(seed).normal(size=shape).astype("float32"))


def scores(model, x):
    model.eval()
    with paddle.no_grad():
        return model([x], mode="test").numpy()
