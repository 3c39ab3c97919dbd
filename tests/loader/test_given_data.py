import os
import zlib

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from toolkit import ConfigError, DataError, get_config
from toolkit.config.write import write_config
from toolkit.loader.given_data import holds_images, with_data
from toolkit.loader.sources.held_out import MOST_HELD_OUT, hold_out, hold_out_groups
from toolkit.loader.splits import count_samples, open_split, read_target

from support.data_sets import touch

PERSON = r"(person\d+)"


def config(*overrides):
    return get_config("tsm_r18", overrides)


def people(root, numbers=range(5), takes=range(2)):
    return touch(root, *(f"{name}/person{n}_{take}.mp4" for name in "ab" for n in numbers for take in takes))


def table(file, header, rows):
    touch(file.parent, *(row.partition(",")[0] for row in rows))
    file.write_text("\n".join([header, *rows]))
    return file


def groups(cfg, split):
    return set(open_split(cfg, split).samples.groups.tolist())


def test_holding_out_is_stratified_seeded_and_bounded():
    keys = [f"{name}/{n}" for name, count in {"a": 50, "b": 2, "c": 1}.items() for n in range(count)]
    labels = [key[0] for key in keys]
    chosen = hold_out(keys, labels, 0)
    assert [path[0] for path in chosen] == ["a"] * 10 + ["b"]
    assert chosen == hold_out(keys, labels, 0) != hold_out(keys, labels, 1)
    assert len(hold_out(list(map(str, range(100_000))), ["a"] * 100_000, 0)) == MOST_HELD_OUT


def test_a_split_without_groups_is_the_released_one(tmp_path):
    cfg = with_data(
        config("seed=3"), touch(tmp_path, *(f"{name}/{n}.mp4" for name in ("b", "e\u0301") for n in range(9)))
    )
    released = [
        f"{name}/{n}.mp4"
        for name, folder in (("b", "b"), ("é", "e\u0301"))
        for n in sorted(np.random.default_rng([3, 4, zlib.crc32(folder.encode())]).choice(9, 2, replace=False))
    ]
    assert cfg.DATASET.held_out == released


@given(rows=st.lists(st.tuples(st.integers(0, 15), st.sampled_from("abc"), st.sampled_from("pqrstuvw")), min_size=1))
@settings(max_examples=60, deadline=None)
def test_no_group_or_recording_is_on_both_sides_and_every_class_is_trained(rows):
    keys, labels, persons = (list(map(str, column)) for column in zip(*rows, strict=True))
    held = np.isin(keys, hold_out_groups(keys, labels, persons, 0))
    assert set(np.array(persons)[held]).isdisjoint(np.array(persons)[~held])
    assert set(np.array(labels)[~held]) == set(labels)


