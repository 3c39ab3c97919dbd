import os
import tempfile
import unicodedata
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from toolkit import DataError
from toolkit.loader.given_data import holds_images
from toolkit.loader.sources.class_folders import FolderDataset
from toolkit.loader.sources.layout import find_splits, split_folders
from toolkit.loader.sources.walk import Walk

from support.data_sets import touch


def keys(root, images):
    reader = FolderDataset(root, images)
    return [reader.key(row) for row in range(len(reader.labels))]


def left_out(root, images):
    return sorted(os.path.relpath(place, root) for place, _ in FolderDataset(root, images).left_out)


def test_strays_are_left_out_and_nested_folders_searched(tmp_path):
    touch(tmp_path, "run/a.MP4", "run/day 2/b.avi", "run/._a.mp4", "run/notes.txt", "run/cover.jpg", "README.md")
    touch(tmp_path, "walk/c.gif", ".cache/d.mp4", "__MACOSX/run/a.mp4", "empty/Thumbs.db", "lost.mp4", "run/a.pdf")
    (tmp_path / "run" / "again").symlink_to(tmp_path / "run")
    assert keys(tmp_path, False) == ["run/a.MP4", "run/day 2/b.avi", "walk/c.gif"]
    assert left_out(tmp_path, False) == ["lost.mp4", "run/a.pdf", "run/cover.jpg"]


def test_a_subfolder_of_images_is_one_clip_or_many_images(tmp_path):
    touch(tmp_path, "run/x/1.jpg", "run/x/2.PNG", "run/x/preview.gif", "run/y/z/1.jpg")
    assert keys(tmp_path, False) == ["run/x", "run/y/z"]
    assert keys(tmp_path, True) == ["run/x/1.jpg", "run/x/2.PNG", "run/y/z/1.jpg"]


def test_photos_among_videos_are_samples_unless_they_belong_to_one(tmp_path):
    touch(tmp_path, "a/v1.mp4", "a/v1.jpg", "a/v1_0001.jpg", "a/v10.jpg", "b/photo.png", "b/x/v.mp4", "b/x/0001.jpg")
    assert keys(tmp_path, False) == ["a/v1.mp4", "a/v10.jpg", "b/x/v.mp4", "b/photo.png"]
    assert left_out(tmp_path, False) == ["a/v1.jpg", "a/v1_0001.jpg", "b/x/0001.jpg"]
    assert left_out(tmp_path, True) == ["a/v1.mp4", "b/x/v.mp4"]
    assert "b/film.mp4" in keys(touch(tmp_path, "b/film.mp4"), True)


def test_stacks_of_pages_are_videos(tmp_path):
    for name in "ab":
        (tmp_path / name).mkdir()
        first, *rest = (Image.new("L", (8, 8), shade) for shade in range(3))
        first.save(tmp_path / name / "stack.tif", save_all=True, append_images=rest)
    assert not holds_images(tmp_path)
    assert keys(tmp_path, False) == keys(tmp_path, True) == ["a/stack.tif", "b/stack.tif"]


@pytest.mark.parametrize(
    ("videos", "images"), [(["0", "1", "2", "3"], True), (["x"], True), (["x", "y"], False), (range(20), False)]
)
def test_an_album_is_for_an_image_model_unless_its_videos_count(tmp_path, videos, images):
    touch(tmp_path, *(f"{name}/{number}.jpg" for name in "ab" for number in range(20)))
    assert holds_images(touch(tmp_path, *(f"{name}/{video}.MOV" for name in "ab" for video in videos))) == images


@pytest.mark.parametrize(
    ("path", "images", "message"),
    [
        ("a.mp4", False, "no class folders"),
        ("ant/a.jpg", False, "hold images, and the config is for videos"),
        ("run/a.mp4", True, "hold videos, and the config is for images"),
        ("run/a.txt", False, "hold no videos"),
        ("run/a.npy", False, "skeletons"),
    ],
)
def test_folders_without_samples(tmp_path, path, images, message):
    with pytest.raises(DataError, match=message):
        FolderDataset(touch(tmp_path, path), images)


def test_split_names(tmp_path):
    touch(tmp_path, "Train/a/1.mp4", "validation/a/2.mp4", "notes/x.txt")
    assert split_folders(tmp_path) == {"train": tmp_path / "Train", "valid": tmp_path / "validation"}
    with pytest.raises(DataError, match="both val/ and validation/"):
        split_folders(touch(tmp_path, "val/a/3.mp4"))


