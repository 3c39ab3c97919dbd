import json
import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest

from toolkit import ConfigError, DataError, Predictor, WeightsError, export, fit, get_config, test_model, train_model
from toolkit.cli import main
from toolkit.fitting import clock, describer, gathering, plan
from toolkit.loader.given_data import holds_images
from toolkit.loader.sources.moving_discs import MotionDataset
from toolkit.modeling.weights.files import read_arrays

from support.deployed import needs_converter
from support.fitted import write_colours, write_discs, write_pictures


@pytest.fixture(autouse=True)
def no_hub(monkeypatch, tmp_path):
    def unreachable(name):
        raise WeightsError(name)

    monkeypatch.setattr(clock, "locate", unreachable)
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def colours(tmp_path):
    return write_colours(tmp_path / "colours")


@pytest.fixture(scope="module")
def discs(tmp_path_factory):
    """The clips are too small for any network, so this needs no hub."""
    folder = tmp_path_factory.mktemp("fitted") / "discs"
    write_discs(folder / "train", people=range(5))
    write_discs(folder / "val", people=range(5, 7))
    return folder, fit(folder, group=r"person\d+", overrides=[f"output_dir={folder.parent / 'run'}"])


@pytest.fixture
def reads(monkeypatch):
    """The paths that a fit decodes."""
    paths, read = [], describer.read_sample
    monkeypatch.setattr(describer, "read_sample", lambda source, *how: paths.append(source.path) or read(source, *how))
    return paths


def assert_same_weights(first, second):
    np.testing.assert_equal(read_arrays(first.weights), read_arrays(second.weights))


def test_it_learns_direction_and_says_how_well(discs):
    _, result = discs
    assert result.validation["top1"] > 0.9 and not result.cautions
    assert result.estimate["grouped"] and result.estimate["low"] <= result.validation["top1"] <= result.estimate["high"]
    summary = json.loads(result.config.with_name("summary.json").read_text())
    assert (summary["estimate"], summary["samples"]) == (result.estimate, {"found": 56, "used": 56})
    page = result.report.read_text(encoding="utf-8")
    assert "Estimate for new groups" in page and "Histograms(mover)" in page and "person6" in page


@pytest.mark.parametrize("format", ["paddle", pytest.param("onnx", marks=needs_converter)])
def test_weights_and_exports_give_the_validated_answers(discs, format):
    folder, result = discs
    eager, clips = Predictor(result.weights), sorted(folder.glob("val/*/*"))
    chances = np.array([eager.probabilities(clip) for clip in clips])
    true = [row[eager.class_names.index(clip.parent.name)] for row, clip in zip(chances, clips, strict=True)]
    assert -np.log(true).mean() == pytest.approx(result.validation["loss"], rel=1e-3)
    exported = Predictor(graph := export(result.weights, format))
    np.testing.assert_allclose([exported.probabilities(clip) for clip in clips], chances, atol=1e-4)
    assert test_model(get_config(result.config), graph)["top1"] == result.validation["top1"]
    (window,) = exported.timeline(clips[0], window=5, topk=1)
    assert window["top"] == exported.predict(clips[0], topk=1)


def test_its_config_repeats_it_without_the_cache(discs, tmp_path):
    again = train_model(get_config(discs[1].config, [f"output_dir={tmp_path}", "DATASET.cache=false"]))
    assert_same_weights(discs[1], again)
    assert again.estimate == discs[1].estimate


def test_its_last_layer_can_be_trained_further_but_not_from_nothing(discs, tmp_path):
    cfg = get_config(discs[1].config, [f"output_dir={tmp_path}", "LINEAR_FIT=null", "epochs=1"])
    assert train_model(cfg, discs[1].weights, max_iters=2).validation["top1"] > 0.8
    with pytest.raises(ConfigError, match="no landmarks"):
        train_model(cfg, max_iters=1)


def test_a_refit_decodes_only_new_content_and_doubts_a_wrong_label(discs, tmp_path, reads, caplog):
    folder = shutil.copytree(discs[0], tmp_path / "moved")
    (folder / "train/up/person2_0.mp4").rename(folder / "train/down/person2_wrong.mp4")
    write_discs(folder / "train", people=[9], each=1)
    result = fit(folder)
    assert {Path(path).name for path in reads if Path(path).parts[-3] == "train"} == {"person9_0.mp4"}
    assert r"--group '^([^_.]+)'" in caplog.text and not result.estimate["grouped"]
    doubts = result.report.read_text(encoding="utf-8").partition("Training samples that may be mislabelled")[2]
    assert doubts.partition(".mp4")[0].endswith("person2_wrong")


def test_the_validation_set_chooses_nothing(colours):
    first = fit(colours, overrides=["output_dir=first"])
    for old, new in (("red", "swapped"), ("blue", "red"), ("swapped", "blue")):
        (colours / "val" / old).rename(colours / "val" / new)
    second = fit(colours, overrides=["output_dir=second"])
    assert (first.validation["top1"], second.validation["top1"]) == (1, 0)
    assert_same_weights(first, second)
    assert "no better than always guessing" in " ".join(second.cautions)


