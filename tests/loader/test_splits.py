import csv
from pathlib import Path

import pytest

from toolkit import ConfigError, DataError, get_config
from toolkit.cli import main
from toolkit.config.classes import class_count
from toolkit.config.write import write_config
from toolkit.loader.batch import Failure
from toolkit.loader.dali import dali_dataset
from toolkit.loader.given_data import with_data
from toolkit.loader.splits import check_unreadable, open_split, read_target

from support.data_sets import touch
from support.tiny import tiny_config, write_clip


@pytest.fixture
def new_config(tmp_path):
    tiny_config(tmp_path, train=3, valid=3)
    return lambda *overrides: get_config(tmp_path / "tiny.yaml", ["DATASET.class_names=null", *overrides])


def clips(root, *classes, count=10, start=0):
    return touch(root, *(f"{name}/{number}.mp4" for name in classes for number in range(start, start + count)))


def paths(cfg, split):
    dataset = open_split(cfg, split)
    return {"/".join(Path(dataset.path(index)).parts[-2:]) for index in range(len(dataset))}


def test_ids_do_not_shift_when_validation_lacks_a_class(new_config, tmp_path):
    cfg = new_config()
    cfg = with_data(cfg, clips(tmp_path / "d", "train/a", "train/b", "train/c", "train/d", "val/c", count=1))
    assert (cfg.DATASET.class_names, class_count(cfg.MODEL)) == (["a", "b", "c", "d"], 4)
    assert open_split(cfg, "valid").labels.tolist() == open_split(cfg, "test").labels.tolist() == [2]


def test_a_test_folder_is_preferred_and_validation_then_comes_from_training(new_config, tmp_path):
    cfg = new_config()
    cfg = with_data(cfg, clips(clips(tmp_path / "d", "train/a", "train/b"), "test/b", count=1, start=50))
    assert paths(cfg, "test") == {"b/50.mp4"}
    assert (len(paths(cfg, "train")), len(paths(cfg, "valid"))) == (16, 4)


def test_a_split_that_we_made_outlasts_new_files_a_move_and_another_seed(new_config, tmp_path):
    cfg = new_config()
    cfg = with_data(cfg, clips(tmp_path / "d", "a", "b"))
    trained_on, held_out = paths(cfg, "train"), paths(cfg, "test")
    assert (len(trained_on), len(held_out), trained_on & held_out) == (16, 4, set())
    write_config(cfg, tmp_path / "config.yaml")
    clips(tmp_path / "d", "a", "b", start=10)
    assert paths(get_config(tmp_path / "config.yaml"), "test") == held_out
    later = new_config("seed=7")
    later = with_data(later, (tmp_path / "d").rename(tmp_path / "moved"), trained_on=cfg.DATASET, training=False)
    assert paths(later, "test") == held_out


def test_a_test_from_the_command_line_sees_only_the_held_out_clips(tmp_path):
    tiny_config(tmp_path, train=9, valid=3)
    folder, out = tmp_path / "data" / "train", tmp_path / "out"
    common = ["-c", str(tmp_path / "tiny.yaml"), "--data", str(folder)]
    assert main([*common, "--validate", "-o", "epochs=1"]) == 0
    held_out = get_config(out / "config.yaml").DATASET.held_out
    for number in range(6):
        write_clip(folder / "red" / f"new{number}.mp4", 2, seed=number)
    assert main([*common, "--test", "-w", str(out / "tiny_best.pdparams"), "--seed", "5"]) == 0
    with open(out / "test" / "predictions.csv", encoding="utf-8-sig") as table:
        assert [row["path"] for row in csv.DictReader(table)] == [str(folder / path) for path in held_out]


def test_another_runs_config_does_not_bring_training_clips_into_a_test(tmp_path):
    tiny_config(tmp_path, train=15, valid=3)
    folder, out = tmp_path / "data" / "train", tmp_path / "out"
    assert main(["-c", str(tmp_path / "tiny.yaml"), "--data", str(folder), "--validate", "-o", "epochs=1"]) == 0
    other = get_config(out / "config.yaml")
    held_out = other.DATASET.held_out
    other.DATASET.held_out = [min(paths(other, "train"))]
    write_config(other, tmp_path / "other.yaml")
    assert main(["-c", str(tmp_path / "other.yaml"), "--test", "-w", str(out / "tiny_best.pdparams")]) == 0
    with open(out / "test" / "predictions.csv", encoding="utf-8-sig") as table:
        assert [row["path"] for row in csv.DictReader(table)] == [str(folder / path) for path in held_out]


def test_a_class_added_before_fine_tuning_is_validated_too(new_config, tmp_path):
    first, second = new_config(), new_config("seed=3")
    first = with_data(first, clips(tmp_path / "d", "a", "b"))
    held_out = paths(first, "valid")
    second = with_data(second, clips(tmp_path / "d", "c"), trained_on=first.DATASET)
    assert held_out < paths(second, "valid")
    assert open_split(second, "valid").labels.tolist() == [0, 0, 1, 1, 2, 2]


def test_the_training_folder_is_not_tested_whole_when_its_held_out_samples_are_gone(new_config, tmp_path):
    cfg = new_config()
    cfg = with_data(cfg, clips(tmp_path / "d", "a", "b"))
    for sample in cfg.DATASET.held_out:
        (tmp_path / "d" / sample).unlink()
    with pytest.raises(DataError, match="none of the samples held out"):
        with_data(new_config(), tmp_path / "d", trained_on=cfg.DATASET, training=False)


