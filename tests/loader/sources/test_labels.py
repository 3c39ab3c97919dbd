import pytest

from toolkit import DataError
from toolkit.loader.sources.label_lists import read_label_list
from toolkit.loader.sources.labels import in_class_order

from support.data_sets import dataset_of


@pytest.fixture
def listed(tmp_path):
    def build(*labels, **keys):
        file = tmp_path / "train.list"
        file.write_text("# clips\n" + "".join(f"{place}.mp4 {label}\n" for place, label in enumerate(labels)))
        return dataset_of("VideoDataset", file_path=str(file), **keys)

    return build


def test_numbers_and_offset(listed):
    assert listed(0, "2.0", "01", num_classes=3).labels.tolist() == [0, 2, 1]
    assert listed(1, 3, num_classes=3, label_offset=1).labels.tolist() == [0, 2]


def test_labels_that_count_from_one_are_caught_by_line(listed, tmp_path):
    with pytest.raises(DataError) as caught:
        listed(1, 5, 2, num_classes=5)
    assert str(caught.value) == (
        f"{tmp_path / 'train.list'}, line 3: label 5 is outside 0-4 (MODEL.head.num_classes is 5).\n"
        "The labels run from 1 to 5; if they count from 1, set DATASET.train.label_offset: 1."
    )


@pytest.mark.parametrize(
    ("labels", "keys", "message"),
    [
        ([0, 7], {}, "set MODEL.head.num_classes: 8"),
        ([0, -1], {}, "line 3: label -1 is outside"),
        ([0, 1], {"label_offset": 1}, "label_offset is 1; set it to 0"),
        ([0, 1, "1O"], {}, "line 4: the label '1O' is not one whole number"),
        ([0, "1.5"], {}, "'1.5' is not one whole number"),
        (["0 1", "1 2"], {}, "line 2: the label '0 1' is not one whole number"),
        (["run", "wolk"], {"class_names": ["run", "walk", "sit"]}, "line 3: 'wolk' .* Did you mean 'walk'"),
        (["a", "b", "c", "d"], {}, "line 5: 'd' is one of 4 classes"),
        (["run", "walk"], {"test_mode": True}, "names 2 of the 3 classes, so their ids are unknown"),
        (["0,dark", "1,fine", "1,dark"], {}, "line 2: expected a path and then a label"),
    ],
)
def test_wrong_labels(listed, labels, keys, message):
    with pytest.raises(DataError, match=message):
        listed(*labels, num_classes=3, **keys)


def test_names_are_sorted_unless_the_config_orders_them(listed):
    own = listed("walk", "run", "walk")
    assert (own.class_names, own.labels.tolist()) == (["run", "walk"], [1, 0, 1])
    assert listed("walk", "run", class_names=["walk", "sit", "run"]).labels.tolist() == [0, 2]


def test_numbered_classes_sort_as_numbers():
    assert in_class_order(["10", "2", "1"]) == ["1", "2", "10"]


@pytest.mark.parametrize(
    "text",
    [
        "0 air drumming\n1 run\n",
        "2 run\r\n1 air drumming\r\n",
        'id,name\n0,"air drumming"\n1,run\n',
        "air drumming\nrun",
        "air drumming 0\nrun 1\n",
        "name,id\nrun,2\nair drumming,1\n",
        "run: 1\nair drumming: 0\n",
        'id,key,instances,category\n0,air drumming,"[1, 2]",music\n1,run,,sport\n',
        '["air drumming", "run"]',
        '{\n "run": 1,\n "air drumming": 0\n}',
        '{"id2label": {"1": "run", "0": "air drumming"}, "hidden_size": 8}',
        '{"0": ["n01", "air drumming"], "1": ["n02", "run"]}',
    ],
)
def test_label_lists(tmp_path, text):
    (tmp_path / "labels.txt").write_text(text)
    assert read_label_list(tmp_path / "labels.txt") == ["air drumming", "run"]


@pytest.mark.parametrize(
    ("text", "message"),
    [("0 a\n2 b\n", "no line has id 1"), ("0 a\n0 b\n", "line 2: id 0"), ("", "no classes")],
)
def test_wrong_label_lists(tmp_path, text, message):
    (tmp_path / "labels.txt").write_text(text)
    with pytest.raises(DataError, match=message):
        read_label_list(tmp_path / "labels.txt")


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("level 1\nlevel 2\n", ["level 1", "level 2"]),
        ("Formula 1\nBoeing 747\n", ["Formula 1", "Boeing 747"]),
        ("0 crane\n1 goose\n2 crane\n", ["crane (0)", "goose", "crane (2)"]),
    ],
)
def test_names_that_end_in_numbers_or_repeat(tmp_path, text, names):
    (tmp_path / "labels.txt").write_text(text)
    assert read_label_list(tmp_path / "labels.txt") == names


def test_the_kinetics_label_list(shared):
    names = read_label_list(shared / "paddlevideo" / "Kinetics-400_label_list.txt")
    assert (len(names), names[1]) == (400, "air_drumming")


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("labels.txt", "{0: 'no',\n 1: 'yes, often'}"),
        ("labels.txt", "['no', 'yes, often']"),
        ("labels.txt", "0=no\n1=yes, often"),
        ("data.yaml", "nc: 2\nnames:\n  - no\n  - yes, often\n"),
        ("config.json", '{"label2id": {"yes, often": 1, "no": 0}}'),
        ("coco.json", '{"categories": [{"id": 2, "name": "yes, often"}, {"id": 1, "name": "no"}]}'),
        ("classes.csv", 'class_name\nno\n"yes, often"\n'),
        ("classes.csv", ',id,name\n0,0,no\n1,1,"yes, often"\n'),
    ],
)
def test_label_lists_as_programs_write_them(tmp_path, name, text):
    (tmp_path / name).write_text(text)
    assert read_label_list(tmp_path / name) == ["no", "yes, often"]
