import cv2
import numpy as np
import pytest

from toolkit import ConfigError, WeightsError
from toolkit.fitting.describe import read_footage
from toolkit.fitting.descriptors.base import NetworkDescriptor
from toolkit.fitting.descriptors.footage import frame_numbers
from toolkit.fitting.descriptors.histograms import Histograms
from toolkit.fitting.descriptors.networks import Dino, ResNetFeatures, XClip
from toolkit.fitting.frozen import frozen_network, run_network
from toolkit.fitting.ladder import ladder_for
from toolkit.loader.media.source import ArraySource
from toolkit.loader.pipeline.build import build_pipeline
from toolkit.modeling.weights.locate import locate

EVERY = list(dict.fromkeys(each for still in (False, True) for each in ladder_for(400, still, []).descriptors))
PLAIN = [each for each in EVERY if not isinstance(each, NetworkDescriptor)]


def scene(count=12, width=96, height=72):
    """A blob that swells and swerves over a still pattern."""
    y, x = np.mgrid[:height, :width]
    ground = 70 + 30 * np.sin(x / 5 + y / 9) * np.cos(y / 4)
    blobs = [
        np.exp(-((x - 20 - 4 * t) ** 2 + 2 * (y - 30 - 9 * np.sin(t / 2)) ** 2) / (60 + 5 * t)) for t in range(count)
    ]
    return np.stack([(ground + 150 * blob)[..., None] * [1, 0.9, 0.7] for blob in blobs]).astype(np.uint8)


def footage(frames, still=False):
    return read_footage(ArraySource(frames, fps=15), still)


def fingerprint(row):
    return float(row @ np.cos(np.arange(len(row))) / np.linalg.norm(row))


@pytest.mark.parametrize("shape", [(1, 1, 1), (1, 40, 60), (2, 2, 3), (5, 9, 400), (70, 16, 16), (3, 300, 7)])
@pytest.mark.parametrize("kind", ["noise", "blank"])
def test_any_clip_has_finite_descriptors_of_one_shape(shape, kind):
    clip = footage(np.random.default_rng(0).integers(0, 256 if kind == "noise" else 1, (*shape, 3), np.uint8))
    for descriptor in EVERY:
        values = descriptor.measure(clip)
        assert values.shape == descriptor.shape and np.isfinite(values).all(), descriptor


# Stored models hold these descriptors' numbers for their training samples, so the numbers may never change.
PINNED = {
    "Histograms(mover)": 0.6795,
    "Track(mover)": 0.2256,
    "Maps(mover)": -0.4973,
    "Histograms(whole)": -0.4694,
    "Agitation(whole)": -0.1981,
    "Histograms(figure)": -0.0117,
    "Track(figure)": -1.4486,
    "Maps(figure)": -0.3389,
    "Histograms(motion)": -0.8522,
    "Maps(motion)": 0.3361,
    "Histograms(speck)": -0.7416,
    "Track(speck)": -0.3624,
    "Maps(speck)": -0.1941,
    "Texture": -0.0418,
    "Texture(with tones)": 0.4187,
    "Outlines": 0.0039,
}
# OpenCV 4.11 warps a view with coarser weights than version 5, under which the numbers were recorded.
SLACK = 5e-3 if int(cv2.__version__.split(".")[0]) >= 5 else 0.1


@pytest.mark.parametrize("descriptor", PLAIN, ids=str)
def test_the_numbers_stay_as_released(descriptor):
    assert fingerprint(descriptor.measure(footage(scene()))) == pytest.approx(PINNED[str(descriptor)], abs=SLACK)


def test_order_tells_a_clip_from_its_reverse_and_some_channels_ignore_a_mirror():
    clips = [footage(frames) for frames in (scene(), scene()[::-1], scene()[:, :, ::-1])]
    plain, reverse, mirrored = (Histograms("whole").describe(clip) for clip in clips)

    def change(other, name):
        return np.linalg.norm(plain[name] - other[name]) / np.linalg.norm(plain[name])

    assert change(reverse, "shape") < 0.1 and change(reverse, "order") > 1
    assert change(mirrored, "motion") > 0.5 and change(mirrored, "motion_either_way") < 0.1


def test_a_long_clip_is_read_in_close_pairs_and_a_large_one_is_scaled_down():
    numbers = frame_numbers(30_000, fps=30)
    assert len(numbers) == 64 and set(numbers[1::2] - numbers[::2]) == {2} and numbers[-1] == 29_999
    assert footage(np.zeros((2, 1080, 1920, 3), np.uint8)).frames.shape == (2, 288, 512, 3)


def test_no_other_op_may_stand_beside_describe():
    with pytest.raises(ConfigError, match="remove the other ops"):
        build_pipeline({"transform": ["RandomFlip", {"Describe": {"descriptors": [{"name": "Texture"}]}}]})


@pytest.mark.hub
@pytest.mark.parametrize(
    ("descriptor", "pinned"),
    [
        (Dino("facebook/dinov2-small", count=2, size=56), -0.7877),
        (ResNetFeatures("timm/resnet18.a1_in1k", "motion", "mover", 2, 96, depth=18), 0.4095),
        (ResNetFeatures("timm/resnet50.a1_in1k", "close_ups", "figure", 1, 64), 0.2049),
        pytest.param(XClip("microsoft/xclip-base-patch32", "action", "motion", 2, 64), -0.6581, marks=pytest.mark.slow),
    ],
    ids=str,
)
def test_a_network_gives_its_released_numbers_in_any_batch(descriptor, pinned):
    try:
        locate(descriptor.pretrained)
    except WeightsError as error:
        pytest.skip(str(error))
    network, clips = frozen_network(descriptor), [descriptor.measure(footage(scene(count))) for count in (12, 5)]
    rows = run_network(network, clips)
    assert rows.shape == (2, descriptor.width) and fingerprint(rows[0]) == pytest.approx(pinned, abs=SLACK)
    np.testing.assert_allclose(run_network(network, clips[1:])[0], rows[1], atol=1e-3)
