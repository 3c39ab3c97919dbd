import shutil

import pytest

from toolkit.cli import main

from support.media import write_frames, write_video
from support.tiny import write_config


@pytest.fixture
def check(tmp_path, capsys):
    config = write_config(tmp_path, train=6, valid=3)

    def run(*flags):
        status = main(["-c", str(config), "--check", *map(str, flags)])
        return status, capsys.readouterr().out.replace(f"{tmp_path}/data/", "")

    return run


def test_a_sound_set(check, tmp_path):
    write_video(tmp_path / "data/train/red/long.mp4", 20)
    status, report = check("--data", tmp_path / "data")
    assert status == 0
    assert "train: 7 samples, 0 unreadable\n  sizes: 40 x 40 (6), 64 x 48 (1); short side 40 to 48" in report
    assert "frames: 8 to 20, median 8" in report
    assert ["red", "3", "1"] in [line.split() for line in report.splitlines()]


def test_what_is_left_out_is_counted_and_named(check, tmp_path):
    (tmp_path / "data/train/red/minutes.pdf").touch()
    status, report = check("--data", tmp_path / "data")
    assert status == 0
    assert "7 found, 6 used" in report
    assert "train: 1 left out (neither images nor videos): train/red/minutes.pdf" in report


def test_a_range_past_the_end_of_its_video(check, tmp_path):
    (tmp_path / "data/train.list").write_text(
        "path,start,end,label\ntrain/red/2.mp4,0,0.2,0\ntrain/red/2.mp4,90,95,1\n"
    )
    status, report = check()
    assert status == 2
    assert "train.list, line 3: the range from 90 to 95 s is outside train/red/2.mp4" in report


def test_every_unreadable_sample_is_listed(check, tmp_path):
    (tmp_path / "data/train/red/2.mp4").write_bytes(b"not a video")
    (tmp_path / "data/val/blue/0.mp4").unlink()
    (write_frames(tmp_path / "data/frames", 20) / "img_00020.jpg").write_bytes(b"")
    with open(tmp_path / "data/train.list", "a") as listing:
        listing.write(f"{tmp_path}/data/frames 0\n")
    status, report = check()
    assert status == 2
    for path in ("train/red/2.mp4", "val/blue/0.mp4", "frames"):
        assert f": {path} cannot be read" in report


@pytest.mark.parametrize(
    ("copy", "status", "words"),
    [
        ("train/red/copy.mp4", 0, "identical samples: train/red/2.mp4 (train), train/red/copy.mp4 (train)"),
        ("train/blue/copy.mp4", 2, "identical samples, with different labels"),
        ("val/red/copy.mp4", 2, "identical samples, in training and in evaluation"),
    ],
)
def test_identical_files(check, tmp_path, copy, status, words):
    shutil.copy(tmp_path / "data/train/red/2.mp4", tmp_path / "data" / copy)
    outcome, report = check("--data", tmp_path / "data")
    assert outcome == status
    assert words in report


def test_a_wrong_list_does_not_hide_the_other_splits(check, tmp_path):
    (tmp_path / "data/train.list").write_text("train/red/2.mp4 3\n")
    status, report = check()
    assert status == 2
    assert "line 1: label 3 is outside 0-2" in report
    assert "valid and test: 3 samples" in report
