import numpy as np
import pytest

from toolkit import Predictor, WeightsError, export, get_config, train_model
from toolkit.fitting import weighing
from toolkit.fitting.descriptors.networks import Dino, ResNetFeatures, XClip
from toolkit.loader.given_data import with_data
from toolkit.modeling.weights.locate import locate

from support.deployed import needs_converter
from support.fitted import write_discs

NETWORKS = [
    Dino("facebook/dinov2-small", count=2, size=56),
    ResNetFeatures("timm/resnet18.a1_in1k", "motion", "mover", 2, 80, depth=18),
    ResNetFeatures("timm/resnet50.a1_in1k", size=64),
    XClip("microsoft/xclip-base-patch32", "action", "motion", 2, 64),
]


@pytest.mark.slow
@pytest.mark.hub
@needs_converter
def test_every_network_exports_with_the_validated_answers(tmp_path, monkeypatch):
    try:
        for network in NETWORKS:
            locate(network.pretrained)
    except WeightsError as error:
        pytest.skip(str(error))
    monkeypatch.setattr(weighing, "_NEGLIGIBLE", 0)
    monkeypatch.setattr(weighing, "_TRUST", 0)
    write_discs(tmp_path / "discs/train", people=range(3), size=48)
    clips = sorted(write_discs(tmp_path / "discs/val", people=[3], each=1, size=48).glob("*/*"))
    cfg = get_config("auto/video_descriptors", [f"output_dir={tmp_path / 'run'}"])
    cfg.LINEAR_FIT = {"also_try": [network.section() for network in NETWORKS]}
    result = train_model(with_data(cfg, tmp_path / "discs"))
    assert all(str(network) in result.recipe for network in NETWORKS)

    eager = Predictor(result.weights)
    chances = np.array([eager.probabilities(clip) for clip in clips])
    assert -np.log(chances.diagonal()).mean() == pytest.approx(result.validation["loss"], rel=1e-3)
    for format in ("paddle", "onnx"):
        exported = Predictor(export(result.weights, format))
        np.testing.assert_allclose([exported.probabilities(clip) for clip in clips], chances, atol=1e-3)
