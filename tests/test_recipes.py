"""Every recipe in configs/."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import paddle
import pytest

from toolkit import build_model, get_config
from toolkit.config.classes import class_count
from toolkit.loader.media.source import ArraySource
from toolkit.loader.pipeline.build import build_pipeline
from toolkit.solver.optimizers import build_optimizer
from toolkit.solver.schedules import build_schedule

from support.media import moving_frames, write_image, write_video
from support.shrink import CLASSES, train_and_test

ROOT = Path(__file__).resolve().parents[1]
RECIPES = sorted(path for path in ROOT.glob("configs/**/*.yaml") if path.parent.name != "base")
# A fit fills the others in, so they have no network to measure or to shrink.
NETWORKS = [path for path in RECIPES if not path.stem.endswith("_descriptors")]


def test_recipes_write_to_different_folders():
    assert len({get_config(recipe).output_dir for recipe in RECIPES}) == len(RECIPES)


@pytest.mark.parametrize("recipe", RECIPES, ids=lambda path: path.stem)
def test_builds_at_full_size(recipe):
    cfg = get_config(recipe)
    with paddle.LazyGuard():
        model = build_model(cfg.MODEL, pretrained=False)
    assert model.num_classes == class_count(cfg.MODEL)
    for split in ("train", "valid", "test"):
        model.check_clip_frames(build_pipeline(cfg.PIPELINE[split]).frames)
    build_optimizer(cfg.OPTIMIZER, model)
    schedule = build_schedule(cfg.OPTIMIZER.learning_rate, cfg.epochs)
    assert schedule.at(cfg.epochs - 1, 0, 1) < schedule.at(cfg.epochs // 4, 0, 1)


@pytest.mark.parametrize("recipe", [path for path in RECIPES if path.parent.name != "auto"], ids=lambda path: path.stem)
def test_evaluation_keeps_a_square_square(recipe):
    picture = np.zeros((1, 60, 150, 3), np.uint8)
    picture[:, 20:40, 65:85] = 255
    pipeline = build_pipeline(get_config(recipe).PIPELINE.valid)
    views = pipeline.run(ArraySource(picture), np.random.default_rng(0)).pixels
    lit = views[len(views) // 2, 0, :, :, 0] > 127
    assert lit.any(0).sum() == pytest.approx(lit.any(1).sum(), abs=2)
    assert lit.any()


@pytest.mark.slow
def test_the_model_table_in_the_docs_is_current():
    command = [sys.executable, "-m", "benchmarks.model_table"]
    table = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=True).stdout
    assert table.count("`") == 2 * len(NETWORKS)
    assert table in (ROOT / "docs" / "models.md").read_text(encoding="utf-8")


@pytest.mark.slow
@pytest.mark.parametrize("recipe", NETWORKS, ids=lambda path: path.stem)
def test_a_shrunk_copy_runs_on_class_folders(recipe, tmp_path):
    for split, count in (("train", 6), ("val", 3)):
        for index in range(count):
            stem = tmp_path / "data" / split / f"class {index % CLASSES}" / str(index)
            if "image" in f"{recipe.parent.name} {recipe.stem}":
                write_image(f"{stem}.jpg", seed=index)
            else:
                write_video(f"{stem}.mp4", moving_frames(12, seed=index))
    # The recipe is shrunk to another class count, which the folders must then correct.
    train_and_test(recipe, tmp_path, classes=7, overrides=["LINEAR_FIT=null"], flags=["--data", str(tmp_path / "data")])
