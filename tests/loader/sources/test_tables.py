import csv
import io
import json
import os
import unicodedata

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from toolkit import DataError
from toolkit.loader.sources.build import read_samples
from toolkit.loader.sources.listing import read_list

from support.data_sets import touch


@pytest.fixture
def read(tmp_path):
    def samples(text, *files, format="VideoDataset", name="train.csv", **keys):
        (touch(tmp_path, *files) / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        found = read_samples({"format": format, "file_path": tmp_path / name, **keys}, "DATASET.train", "num_classes")
        found.reader.require_files()
        paths = [os.path.relpath(found.path(index), tmp_path) for index in range(len(found))]
        labels = [found.class_names[label] if found.class_names else label for label in found.labels.tolist()]
        samples.last = found
        return list(zip(paths, labels, strict=True))

    return samples


@pytest.mark.parametrize(
    "text",
    [
        "id,label\na,cat\nb,dog\n",
        "image,labeler,label\na.jpg,x,cat\nb.jpg,x,dog\n",
        "image,predicted_label,label\na.jpg,dog,cat\nb.jpg,dog,dog\n",
        "image,superclass,class\na.jpg,pet,cat\nb.jpg,pet,dog\n",
        'path,label,note\r\na.jpg,cat,"blurred\n\n# retake"\r\nb.jpg,dog,\r\n',
        "\tpath\tlabel\n0\ta.jpg\tcat\n1\tb.jpg\tdog\n",
        "label path\ncat a.jpg\ndog b.jpg\n",
        "image_id,cat,dog\na,1,0\nb,0.0,1.0\n",
        '{"file_name": "a.jpg", "label": "cat"}\n{"label": ["dog"], "file_name": "b.jpg"}\n',
        "/a.jpg cat\n/b.jpg dog\n",
        "id,breed\na,cat\nb,dog\n",
        "name,image_width,label\na.jpg,64,cat\nb.jpg,64,dog\n",
        "path,label,group\na.jpg,cat,\nb.jpg,dog,x\n",
        "path,label,data set\na.jpg,cat,train\nb.jpg,dog,train\nc.jpg,dog,test\n",
    ],
)
def test_tables_as_the_field_writes_them(read, text):
    assert read(text, "a.jpg", "b.jpg") == [("a.jpg", "cat"), ("b.jpg", "dog")]


def test_files_are_found_in_the_folder_of_their_split(read):
    files = ["train_images/1.png", "test_images/1.png"]
    assert read("id,label\n1,cat\n", *files) == [("train_images/1.png", "cat")]
    with pytest.raises(DataError, match="could be those in any of"):
        read("id,label\n1,cat\n", name="labels.csv")


def test_kinetics_is_cut_by_its_times_unless_it_was_already(read):
    text = "label,youtube_id,time_start,time_end,split\nrun,{},5,15,train\n"
    assert read(text.format("x"), "x_000005_000015.mp4") == [("x_000005_000015.mp4", "run")]
    assert read.last.time_range(0) is None
    assert read(text.format("x"), suffix=".mp4") == [("x_000005_000015.mp4", "run")]
    assert read(text.format("y"), "y.mp4") == [("y.mp4", "run")]
    assert read.last.time_range(0) == (5, 15)


def test_a_list_of_paths_alone_takes_its_classes_from_their_folders(read):
    assert read("a/1.avi\r\nb/2.avi\r\n", "a/1.avi", class_names=["b", "a"]) == [("a/1.avi", "a"), ("b/2.avi", "b")]


@pytest.mark.parametrize("header", ["", "path,label,note\n"])
def test_a_hash_starts_a_comment_unless_a_file_has_that_name(read, header):
    assert read(f"{header}#1.mp4,0\n#b.mp4,1\n# notes\nc.mp4,1\n", "#1.mp4", "b.mp4") == [("#1.mp4", 0), ("c.mp4", 1)]
    assert len(read.last.left_out) == 1


def test_a_split_column_chooses_the_rows(read):
    text = "path,label,split\na.mp4,0,train\nb.mp4,1,Validation\nc.mp4,1,test\n"
    assert read(text, "a.mp4", "b.mp4") == [("a.mp4", 0)]
    assert read(text, split="val", test_mode=True) == [("b.mp4", 1)]
    with pytest.raises(DataError, match="has val and test rows"):
        read(text, test_mode=True)


def test_times(read):
    read("video;Start (s);stop_time;label\na.mp4;1,125;1:02:03.5;0\na.mp4;;;1\na.mp4;0:59;75;1\n", "a.mp4")
    assert read.last.reader.ranges == [(1.125, 3723.5), None, (59, 75)]
    read('video,start,end,label\na.mp4,\uff11.5,"1,204.25",0\na.mp4,1\xa0200,1 201.5,0\n')
    assert read.last.reader.ranges == [(1.5, 1204.25), (1200, 1201.5)]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("path,labels\na.mp4,run;jump\n", "line 2: 'run;jump' is several labels"),
        ("path,run,jump\na.mp4,1,1\n", "line 2: 'run;jump' is several labels"),
        ("path,labels,note\na.mp4,,x\n", "line 2: it has no label"),
        ("path,verb_class,noun_class\na.mp4,1,2\n", "'verb_class' or 'noun_class'"),
        ("path,start_frame,end_frame,label\na.mp4,1,9,0\n", "'start_frame' cannot be read"),
        ("path,start,duration,label\na.mp4,1,9,0\n", "half of a time range"),
        ("path,start,end,label\na.mp4,9,1,0\n", "line 2: its end .1. is not after"),
        ("path,start,end,label\na.mp4,soon,1,0\n", "its start is 'soon'"),
        ("path,label,split\na.mp4,0,spare\n", "its split is 'spare'"),
        ("path,label,Usage\na.mp4,0,train\na.mp4,0,test\na.mp4,0,spare\n", "its split is 'spare'"),
        ("path,label,split1,split2\na.mp4,0,train,test\n", "the split could be in the column 'split1' or 'split2'"),
        ("path,startframe,endframe,label\na.mp4,1,9,0\n", "'startframe' cannot be read"),
        ('path,labels\na.mp4,run\na.mp4,sit\na.mp4,"run,sit"\n', "line 4: 'run,sit' is several labels"),
        ("a.mp4 x\na.mp4 y\na.mp4 z\na.mp4 x y\na.mp4 y z\n", "line 4: 'x y' is several labels"),
        ("image_name,tags\na,haze primary\n", "'haze;primary' is several labels"),
        ("path,labels\na.mp4,\"['run', 'sit']\"\n", "is several labels"),
        ("a.mp4 run train\nb.mp4 run test\n", "'run train' is a label and more columns"),
        ("a.mp4 run 1.5 3\n", "is a label and more columns"),
        ('path,label,note\na.mp4,0,"open\nb.mp4,1,\n', "line 2: a quote in this row is not closed"),
        ("a.mp4 0 10 walk\n", "need a header"),
        ('[{"path": "a.mp4", "label": 0}]', "no annotation file that is known"),
        ("File Name,Classes\na.mp4,Fall[3.4 to 6]; Sit[0 to 3.4]\n", "line 2: .* has times within the label"),
        ('{"path": "a.mp4", "label": "x", "segments": [[1, 2], [3, 4]]}', "not one start and one end"),
    ],
)
def test_what_cannot_be_honoured_is_refused(read, text, message):
    with pytest.raises(DataError, match=message):
        read(text, "a.mp4")