@pytest.mark.parametrize(
    ("trained", "tested", "warning"),
    [("d", "d/train", "was trained on this folder"), ("d/train", "e", "counts as a copy"), (None, "e", "sorted")],
)
def test_a_doubtful_test_is_pointed_out(new_config, tmp_path, caplog, trained, tested, warning):
    clips(tmp_path, "d/train/a", "d/train/b", "d/val/a", "e/a", "e/b")
    cfg = new_config()
    if trained:
        cfg = with_data(cfg, tmp_path / trained)
    assert warning not in caplog.text
    with_data(new_config(), tmp_path / tested, trained_on=cfg.DATASET, training=False)
    assert warning in caplog.text


def test_a_new_folder_is_tested_whole_with_the_models_ids(new_config, tmp_path):
    cfg = new_config()
    cfg = with_data(cfg, clips(tmp_path / "d", "a", "b", "c"))
    cfg = with_data(cfg, clips(tmp_path / "new", "c", count=5, start=50), training=False)
    assert open_split(cfg, "test").labels.tolist() == [2] * 5
    with pytest.raises(DataError, match="the model has no class 'zebra'"):
        cfg = with_data(cfg, clips(tmp_path / "new", "zebra", start=50), training=False)


def test_training_on_other_classes_replaces_the_known_ones(new_config, tmp_path):
    cfg = new_config("DATASET.class_names=[b, a, c]")
    cfg = with_data(cfg, clips(tmp_path / "same", "a", "b", "c"))
    assert cfg.DATASET.class_names == ["b", "a", "c"]
    cfg = with_data(cfg, clips(tmp_path / "other", "x", "y"))
    assert (cfg.DATASET.class_names, class_count(cfg.MODEL)) == (["x", "y"], 2)


@pytest.mark.parametrize(
    ("classes", "message"),
    [([], "no such folder"), (["a"], "only class is 'a'"), (["train/ant", "train/b", "val/ants"], "mean 'ant'")],
)
def test_wrong_class_folders(new_config, tmp_path, classes, message):
    with pytest.raises(DataError, match=message):
        with_data(new_config(), clips(tmp_path / "d", *classes))


def test_an_image_config_reads_images(tmp_path):
    cfg = get_config("image/resnet50")
    cfg = with_data(cfg, touch(tmp_path, "train/a/x/1.jpg", "train/a/x/2.jpg", "train/b/1.png", "val/b/2.png"))
    assert open_split(cfg, "train").labels.tolist() == [0, 0, 1]


@pytest.mark.parametrize("name", ["tsm_k400_frames", "slowfast", "tsn_dali", "pptsm_lcnet_k400_8frames_uniform"])
def test_paddlevideo_configs_take_class_folders(shared, tmp_path, name):
    cfg = get_config(shared / "paddlevideo" / "configs" / f"{name}.yaml")
    cfg = with_data(cfg, clips(tmp_path, "a", "b"))
    training = dali_dataset(cfg) if name == "tsn_dali" else open_split(cfg, "train")
    assert (len(training), len(open_split(cfg, "valid")), class_count(cfg.MODEL)) == (16, 4, 2)
    assert (open_split(cfg, "test").views == (10, 3)) == (name == "slowfast")


def test_names_in_the_training_list_number_every_split(new_config, tmp_path):
    (tmp_path / "data" / "train.list").write_text("".join(f"train/blue/0.mp4 {name}\n" for name in "cab"))
    (tmp_path / "data" / "val.list").write_text("val/blue/0.mp4 c\n")
    cfg = new_config()
    target = read_target(cfg)
    assert (target.names, open_split(cfg, "valid", target).labels.tolist()) == (["a", "b", "c"], [2])


def test_a_label_list_must_fit_the_model(new_config, tmp_path):
    (tmp_path / "labels.txt").write_text("0 x\n1 y\n2 z\n")
    cfg = new_config(f"DATASET.label_list={tmp_path / 'labels.txt'}")
    assert read_target(cfg).names == ["x", "y", "z"]
    with pytest.raises(ConfigError, match=r"names 3 classes, but MODEL\.head\.num_classes is 5"):
        read_target(new_config(f"DATASET.label_list={tmp_path / 'labels.txt'}", "MODEL.head.num_classes=5"))


def test_a_test_needs_no_training_list(new_config):
    cfg = new_config("DATASET.train.file_path=absent.list")
    assert len(open_split(cfg, "test", read_target(cfg))) == 3
    with pytest.raises(DataError, match=r"absent\.list: there is no such file"):
        open_split(cfg, "train")


def test_labels_without_a_zero_are_pointed_out(new_config, tmp_path, caplog):
    (tmp_path / "data" / "train.list").write_text("train/blue/0.mp4 1\ntrain/red/2.mp4 2\n")
    open_split(new_config(), "train")
    assert "DATASET.train.label_offset: 1" in caplog.text


def test_a_missing_split(new_config):
    with pytest.raises(ConfigError, match=r"no DATASET\.valid\. Add it, or train without --validate"):
        open_split(new_config("DATASET.valid=null"), "valid")


def test_the_limit_on_unreadable_samples(new_config):
    failures = [Failure(index, f"{index}.mp4", "it is empty.") for index in (1, 1, 2)]
    check_unreadable(new_config(), failures, 40, "train")
    with pytest.raises(DataError, match=r"2 of the 39 train samples .* over 5%:\n  1\.mp4: it is empty"):
        check_unreadable(new_config(), failures, 39, "train")
