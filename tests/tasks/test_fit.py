import json
import shlex
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from toolkit import ConfigError, DataError, Predictor, WeightsError, build_model, get_config, train_model
from toolkit.cli import main
from toolkit.fitting.linear_fit import fit_model
from toolkit.fitting.recipes import BASE, IMAGE_RECIPES, VIDEO_RECIPES, Speeds, choose
from toolkit.loader.given_data import holds_images, with_data
from toolkit.loader.pipeline.build import build_pipeline
from toolkit.loader.sources.moving_discs import MotionDataset
from toolkit.modeling.weights.files import read_arrays
from toolkit.tasks import fit as task

LAPTOP = Speeds(dinov2=0.1, resnet=0.03, reading=0.1, moments=8)


def write_pictures(folder, count, colour=(0, 0, 0), alike=False):
    folder.mkdir(parents=True)
    for number in range(count):
        noise = np.random.default_rng(0 if alike else number).integers(0, 100, (40, 40, 3))
        Image.fromarray((noise + colour).astype(np.uint8)).save(folder / f"{number}.png")


@pytest.fixture
def colours(tmp_path):
    for split, count in (("train", 12), ("val", 3)):
        write_pictures(tmp_path / "colours" / split / "red", count, (150, 0, 0))
        write_pictures(tmp_path / "colours" / split / "blue", count, (0, 0, 150))
    return tmp_path / "colours"


def probe(folder, output, *overrides):
    tiny = ["MODEL.backbone={name: ResNet, depth: 18, width: 8, blocks: [1]}", "MODEL.head.in_channels=8"]
    cfg = get_config("auto/image_scratch", [*tiny, "LINEAR_FIT={}", f"output_dir={output}", *overrides])
    return with_data(cfg, folder)


def last_row(folder):
    return json.loads(Path(folder, "metrics.jsonl").read_text().splitlines()[-1])


@pytest.mark.parametrize(("kind", "recipes"), [("video", VIDEO_RECIPES), ("image", IMAGE_RECIPES)])
def test_the_table_is_in_order_of_cost_and_each_row_is_a_consistent_config(kind, recipes):
    import paddle

    costs = [recipe.seconds(LAPTOP, 100, 25) for recipe in recipes]
    assert costs == sorted(set(costs))
    for recipe in recipes:
        cfg = get_config(
            f"auto/{kind}", [*recipe.overrides(), "MODEL.backbone.depth=1", "MODEL.backbone.frozen_blocks=0"]
        )
        pipeline = build_pipeline(cfg.PIPELINE.test)
        assert (pipeline.frames, pipeline.size) == (recipe.scenes + recipe.moments, (recipe.size, recipe.size))
        with paddle.LazyGuard():
            build_model(cfg.MODEL, pretrained=False).check_clip_frames(pipeline.frames)


def test_more_time_buys_a_larger_model_if_it_can_be_had():
    def chosen(seconds, at_hand=lambda recipe: True):
        return choose(VIDEO_RECIPES, lambda recipe: recipe.seconds(LAPTOP, 100, 25) <= seconds, at_hand)

    assert chosen(1) == VIDEO_RECIPES[0]
    assert chosen(120).seconds(LAPTOP, 100, 25) <= 120 < chosen(600).seconds(LAPTOP, 100, 25)
    assert chosen(1e5).network == BASE
    assert chosen(1e5, lambda recipe: recipe.network != BASE) == VIDEO_RECIPES[-3]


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
        holds_images(tmp_path / "empty")


def test_the_validation_set_chooses_nothing(tmp_path, colours):
    train_model(probe(colours, tmp_path / "first"))
    (colours / "val/red").rename(colours / "val/swapped")
    (colours / "val/blue").rename(colours / "val/red")
    (colours / "val/swapped").rename(colours / "val/blue")
    train_model(probe(colours, tmp_path / "second"))
    assert (last_row(tmp_path / "first")["val_top1"], last_row(tmp_path / "second")["val_top1"]) == (1, 0)
    np.testing.assert_equal(
        *(read_arrays(tmp_path / run / "small_resnet_best.pdparams") for run in ("first", "second"))
    )


def test_out_of_time_it_fits_on_fewer_samples_and_its_config_repeats_that(tmp_path, colours):
    fit_model(probe(colours, tmp_path / "first", "DATASET.batch_size=2"), seconds=0)
    saved = get_config(tmp_path / "first/config.yaml", [f"output_dir={tmp_path / 'second'}"])
    assert saved.LINEAR_FIT == {"mirror": False, "samples": 4}
    train_model(saved)
    np.testing.assert_equal(
        *(read_arrays(tmp_path / run / "small_resnet_best.pdparams") for run in ("first", "second"))
    )


def test_a_linear_fit_skips_a_few_unreadable_samples_and_stops_at_many(tmp_path, colours):
    (colours / "train/red/0.png").write_bytes(b"")
    train_model(probe(colours, tmp_path / "run"))
    assert last_row(tmp_path / "run")["val_top1"] == 1
    (colours / "train/red/1.png").write_bytes(b"")
    with pytest.raises(DataError, match=r"2 of the 24 train samples(?s:.*)1\.png"):
        train_model(probe(colours, tmp_path / "run"))


def test_a_linear_fit_refuses_the_flags_of_gradient_descent(tmp_path, colours):
    with pytest.raises(ConfigError, match="LINEAR_FIT=null"):
        train_model(probe(colours, tmp_path / "run"), multigrid=True)


def test_without_the_hub_it_says_so_and_trains_from_scratch(tmp_path, colours, monkeypatch, caplog):
    def unreachable(name):
        raise WeightsError(name)

    monkeypatch.setattr(task, "locate", unreachable)
    monkeypatch.chdir(tmp_path)
    assert main(["--data", str(colours), "--budget", "0.3", "-o", "epochs=12", "-o", "val_interval=12"]) == 0
    assert "trained from scratch" in caplog.text
    rows = [json.loads(line) for line in Path("output/colours/metrics.jsonl").read_text().splitlines()]
    assert [(row["epoch"], row["val_top1"]) for row in rows if "val_top1" in row] == [(12, 1)]


@pytest.mark.hub
def test_it_learns_direction_and_its_weights_predict_and_export(tmp_path, monkeypatch, capsys, caplog):
    try:
        for name in VIDEO_RECIPES[0].downloads:
            task.locate(name)
    except WeightsError as error:
        pytest.skip(str(error))
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(task, "VIDEO_RECIPES", VIDEO_RECIPES[:1])
    for subset, samples in (("train", 40), ("val", 20)):
        MotionDataset(Path("discs"), subset, samples, decoy=False)
    assert main(["--data", "discs", "-o", "LINEAR_FIT.mirror=true"]) == 0
    assert "mirror images do not help" in caplog.text
    assert last_row("output/discs")["val_top1"] >= 0.9
    assert Path("output/discs/report.html").is_file()
    _, *command = shlex.split(capsys.readouterr().out.splitlines()[-1].removeprefix("Try it: "))
    assert main([*command, "--json"]) == 0
    best = json.loads(capsys.readouterr().out)["top"][0]
    assert best["name"] == Path(command[1]).parent.name
    assert main(["--export", "-w", command[-1]]) == 0
    assert Predictor("output/discs/export").predict(command[1])[0]["score"] == pytest.approx(best["score"], abs=1e-3)