def test_without_the_hub_the_command_says_so_and_goes_on(colours, capsys, caplog):
    assert main(["--data", str(colours)]) == 0
    assert "cannot be downloaded" in caplog.text
    assert "6 of the 6 validation samples" in caplog.text  # They are copies of training pictures.
    _, *command = shlex.split(capsys.readouterr().out.splitlines()[-1].removeprefix("Try it: "))
    assert main([*command, "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["top"][0]["name"] == Path(command[1]).parent.name


def test_samples_beyond_the_landmarks_are_learned_from_too(colours, monkeypatch):
    monkeypatch.setattr(gathering, "MOST_LANDMARKS", 8)
    result = fit(colours)
    assert get_config(result.config).MODEL.backbone.landmarks == 8
    assert (result.samples["used"], result.validation["top1"], result.estimate["top1"]) == (30, 1, 1)


def test_out_of_time_it_leaves_samples_out_and_its_config_repeats_that(colours, monkeypatch, caplog):
    monkeypatch.setattr(plan, "CLOSING_SECONDS", 0)
    first = fit(colours, budget=1e-4, overrides=["output_dir=first", "DATASET.num_workers=0", "DATASET.cache=false"])
    saved = get_config(first.config, ["output_dir=second"])
    assert saved.LINEAR_FIT.samples < 24 and first.samples["used"] == saved.LINEAR_FIT.samples + 6
    assert "for lack of time" in caplog.text
    assert_same_weights(first, train_model(saved))


def test_a_few_unreadable_samples_are_named_and_many_stop_it(colours):
    (colours / "train/red/0.png").write_bytes(b"")
    result = fit(colours)
    assert result.samples == {"found": 30, "used": 29} and "0.png" in result.report.read_text(encoding="utf-8")
    (colours / "train/red/1.png").write_bytes(b"")
    with pytest.raises(DataError, match=r"2 of the 24 train samples(?s:.*)1\.png"):
        fit(colours)


@pytest.mark.parametrize("count", [1, 2])
def test_one_or_two_samples_a_class_are_enough(tmp_path, count):
    result = fit(write_colours(tmp_path / "few", train=count))
    assert result.validation["top1"] == 1 and (result.estimate is None) == (count == 1)


def test_overrides_of_the_two_network_recipe_still_apply(colours):
    tiny = "{name: ResNet, depth: 18, width: 8, blocks: [1], pretrained: null, frozen_stages: 0}"
    changes = [f"MODEL.backbone={tiny}", f"MODEL.second_backbone={tiny}", "MODEL.head.in_channels=16"]
    result = fit(colours, overrides=[*changes, "LINEAR_FIT.mirror=false"])
    assert "RecognizerTwoStream" in result.recipe and result.validation["top1"] == 1


def test_images_videos_and_frame_folders_are_told_apart(tmp_path, colours):
    for name in "ab":
        write_pictures(tmp_path / "frames" / name / "clip", 4, alike=True)
        write_pictures(tmp_path / "albums" / name / "day one", 4)
    MotionDataset(tmp_path / "videos", "train", samples=4)
    write_pictures(tmp_path / "videos/train/left/thumbnails", 1)
    kinds = {name: holds_images(tmp_path / name) for name in ("colours", "albums", "frames", "videos")}
    assert kinds == {"colours": True, "albums": True, "frames": False, "videos": False}
    (tmp_path / "empty").mkdir()
    with pytest.raises(DataError, match="no class folders"):
        fit(tmp_path / "empty")


def test_the_descriptor_in_the_docs_is_tried(colours, tmp_path):
    page = (Path(__file__).parents[2] / "docs/automatic.md").read_text(encoding="utf-8")
    (tmp_path / "mine.py").write_text(re.search(r"```python\n(.*?)```", page, re.DOTALL)[1])
    result = fit(colours, overrides=[f"imports=[{tmp_path / 'mine.py'}]", re.search(r"-o '(LINEAR.*?)'", page)[1]])
    assert "Brightness" in result.recipe
    assert Predictor(result.weights, trust_imports=True).predict(colours / "val/red/0.png")[0]["name"] == "red"


def test_jittered_copies_are_left_out_with_their_original(tmp_path):
    """The labels are arbitrary, so only a leak could make them predictable."""
    for number, clip in enumerate(sorted(write_discs(tmp_path / "all", people=range(8), each=1).glob("*/*"))):
        (tmp_path / "noise/train" / "ab"[number % 2]).mkdir(parents=True, exist_ok=True)
        clip.rename(tmp_path / "noise/train" / "ab"[number % 2] / f"{number}.mp4")
    result = fit(tmp_path / "noise", overrides=["LINEAR_FIT.copies=2"])
    assert get_config(result.config).LINEAR_FIT.copies == 2 and result.estimate["top1"] < 0.75


def test_without_mirror_no_channel_ignores_direction(discs):
    result = fit(discs[0], overrides=["LINEAR_FIT.mirror=false", "LINEAR_FIT.copies=0"])
    assert "either_way" not in result.config.read_text() and result.validation["top1"] > 0.8


def test_other_descriptors_of_the_same_shape_are_refused(discs):
    cfg = get_config(discs[1].config)
    cfg.PIPELINE.test.transform[0].Describe.descriptors[0].view = "speck"
    with pytest.raises(ConfigError, match=r"PIPELINE gives .*speck"):
        Predictor(discs[1].weights, cfg)
    cfg.MODEL.backbone.descriptors[0].view = "speck"
    with pytest.raises(WeightsError, match="descriptors"):
        Predictor(discs[1].weights, cfg)


def test_an_estimate_that_cannot_be_trusted_is_a_caution(tmp_path):
    write_pictures(tmp_path / "lopsided/train/red", 8, (150, 0, 0))
    write_pictures(tmp_path / "lopsided/train/blue", 1, (0, 0, 150))
    result = fit(tmp_path / "lopsided")
    assert result.estimate is None and "There is no estimate" in result.cautions[0]
    assert "There is no estimate" in result.report.read_text(encoding="utf-8")


def test_the_two_network_recipe_trains_from_scratch_without_the_hub(colours, monkeypatch):
    monkeypatch.setattr("toolkit.tasks.fit.locate", clock.locate)
    result = fit(colours, overrides=["PIPELINE.test.transform.1.CenterCrop.target_size=96", "epochs=1"])
    assert "ImageRecognizer" in result.recipe