@pytest.mark.parametrize("text", ["a 1 8 0\na 10 8 1\n", "a 8 0\na 8 0 1\n"])
def test_a_frame_offset_or_a_second_label_is_refused(read, text):
    with pytest.raises(DataError, match="frame offset or several labels"):
        read(text, "a/1.jpg", format="FrameDataset")


@pytest.mark.parametrize("classes", ["classroom,kitchen", "go,stop", "coin,note", "0,1", "class_cat,class_dog"])
def test_a_column_of_flags_may_have_any_title(read, classes):
    rows = read(f"image,{classes}\na.jpg,1,0\nb.jpg,0,1\n", "a.jpg", "b.jpg", format="TableDataset")
    assert [label for _, label in rows] == classes.split(",")


@pytest.mark.parametrize("titles", ["from,to", "clip_start,clip_end", "tstart,tend", "Start (mm:ss),Finish (mm:ss)"])
def test_other_titles_of_a_time_range(read, titles):
    assert read(f"id,{titles},action_name\na,0:01,0:02,run\n", "a.mp4") == [("a.mp4", "run")]
    assert read.last.time_range(0) == (1, 2)


@pytest.mark.parametrize(
    "text", ['{"video": "a.mp4", "segment": [1, 2.5], "label": "run"}', 'video,segment,label\na.mp4,"[1, 2.5]",run']
)
def test_a_range_in_one_cell(read, text):
    assert (read(text, "a.mp4"), read.last.time_range(0)) == ([("a.mp4", "run")], (1, 2.5))