@pytest.mark.parametrize(
    "folders",
    [
        {"train": "Training", "test": "Testing"},
        {"train": "training_set", "test": "test_set"},
        {"train": "train", "valid": "dev", "test": "test1"},
        {"train": "seg_train/seg_train", "test": "seg_test/seg_test"},
        {"train": "archive/data/train", "valid": "archive/data/val"},
        {"train": "archive"},
        {"train": "Train_Data", "valid": "Validation", "test": "Test_Images"},
        {"train": "train_augmented", "test": "test"},
        {"train": "trainval", "test": "holdout"},
        {"train": "训练集", "test": "测试集"},
        {"train": "train/images", "test": "test/images"},
    ],
    ids=lambda folders: folders["train"],
)
def test_usual_layouts(tmp_path, folders):
    touch(tmp_path, *(f"{folder}/{name}/1.jpg" for folder in folders.values() for name in "ab"))
    found = find_splits(tmp_path, images=True)
    assert {split: os.path.relpath(section["root"], tmp_path) for split, section in found.items()} == folders


@pytest.mark.parametrize("classes", [("bus", "train"), ("weight_training/x", "blood_test/x"), ("training", "testing")])
def test_classes_may_have_the_words_of_splits(tmp_path, classes):
    assert split_folders(touch(tmp_path, *(f"{name}/1.jpg" for name in classes))) == {}


def test_a_folder_beside_the_splits_is_named(tmp_path, caplog):
    find_splits(touch(tmp_path, "train/a/1.jpg", "val/a/2.jpg", "test/a/3.jpg", "test2/a/4.jpg"), images=True)
    assert "left out: test2" in caplog.text


@pytest.mark.parametrize(
    ("folders", "message"),
    [
        (["train", "test1"], "the classes include test1, train"),
        (["a/train", "a/test", "b/train", "b/test"], "a folder within a class is no split"),
        (["tr/cat", "tr/dog", "te/cat", "te/dog"], "each holds the folders cat, dog"),
    ],
)
def test_classes_that_look_like_splits_are_pointed_out(tmp_path, caplog, folders, message):
    find_splits(touch(tmp_path, *(f"{folder}/1.jpg" for folder in folders)), images=True)
    assert message in caplog.text


def test_a_wrapper_may_lie_beside_folders_without_media(tmp_path, caplog):
    found = find_splits(touch(tmp_path, "images/a/1.jpg", "images/b/1.jpg", "meta/x.txt", "test.txt"), images=True)
    assert found["train"]["root"] == str(tmp_path / "images")
    assert "left out: meta, test.txt" in caplog.text


def test_a_video_and_the_folder_of_its_frames_are_one_sample(tmp_path):
    touch(tmp_path, "a/v.mp4", "a/v/1.jpg", "a/w/1.jpg")
    assert (keys(tmp_path, False), left_out(tmp_path, False)) == (["a/v.mp4", "a/w"], ["a/v"])


def test_a_lone_test_table_does_not_displace_class_folders(tmp_path):
    touch(tmp_path, "a/1.jpg", "b/2.jpg", "test.csv")
    for training in (True, False):
        assert find_splits(tmp_path, True, classes={"a", "b"}, training=training)["train"]["root"] == str(tmp_path)


def test_class_names_have_one_unicode_form_and_are_text(tmp_path):
    names = ["café", unicodedata.normalize("NFD", "café"), os.fsdecode(b"th\xe9")]
    reader = FolderDataset(touch(tmp_path, *(f"{name}/{n}.jpg" for n, name in enumerate(names))), images=True)
    assert reader.class_names == ["café", "th\\xe9"]
    assert all(os.path.exists(reader.path(row)) for row in range(3))


FILES = st.builds(
    "{}{}{}".format,
    st.sampled_from(["", "x/", "y/", "x/z/", "é 1/"]),
    st.sampled_from(["a", "a_1", "b", "cover", "#1", "跑"]),
    st.sampled_from([".jpg", ".PNG", ".mp4", ".MOV", ".gif", ".pdf", ".npy"]),
)


@given(files=st.sets(FILES, max_size=12), images=st.booleans(), is_class=st.booleans())
@settings(max_examples=150)
def test_every_file_is_used_or_named_exactly_once(files, images, is_class):
    with tempfile.TemporaryDirectory() as folder:
        found = Walk(images).add(str(touch(Path(folder), *files)), is_class)
        named = [*found.samples, *(place for place, _ in found.left_out)]
        assert len(named) == len(set(named))
        for path in (os.path.join(folder, file) for file in files):
            is_frame = os.path.dirname(path) in found.samples and path.endswith((".jpg", ".PNG"))
            assert (path in named) != is_frame
            if path.endswith((".jpg", ".PNG") if images else (".mp4", ".MOV")):
                assert path in found.samples
