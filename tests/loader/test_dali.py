import numpy as np
import pytest

from toolkit import ConfigError, build_dataloader
from toolkit.cli import main
from toolkit.config.resolve import checked
from toolkit.loader.batch import StepShape
from toolkit.loader.dali import build_dali_loader, dali_dataset
from toolkit.loader.dataset import Dataset
from toolkit.loader.pipeline.pipeline import Pipeline

from support.data_sets import stages
from support.media import moving_frames, write_frames, write_image, write_video
from support.tiny import read_metrics, tiny_config, write_config

GEOMETRY = (
    {"Scale": {"short_size": 40, "fixed_ratio": False}},
    {"RandomCrop": {"target_size": 32}},
    {"RandomFlip": {}},
)
WRITERS = {
    "VideoDataset": lambda stem, frames: write_video(f"{stem}.webm", frames, codec="libvpx-vp9"),
    "FrameDataset": write_frames,
    "ImageDataset": lambda stem, frames: write_image(f"{stem}.jpg", frames[0]),
}


def tinted(seed):
    """Detail in brightness only: decoders differ in how they enlarge the colour planes."""
    return moving_frames(12, seed=seed)[..., :1] // 2 + np.uint8([100, 50, 0])


def write_list(folder, format, extra=""):
    paths = [WRITERS[format](folder / str(number), tinted(number)) for number in range(6)]
    (folder / "dali.list").write_text("".join(f"{path} {number % 3}\n" for number, path in enumerate(paths)) + extra)
    return str(folder / "dali.list")


def config(folder, format="VideoDataset", extra="", **data_keys):
    cfg = tiny_config(folder, train=1, valid=1)
    cfg.DATASET.update(train={"format": format, "file_path": write_list(folder, format, extra)}, **data_keys)
    cfg.PIPELINE.train = stages(*GEOMETRY, frames=1 if format == "ImageDataset" else 4)
    return checked(cfg)


def assert_alike(ours, usual):
    for one, other in zip(ours, usual, strict=True):
        assert (one.indices.tolist(), one.failures) == (other.indices.tolist(), other.failures)
        assert one.pixels.shape == other.pixels.shape
        assert np.abs(one.pixels.astype(int) - other.pixels).mean() < 2


@pytest.fixture(autouse=True)
def exact_boxes(monkeypatch):
    """DALI keeps a box's fractions, which the usual training path would round to whole pixels."""
    run = Pipeline.run
    monkeypatch.setattr(Pipeline, "run", lambda *args, **options: run(*args, **options | {"exact": True}))


def test_without_dali_the_error_gives_the_install_command(tmp_path, monkeypatch):
    monkeypatch.setattr("toolkit.loader.dali.find_spec", lambda name: None)
    with pytest.raises(ConfigError, match="pip install nvidia-dali-cuda120"):
        build_dali_loader(tiny_config(tmp_path, train=1, valid=1))


def test_ops_that_dali_cannot_run_are_refused(tmp_path):
    cfg = tiny_config(tmp_path, train=3, valid=1)
    cfg.PIPELINE.train.transform.insert(2, {"ColorJitter": {}})
    with pytest.raises(ConfigError, match="cannot run ColorJitter"):
        dali_dataset(cfg)


@pytest.mark.dali
@pytest.mark.parametrize("format", WRITERS)
@pytest.mark.parametrize("workers", [0, 2])
def test_dali_renders_the_clips_of_the_usual_loader(tmp_path, monkeypatch, format, workers):
    loader = build_dali_loader(config(tmp_path, format, batch_size=3, num_workers=workers))
    usual = list(build_dataloader(loader.dataset, 3, shuffle=True, drop_last=True).epoch(1))
    monkeypatch.setattr(Dataset, "clip", None)
    assert_alike(loader.epoch(1), usual)


@pytest.mark.dali
def test_cycles_ranks_mixing_and_resuming(tmp_path, monkeypatch):
    cfg = config(tmp_path, batch_size=1)
    cfg.MIX = {"name": "Mixup"}
    cycle = [StepShape(1, 4, 32), StepShape(2, 2, 16)]
    loader = build_dali_loader(cfg, 1, 2)
    usual = build_dataloader(loader.dataset, 1, 0, True, True, mix=cfg.MIX, rank=1, world_size=2)
    expected = list(usual.epoch(2, cycle=cycle))
    monkeypatch.setattr(Dataset, "clip", None)
    whole, (resumed,) = list(loader.epoch(2, cycle=cycle)), loader.epoch(2, start=1, cycle=cycle)
    assert_alike(whole, expected)
    assert np.array_equal(resumed.pixels, whole[1].pixels)
    assert resumed.blend.weight == expected[1].blend.weight


@pytest.mark.dali
def test_other_codecs_and_broken_files_go_through_the_usual_decoder(tmp_path, caplog):
    write_video(tmp_path / "h264.mp4", moving_frames(12))
    (tmp_path / "cut.jpg").write_bytes(write_image(tmp_path / "whole.jpg").read_bytes()[:700])
    loader = build_dali_loader(config(tmp_path, extra="h264.mp4 0\ncut.jpg 0\nabsent.mp4 1\n", batch_size=9))
    batches = list(loader)
    assert_alike(batches, build_dataloader(loader.dataset, 9, shuffle=True))
    assert {failure.index for failure in batches[0].failures} == {7, 8}
    assert "usual decoder" in caplog.text


@pytest.mark.dali
def test_training_from_dali_loader(tmp_path, caplog):
    section = f"{{batch_size: 2, file_path: {write_list(tmp_path, 'VideoDataset')}, num_seg: 4, target_size: 32}}"
    overrides = [f"DALI_LOADER={section}", "DALI_LOADER.short_size=36", "DATASET.train=null", "PIPELINE.train=null"]
    flags = [word for override in overrides for word in ("-o", override)]
    assert main(["-c", str(write_config(tmp_path, 1, 3)), "--train_dali", "--validate", *flags]) == 0
    assert [row["epoch"] for row in read_metrics(tmp_path / "out")] == [1, 2]
    assert "usual decoder" not in caplog.text