def test_of_an_id_and_a_name_a_list_takes_the_first_and_data_the_name(read):
    text = "path,class_id,class\na.mp4,1,cat\nb.mp4,0,dog\n"
    assert read(text, "a.mp4", "b.mp4") == [("a.mp4", 1), ("b.mp4", 0)]
    assert read(text, format="TableDataset") == [("a.mp4", "cat"), ("b.mp4", "dog")]


def test_files_are_found_in_their_class_folders_each_with_its_own_extension(read):
    files = ["train/run/x_000005_000015.mp4", "train/sit down/y_000000_000010.mkv"]
    text = "label,youtube_id,time_start,time_end\nrun,x,5,15\nsit down,y,0,10\n"
    assert read(text, *files) == list(zip(files, ["run", "sit down"], strict=True))


def test_a_table_needs_every_group(read):
    with pytest.raises(DataError, match="line 3: it has no group"):
        read("path,label,group\na.mp4,0,p\na.mp4,1,\n", "a.mp4", format="TableDataset")


def test_classes_that_are_likely_accidents_are_pointed_out(read, caplog):
    read("a.mp4,run\na.mp4,#N/A\na.mp4,sit\na.mp4,run sit\nTotal,four\n", "a.mp4")
    for words in ("'#N/A' (1) is a class", "'run sit' is taken for one class", "line 5: Total is not there"):
        assert words in caplog.text


def test_unused_columns_and_near_spellings_are_pointed_out(read, caplog):
    read("path,label,note,person\na.mp4,bend,,x\na.mp4,bend,,x\na.mp4,\uff22END.,,y\n", "a.mp4")
    assert "columns are not used: person." in caplog.text
    assert "'bend' (2) and '\uff22END.' (1)" in caplog.text


def test_a_guessed_encoding_is_pointed_out_and_can_be_set(read, caplog):
    text = "a.mp4;grüßen\n".encode("cp1252")
    assert read(text, "a.mp4", list_encoding="cp1252") == [("a.mp4", "grüßen")]
    assert "DATASET.encoding" not in caplog.text
    read(text)
    assert "DATASET.encoding" in caplog.text


def test_names_match_across_unicode_forms(read):
    mac = unicodedata.normalize("NFD", "café")
    assert read("café/é.mp4 café\n", f"{mac}/{mac[3:]}.mp4", class_names=["x", mac]) == [(f"{mac}/{mac[3:]}.mp4", mac)]


NAMES = st.text('abZ09 ,"é跑-', max_size=6).map("n{}x".format)
ROWS = st.fixed_dictionaries(
    {
        "path": NAMES.map("{}.mp4".format),
        "label": NAMES,
        "start": st.integers(0, 9999).map(lambda tenths: tenths / 10),
        "end": st.integers(1000, 2000),
        "group": NAMES,
        "split": st.sampled_from(["train", "valid", "test"]),
        "note": st.text('ab ,;\t"\n#', max_size=8).map("n{}".format),
    }
)


@given(
    rows=st.lists(ROWS, min_size=1, max_size=6),
    titles=st.permutations(["path", "label", "start", "end", "group", "split", "note"]),
    delimiter=st.sampled_from([",", ";", "\t", "|", "json"]),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
)
@settings(max_examples=150)
def test_every_cell_that_is_written_is_read(tmp_path_factory, rows, titles, delimiter, quoting, encoding):
    text, file = io.StringIO(), tmp_path_factory.getbasetemp() / "table.csv"
    if delimiter == "json":
        text.writelines(json.dumps(row) + "\n" for row in rows)
    else:
        writer = csv.DictWriter(text, titles, delimiter=delimiter, quoting=quoting)
        writer.writeheader()
        writer.writerows(rows)
    file.write_bytes(text.getvalue().encode(encoding))
    table = read_list(file)
    assert list(zip(table.paths, table.labels, table.ranges, table.groups, table.splits, strict=True)) == [
        (row["path"], row["label"], (row["start"], row["end"]), row["group"], row["split"]) for row in rows
    ]
