import numpy as np
import pytest
from PIL import Image, ImageEnhance

from toolkit.errors import ConfigError
from toolkit.loader.media.source import ArraySource
from toolkit.loader.pipeline import colour
from toolkit.loader.pipeline.augment import _CHANGES

from support.pipelines import noise, pipeline, run, sampler

FRAME = noise(1, 24, 16).read([0])[0] // 2 + 40
STILL = ArraySource([FRAME] * 3)
OPS = [
    *({name: {"p": 1}} for name in ("RandomBrightness", "RandomSaturation", "RandomHue", "RandomGamma")),
    *({"ColorJitter": {name: 0.4}} for name in ("brightness", "contrast", "saturation", "hue")),
    *({"RandomErasing": {"p": 1, "fill": fill}} for fill in ("noise", "mean")),
    *({"RandAugment": {"changes": [name], "num_layers": 1, "layer_p": 1}} for name in _CHANGES),
]


@pytest.mark.parametrize("op", OPS, ids=str)
def test_an_op_changes_all_frames_alike_and_leaves_the_source(op):
    before = FRAME.copy()
    (clip,) = run(pipeline(op, "RandomFlip", sample=sampler(3)), STILL)
    assert clip.dtype == np.uint8 and clip.shape == (3, 16, 24, 3)
    assert (clip == clip[0]).all()
    assert (clip[0] != FRAME).any() and (clip[0] != FRAME[:, ::-1]).any()
    assert (before == FRAME).all()


@pytest.mark.parametrize("name", ["ColorJitter", "RandAugment", "RandomErasing", "RandomHue"])
def test_an_op_with_no_chance_does_nothing(name):
    assert (run(pipeline({name: {"p": 0}}), STILL) == FRAME).all()


@pytest.mark.parametrize("name", sorted(set(_CHANGES) - {"AutoContrast", "Equalize", "Invert", "Posterize"}))
def test_randaugment_at_no_magnitude_does_nothing(name):
    op = {"RandAugment": {"changes": [name], "layer_p": 1, "magnitude": 0, "magnitude_std": 0}}
    assert (run(pipeline(op), STILL) == FRAME).all()


@pytest.mark.parametrize(
    ("ours", "pillows"),
    [
        (colour.brighten, ImageEnhance.Brightness),
        (colour.add_contrast, ImageEnhance.Contrast),
        (colour.saturate, ImageEnhance.Color),
    ],
)
@pytest.mark.parametrize("factor", [0.3, 1.7])
def test_colour_changes_agree_with_pillow(ours, pillows, factor):
    expected = np.asarray(pillows(Image.fromarray(FRAME)).enhance(factor), int)
    assert np.abs(ours(FRAME[None], factor)[0] - expected).max() <= 2


def test_a_third_of_a_turn_makes_red_green():
    assert colour.turn_hue(np.array([[[[200, 0, 0]]]], np.uint8), 1 / 3).ravel().tolist() == [0, 200, 0]


def test_erasing_covers_its_share():
    pixels = run(pipeline({"RandomErasing": {"p": 1, "area_range": [0.25, 0.25]}}), noise(1))
    assert (pixels[0, 0] != noise(1).read([0])[0]).any(axis=-1).mean() == pytest.approx(0.25, abs=0.02)


def test_an_unknown_change_is_refused():
    with pytest.raises(ConfigError, match="Did you mean 'Rotate'"):
        pipeline({"RandAugment": {"changes": ["Rotat"]}})
