import pytest

from toolkit import ConfigError
from toolkit.cli.flags import parse_flags
from toolkit.cli.text_classes import apply_classes
from toolkit.config.node import Config
from toolkit.config.overrides import apply_overrides
from toolkit.inference.text_classes import IMAGE_MODEL, VIDEO_MODEL, texts_by_name, with_classes

from support.media import moving_frames, write_frames, write_image, write_video


def test_names_texts_and_quoted_commas():
    found = texts_by_name('a fight, calm = people  walking, "car=a car, parked",')
    assert found == {"a fight": "a fight", "calm": "people walking", "car": "a car, parked"}


def test_texts_stay_text_in_the_config():
    texts = ["yes", "1.0", "a: [b] #c", 'say "hi" \\ ${HOME}', "x=y, z", "café 🐕"]
    apply_overrides(cfg := Config(), with_classes(None, None, None, texts)[1])
    assert cfg.DATASET.class_names == cfg.MODEL.head.texts == texts


@pytest.mark.parametrize(
    ("classes", "message"), [("a fight", "1 class"), ("", "0 class"), ("a,b,a", "twice"), ("a=,b", "empty side")]
)
def test_a_bad_list_is_refused(classes, message):
    with pytest.raises(ConfigError, match=message):
        texts_by_name(classes)


@pytest.mark.parametrize(
    ("inputs", "model"),
    [
        ("photos/0.png", IMAGE_MODEL),
        ("photos absent.mp4", IMAGE_MODEL),
        ("videos/a.mp4", VIDEO_MODEL),
        ("videos", VIDEO_MODEL),
        ("frames", VIDEO_MODEL),
        ("photos videos", VIDEO_MODEL),
        ("-", VIDEO_MODEL),
    ],
)
def test_the_inputs_choose_the_model(tmp_path, monkeypatch, inputs, model):
    monkeypatch.chdir(tmp_path)
    for seed in range(4):
        write_image(f"photos/{seed}.png", seed=seed)
    write_video("videos/a.mp4", 2)
    write_frames("frames", moving_frames(4))
    apply_classes(flags := parse_flags(["--classes", "a,b", "--predict", *inputs.split()]), [])
    assert flags.weights == model
