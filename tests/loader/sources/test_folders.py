import pytest

from toolkit import DataError
from toolkit.loader.sources.folders import MOST_HELD_OUT, hold_out, scan_classes, split_folders

from support.data_sets import touch


def test_strays_are_left_out_and_nested_folders_searched(tmp_path):
    touch(tmp_path, "run/a.MP4", "run/day 2/b.avi", "run/._a.mp4", "run/notes.txt", "run/cover.jpg", "README.md")
    touch(tmp_path, "walk/c.gif", ".cache/d.mp4", "__MACOSX/run/a.mp4", "empty/Thumbs.db")
    (tmp_path / "run" / "again").symlink_to(tmp_path / "run")
    assert scan_classes(tmp_path, False) == {"run": ["run/a.MP4", "run/day 2/b.avi"], "walk": ["walk/c.gif"]}


def test_a_subfolder_of_images_is_one_clip_or_many_images(tmp_path):
    touch(tmp_path, "run/x/1.jpg", "run/x/2.PNG", "run/x/preview.gif", "run/y/z/1.jpg")
    assert scan_classes(tmp_path, False) == {"run": ["run/x", "run/y/z"]}
    assert scan_classes(tmp_path, True) == {"run": ["run/x/1.jpg", "run/x/2.PNG", "run/y/z/1.jpg"]}


@pytest.mark.parametrize(
    ("path", "images", "message"),
    [
        ("a.mp4", False, "no class folders"),
        ("ant/a.jpg", False, "hold images, and the config is for videos"),
        ("run/a.mp4", True, "hold videos, and the config is for images"),
        ("run/a.txt", False, "hold no videos"),
    ],
)
def test_folders_without_samples(tmp_path, path, images, message):
    with pytest.raises(DataError, match=message):
        scan_classes(touch(tmp_path, path), images)


def test_split_names(tmp_path):
    touch(tmp_path, "Train/a/1.mp4", "validation/a/2.mp4", "notes/x.txt")
    assert split_folders(tmp_path, False) == {"train": tmp_path / "Train", "valid": tmp_path / "validation"}
    with pytest.raises(DataError, match="both val/ and validation/"):
        split_folders(touch(tmp_path, "val/a/3.mp4"), False)


def test_train_can_be_a_class(tmp_path):
    assert split_folders(touch(tmp_path, "bus/1.jpg", "train/1.jpg"), True) == {}


def test_holding_out_is_stratified_seeded_and_bounded():
    classes = {name: [f"{name}/{n}" for n in range(count)] for name, count in {"a": 50, "b": 2, "c": 1}.items()}
    chosen = hold_out(classes, 0)
    assert [path[0] for path in chosen] == ["a"] * 10 + ["b"]
    assert chosen == hold_out(classes, 0) != hold_out(classes, 1)
    assert len(hold_out({"a": list(map(str, range(100_000)))}, 0)) == MOST_HELD_OUT