def test_very_many_groups_are_held_out_whole_by_chance():
    rows = np.arange(8000)
    keys, labels, pairs = (column.astype(str).tolist() for column in (rows, rows % 500, rows // 2))
    held = np.isin(keys, hold_out_groups(keys, labels, pairs, 0))
    assert held.sum() == 1600
    assert (held[::2] == held[1::2]).all()


def test_a_group_pattern_is_stored_and_keeps_later_files_out_of_training(tmp_path):
    cfg = with_data(config(), people(tmp_path / "d"), group=PERSON)
    held = groups(cfg, "valid")
    assert (len(held), len(groups(cfg, "train") - held)) == (1, 4)
    write_config(cfg, tmp_path / "config.yaml")
    people(tmp_path / "d", takes=[7])
    again = get_config(tmp_path / "config.yaml")
    assert groups(again, "train").isdisjoint(held)
    assert count_samples(open_split(again, "train"), open_split(again, "valid")) == {"found": 30, "used": 28}
    assert len(open_split(with_data(again, tmp_path / "d"), "valid")) == 6
    other = touch(tmp_path / "other", "a/1.mp4", "b/2.mp4")
    assert len(open_split(with_data(again, other, training=False), "test")) == 2


def test_a_split_drawn_without_groups_is_pointed_out_and_drawn_again_with_them(tmp_path, caplog):
    cfg = with_data(config(), people(tmp_path, takes=range(4)))
    assert "add --group" in caplog.text
    cfg = with_data(cfg, tmp_path, group=PERSON)
    assert (len(open_split(cfg, "train")), len(groups(cfg, "valid"))) == (32, 1)


def test_a_pattern_must_be_valid_and_match_every_file(tmp_path):
    with pytest.raises(DataError, match=r"odd\.mp4: the group pattern .* 1 of the 21"):
        with_data(config(), touch(people(tmp_path), "a/odd.mp4"), group=PERSON)
    with pytest.raises(ConfigError, match="not a regular expression"):
        with_data(config(), tmp_path, group="(")


def test_a_group_in_the_users_own_train_and_val_is_pointed_out(tmp_path, caplog):
    people(tmp_path / "train", [1, 2])
    people(tmp_path / "val", [2, 3])
    open_split(with_data(config(), tmp_path, group=PERSON), "valid")
    assert "in training too: person2." in caplog.text


def test_ranges_of_one_recording_stay_together(tmp_path):
    rows = [f"v/{n}.mp4,{t},{t + 1},{'ab'[t % 2]}" for n in range(5) for t in range(4)]
    file = table(tmp_path / "ranges.csv", "video,start,end,label", rows)
    cfg = with_data(config(), file)
    valid = open_split(cfg, "valid")
    assert [valid.samples.time_range(index) for index in range(len(valid))] == [(t, t + 1) for t in range(4)]
    assert groups(cfg, "train").isdisjoint(groups(cfg, "valid"))
    assert not holds_images(file)


def test_one_table_with_split_and_group_columns(tmp_path):
    rows = ["1.jpg,7,train,p", "2.jpg,10,train,q", "3.jpg,10,val,r", "4.jpg,7.0,test,s"]
    file = table(tmp_path / "all.csv", "path,label,split,group", rows)
    cfg = with_data(config(), file)
    assert cfg.DATASET.class_names == ["7", "10"]
    assert [groups(cfg, split) for split in ("train", "valid", "test")] == [{"p", "q"}, {"r"}, {"s"}]
    assert open_split(cfg, "test").labels.tolist() == [0]
    assert holds_images(file)


def test_a_folder_of_tables_whose_numbers_a_label_list_names(tmp_path, caplog):
    table(tmp_path / "train.csv", "path,label", ["v/1.mp4,1", "v/2.mp4,2"])
    table(tmp_path / "val.csv", "path,label", ["v/3.mp4,2"])
    table(tmp_path / "test.csv", "path", ["v/4.mp4"])
    (tmp_path / "labels.txt").write_text("1 walk\n2 run\n")
    cfg = with_data(config(f"DATASET.label_list={tmp_path / 'labels.txt'}"), tmp_path)
    assert (cfg.DATASET.class_names, open_split(cfg, "test").labels.tolist()) == (["walk", "run"], [1])
    assert "test.csv has no labels" in caplog.text
    assert f"in no row, and are left out: {tmp_path / 'v/4.mp4'}" in caplog.text


@pytest.mark.parametrize("place", ["test", "test/unknown"])
def test_an_unlabelled_test_folder_is_left_out(tmp_path, caplog, place):
    people(tmp_path / "train")
    cfg = with_data(config(), touch(tmp_path, f"{place}/1.mp4"))
    assert cfg.DATASET.test.part == "held_out"
    assert "test has no labels" in caplog.text


def test_an_archive_is_refused_by_name(tmp_path):
    with pytest.raises(DataError, match="Unpack it"):
        with_data(config(), touch(tmp_path, "task.zip") / "task.zip")


@pytest.mark.parametrize("text", ["path,label\na/person0_0.mp4,0\nb/person0_0.mp4,1\n", "epoch,loss\n1,0.5\n"])
def test_class_folders_come_before_a_table_that_adds_nothing(tmp_path, caplog, text):
    (people(tmp_path) / "train.csv").write_text(text)
    cfg = with_data(config(), tmp_path)
    assert (cfg.DATASET.class_names, len(open_split(cfg, "train"))) == (["a", "b"], 16)
    assert "To use the table" in caplog.text


def test_split_folders_come_before_a_table_of_their_training_part(tmp_path):
    people(tmp_path / "val")
    table(tmp_path / "train.csv", "path,label", ["train/a/1.mp4,a", "train/b/1.mp4,b"])
    assert with_data(config(), tmp_path).DATASET.valid.root == str(tmp_path / "val")


def test_tables_that_split_class_folders_are_used_except_to_test_a_model_of_the_folders(tmp_path):
    trained = with_data(config(), people(tmp_path)).DATASET
    table(tmp_path / "train.csv", "path,label", ["a/person0_0.mp4,a", "b/person0_0.mp4,b"])
    table(tmp_path / "val.csv", "path,label", ["a/person1_0.mp4,a"])
    assert len(open_split(with_data(config(), tmp_path), "valid")) == 1
    tested = open_split(with_data(config(), tmp_path, trained_on=trained, training=False), "test")
    assert [os.path.relpath(tested.path(row), tmp_path) for row in range(len(tested))] == trained.held_out


@pytest.mark.parametrize("name", ["labels.csv", "train_labels.csv", "train.txt"])
def test_a_folder_without_classes_is_read_by_its_table(tmp_path, name):
    table(tmp_path / name, "path,label", ["clips/1.mp4,walk", "clips/2.mp4,run"])
    assert with_data(config(), tmp_path).DATASET.class_names == ["run", "walk"]


def test_rows_that_disagree_about_a_file_are_pointed_out(tmp_path, caplog):
    rows = ["1.mp4,a,train", "1.mp4,b,train", "2.mp4,a,train", "2.mp4,a,test"]
    with_data(config(), table(tmp_path / "all.csv", "path,label,split", rows))
    assert f"score is too good: {tmp_path / '2.mp4'}." in caplog.text
    assert f"a sample of its own: {tmp_path / '1.mp4'}." in caplog.text


def test_a_label_list_may_not_contradict_a_trained_model_but_yields_to_a_configs_names(tmp_path, caplog):
    (tmp_path / "labels.txt").write_text("0 b\n1 a\n")
    listed = f"DATASET.label_list={tmp_path / 'labels.txt'}"
    train = f"DATASET.train={{format: FolderDataset, root: {people(tmp_path)}}}"
    cfg = config(listed, train, "DATASET.class_names=[a, b]", "MODEL.head.num_classes=2")
    assert open_split(cfg, "train", read_target(cfg)).class_names == ["a", "b"]
    assert "lists the classes ['b', 'a']" in caplog.text
    with pytest.raises(ConfigError, match="but the model has"):
        with_data(config(listed), tmp_path, trained_on={"class_names": ["a", "b"]}, training=False)


def test_names_that_yaml_reads_as_values_need_quotes():
    with pytest.raises(ConfigError, match="in quotes"):
        config("DATASET.class_names=[yes, no]")


def test_names_that_are_not_utf8_survive_the_stored_config(tmp_path):
    names = [os.fsdecode(b"caf\xe9"), "tea"]
    cfg = with_data(config(), touch(tmp_path / "d", *(f"{name}/{name}{n}.mp4" for name in names for n in range(5))))
    write_config(cfg, tmp_path / "config.yaml")
    valid = open_split(get_config(tmp_path / "config.yaml"), "valid")
    assert valid.labels.tolist() == [0, 1]
    assert os.path.exists(valid.path(0))
