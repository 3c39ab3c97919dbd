import numpy as np
import pytest
from PIL import Image, ImageEnhance, ImageOps

from toolkit.errors import ConfigError
from toolkit.loader.media.source import ArraySource
from toolkit.loader.pipeline import colour

from support.pipelines import noise, pipeline, run, sampler

FRAME = noise(1, 24, 16).read([0])[0] // 2 + 40
STILL = ArraySource([FRAME] * 3)
CHANGES = (
    *("AutoContrast", "Equalize", "Invert", "Posterize", "Solarize", "SolarizeAdd", "Color", "Contrast"),
    *("Brightness", "Sharpness", "Rotate", "ShearX", "ShearY", "TranslateX", "TranslateY"),
)
OPS = [
    *({name: {"p": 1}} for name in ("RandomBrightness", "RandomSaturation", "RandomHue", "RandomGamma")),
    *({"ColorJitter": {name: 0.4}} for name in ("brightness", "contrast", "saturation", "hue")),
    *({"RandomErasing": {"p": 1, "fill": fill}} for fill in ("noise", "mean")),
    *({"RandAugment": {"changes": [name], "num_layers": 1, "layer_p": 1}} for name in CHANGES),
]


@pytest.mark.parametrize("op", OPS, ids=str)
def test_an_op_changes_all_frames_alike_and_leaves_the_source(op):
    before = FRAME.copy()
    (clip,) = run(pipeline(op, "RandomFlip", sample=sampler(3)), STILL)
    assert clip.dtype == np.uint8 and clip.shape == (3, 16, 24, 3)
    assert (clip == clip[0]).all()
    assert (clip[0] != FRAME).any() and (clip[0] != FRAME[:, ::-1]).any()
    assert (before == FRAME).all()


def _changed(name, source=STILL):
    op = {"RandAugment": {"changes": [name], "num_layers": 1, "layer_p": 1, "magnitude": 10, "magnitude_std": 0}}
    return run(pipeline(op), source)[0, 0].astype(int)


@pytest.mark.parametrize(
    ("name", "pillows"),
    [("AutoContrast", ImageOps.autocontrast), ("Equalize", ImageOps.equalize), ("Invert", ImageOps.invert)],
)
def test_randaugment_agrees_with_pillow(name, pillows):
    assert np.abs(_changed(name) - np.asarray(pillows(Image.fromarray(FRAME)))).max() <= 2


@pytest.mark.parametrize(("name", "axis"), [("TranslateX", 1), ("TranslateY", 0)])
def test_a_translation_moves_along_its_own_axis(name, axis):
    spot = np.zeros((40, 40, 3), np.uint8)
    spot[19:21, 19:21] = 255
    shift = np.abs(np.argwhere(_changed(name, ArraySource(spot))[..., 0] > 200).mean(axis=0) - 19.5)
    assert shift[axis] >= 8 and shift[1 - axis] == 0


@pytest.mark.parametrize("op", [{"RandomBrightness": {"p": 1}}, {"ColorJitter": {"brightness": 0.4}}], ids=str)
def test_brightness_is_one_factor_for_all_pixels(op):
    pixels = run(pipeline(op), STILL)[0, 0]
    unclipped = pixels < 255
    factor = pixels[unclipped].sum() / FRAME[unclipped].sum()
    assert abs(factor - 1) > 0.02 and np.abs(pixels - (FRAME * factor).clip(0, 255)).max() <= 1.5


def test_gamma_is_one_power_for_all_pixels():
    powers = np.log(run(pipeline({"RandomGamma": {"p": 1}}), STILL)[0, 0] / 255) / np.log(FRAME / 255)
    assert 0.02 < abs(powers.mean() - 1) <= 0.25 and np.ptp(powers) < 0.03


@pytest.mark.parametrize(("name", "kept"), [("RandomSaturation", "L"), ("RandomHue", "V")])
def test_colour_ops_keep_the_brightness(name, kept):
    def brightness(frame):
        return frame @ [0.299, 0.587, 0.114] if kept == "L" else frame.max(axis=-1).astype(int)

    assert np.median(np.abs(brightness(run(pipeline({name: {"p": 1}}), STILL)[0, 0]) - brightness(FRAME))) <= 1


@pytest.mark.parametrize("name", ["ColorJitter", "RandAugment", "RandomErasing", "RandomHue"])
def test_an_op_with_no_chance_does_nothing(name):
    assert (run(pipeline({name: {"p": 0}}), STILL) == FRAME).all()


@pytest.mark.parametrize("name", sorted(set(CHANGES) - {"AutoContrast", "Equalize", "Invert", "Posterize"}))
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
