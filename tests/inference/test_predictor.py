import shutil

import numpy as np
import paddle
import pytest
from PIL import Image

from toolkit import ConfigError, DataError, Predictor, VideoReader, WeightsError
from toolkit.inference.engine import trained_model
from toolkit.loader.splits import open_split
from toolkit.modeling.weights.files import read_arrays

from support.deployed import THREE_VIEWS, assert_agrees, scores_of_test, tiny_weights
from support.media import moving_frames, write_frames, write_image, write_video


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return tiny_weights(tmp_path_factory.mktemp("run"), *THREE_VIEWS)


@pytest.fixture(scope="module")
def predictor(run):
    return Predictor(run[1])


def test_several_views_agree_with_test(run, predictor):
    assert_agrees(predictor, scores_of_test(*run))


def test_top_classes_are_named_and_in_order(predictor):
    frames = moving_frames(8)
    top, probabilities = predictor.predict(frames, topk=50), predictor.probabilities(frames)
    assert [entry["id"] for entry in top] == list(np.argsort(-probabilities))
    assert [entry["name"] for entry in top] == [("blue", "green", "red")[entry["id"]] for entry in top]
    assert top[0]["score"] == pytest.approx(probabilities.max(), abs=1e-6)
    assert predictor.predict(frames, topk=1) == top[:1]


def test_the_same_frames_score_the_same_in_every_form(predictor, tmp_path):
    path = write_video(tmp_path / "clip.mp4", moving_frames(12))
    expected = predictor.predict(path)
    with VideoReader(path) as video:
        assert predictor.predict(video) == expected
        frames = video.read(range(12))
    pictures = [Image.fromarray(frame) for frame in frames]
    for form in (frames, list(frames), pictures, write_frames(tmp_path / "frames", frames, pattern="{}.png")):
        assert predictor.predict(form) == expected
    assert predictor.predict(write_image(tmp_path / "still.png", frames[0])) == predictor.predict(frames[0]) != expected


@pytest.mark.parametrize("mode", ["RGB", "P", "LA", "I;16"])
def test_a_pil_image_scores_as_its_file(predictor, tmp_path, mode):
    frame, exif = moving_frames(1)[0], Image.Exif()
    exif[0x0112] = 6
    image = Image.fromarray(frame[..., 0] * np.uint16(9)) if mode == "I;16" else Image.fromarray(frame).convert(mode)
    image.save(tmp_path / "a.png", exif=exif)
    with Image.open(tmp_path / "a.png") as opened:
        np.testing.assert_array_equal(predictor.embed(opened), predictor.embed(tmp_path / "a.png"))


def test_embedding_is_what_the_classifier_is_given(run, predictor):
    frames, arrays = moving_frames(8), read_arrays(run[1])
    weights = np.exp(predictor.embed(frames) @ arrays["head.fc.weight"] + arrays["head.fc.bias"])
    np.testing.assert_allclose(weights / weights.sum(), predictor.probabilities(frames), atol=1e-6)


def test_a_bare_checkpoint_needs_a_config(run, predictor, tmp_path):
    cfg, weights = run
    bare, labels = str(tmp_path / "released.pdparams"), tmp_path / "labels.txt"
    paddle.save(trained_model(cfg.MODEL, weights).state_dict(), bare)
    labels.write_text("0 one\n1 two\n2 three\n")
    with pytest.raises(WeightsError, match="-c"):
        Predictor(bare)
    assert Predictor(bare, cfg, ["DATASET.class_names=null"]).class_names == ["0", "1", "2"]
    named = Predictor(bare, cfg, ["DATASET.class_names=null", f"DATASET.label_list={labels}"])
    assert named.class_names == ["one", "two", "three"]
    clip = open_split(cfg, "test").path(0)
    np.testing.assert_array_equal(named.probabilities(clip), predictor.probabilities(clip))
    assert cfg.DATASET.class_names == ["blue", "green", "red"]


def test_stored_imports_need_trust_and_the_data_is_not_needed(tmp_path):
    _, weights = tiny_weights(tmp_path, builtin=False)
    shutil.rmtree(tmp_path / "data")
    with pytest.raises(ConfigError, match="--trust_imports"):
        Predictor(weights)
    assert len(Predictor(weights, trust_imports=True).predict(moving_frames(4))) == 3


@pytest.mark.parametrize("source", [np.zeros((4, 8, 8, 3)), np.zeros((4, 3, 8, 8), np.uint8), [], 7, "absent.mp4"])
def test_a_wrong_input_is_a_data_error(predictor, source):
    with pytest.raises(DataError):
        predictor.predict(source)


def test_topk_is_at_least_one(predictor):
    with pytest.raises(ConfigError, match="topk"):
        predictor.predict(moving_frames(4), topk=0)


def test_diverged_weights_are_an_error(run, tmp_path):
    arrays = read_arrays(run[1]) | {"head.fc.bias": np.full(3, np.nan, np.float32)}
    paddle.save(arrays, str(tmp_path / "nan.pdparams"))
    with pytest.raises(WeightsError, match="NaN"):
        Predictor(tmp_path / "nan.pdparams", run[0]).predict(moving_frames(4))
