import contextlib
import csv
import io

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from toolkit import DataError
from toolkit.loader.sources.label_lists import read_label_list
from toolkit.loader.sources.labels import as_number
from toolkit.loader.sources.listing import read_list
from toolkit.loader.sources.places import find_base
from toolkit.loader.sources.text import LONGEST_LINE

from support.data_sets import touch


@pytest.fixture(scope="module")
def parse(tmp_path_factory):
    file = tmp_path_factory.mktemp("lists") / "train.list"

    def rows(content, counted=False):
        file.write_bytes(content if isinstance(content, bytes) else content.encode())
        listing = read_list(file, counted=counted)
        labels = [label if as_number(label) is None else as_number(label) for label in listing.labels]
        return list(zip(listing.paths, labels, strict=True))

    rows.file = file
    return rows


@pytest.mark.parametrize(
    "text",
    [
        "v/a.mp4 0\nv/b.mp4 3",
        "v/a.mp4\t0\r\nv/b.mp4\t3\r\n",
        "v/a.mp4,0\rv/b.mp4, 3\r",
        "v/a.mp4;0,0;;\n;;;\nv/b.mp4;3,0;;\n",
        "  v/a.mp4    0  \n\n# a comment\nv/b.mp4,3 # checked twice\n",
        '"v/a.mp4","0"\n"",""\n\'v/b.mp4\' 3.0\n',
        "v\\a.mp4 0\nv\\b.mp4 3\n\x1a",
        "path,label\nv/a.mp4,0\npath,label\nv/b.mp4,3\n",
        "sep=;\nTraining clips 2024;\n;\nFile name;Class\nv/a.mp4;0\nv/b.mp4;3\n",
        "v/a.mp4 0.000e+00\nv/b.mp4 3.000e+00\n",
        "Table 1\nv/a.mp4 0\nv/b.mp4 3\n",
        "Exported 01/02/2024\nv/a.mp4 0\nv/b.mp4 3\n",
        "path,target_fps,fraction,label\nv/a.mp4,30,1,0\nv/b.mp4,25,1,3\n",
        "label,path\n0,v/a.mp4\n3,v/b.mp4\n",
        ",video_id,video_path,label,note\n0,x,v/a.mp4,0,\n1,y,v/b.mp4,3,dark\n",
        "路径\uff0c标签\nv/a.mp4\uff0c0\nv/b.mp4\uff0c3\n",
    ],
)
def test_forms_of_one_list(parse, text):
    assert parse(text) == [("v/a.mp4", 0), ("v/b.mp4", 3)]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "gbk"])
def test_encodings(parse, encoding):
    assert parse("视频/跑 (1).mp4 跑步\nb.mp4 走\n".encode(encoding)) == [("视频/跑 (1).mp4", "跑步"), ("b.mp4", "走")]


def test_western_accents_are_not_read_as_chinese(parse):
    assert parse("cafés/a.mp4 0\n".encode("cp1252")) == [("cafés/a.mp4", 0)]


@pytest.mark.parametrize(
    ("line", "counted", "row"),
    [
        ("my clips/a, b [2].MP4 1", False, ("my clips/a, b [2].MP4", 1)),
        ("a b.mp4 playing guitar", False, ("a b.mp4", "playing guitar")),
        ("a.mp4,wave 2", False, ("a.mp4", "wave 2")),
        ("old.avi files/clip 7 3", False, ("old.avi files/clip 7", 3)),
        ("clip one\tair drumming", False, ("clip one", "air drumming")),
        ("clip 7 30 2", True, ("clip 7", 2)),
        ("clip;30.0;air drumming", True, ("clip", "air drumming")),
        ('clip,"1,200","tench, 2 of them"', True, ("clip", "tench, 2 of them")),
        ("clip;1 200;air\xa0drumming", True, ("clip", "air drumming")),
        ("a.mp4 30 2", True, ("a.mp4", 2)),
        ("frames/clip 2", True, ("frames/clip", 2)),
    ],
)
def test_separators_inside_paths_and_names(parse, line, counted, row):
    assert parse(line, counted) == [row]


def test_samples_with_the_words_of_a_header_are_kept(parse):
    assert parse("clip_1 class_a\nclip_2 class_b\n") == [("clip_1", "class_a"), ("clip_2", "class_b")]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("a.mp4\nb.mp4 1\nc.mp4 1\n", "line 1: expected a path and then a label"),
        ("my clip.mp4\nb.mp4 1\nc.mp4 1\n", "line 1: expected a path and then a label"),
        ("a.mp4 0\n\nb.mp4,\n", "line 3: expected"),
        ('a 0\nb "open\n', "line 2: expected"),
        ("0 a.mp4\n1 b.mp4\n", "line 1: expected a path and then a label"),
        ("path,label\n# none yet\n", "lists no samples"),
        ("", "lists no samples"),
        (b"PK\x03\x04\x14\x00\x00\x00\x08\x00" + bytes(range(256)), "not a text file"),
        ("a.mp4 0\n" + "x" * LONGEST_LINE + ".mp4 1\n", f"line 2: it is over {LONGEST_LINE} characters"),
    ],
    ids=lambda value: ascii(value[:20]),
)
def test_refusals(parse, content, message):
    with pytest.raises(DataError, match=message):
        parse(content)


def test_a_frame_count_is_never_read_as_a_missing_label(parse):
    with pytest.raises(DataError, match="line 2: expected a folder, its frame count and a label"):
        parse("f/a 30 1\nf/b 41\nf/c 30 2\n", counted=True)


def test_a_missing_list_and_a_folder(tmp_path):
    with pytest.raises(DataError, match="no such file"):
        read_list(tmp_path / "absent.list")
    with pytest.raises(DataError, match="not a file"):
        read_list(tmp_path)


WORDS = st.text("abcXYZ019_-()[]视频é", min_size=1, max_size=6)
PATHS = st.builds(
    "{}{}{}{}".format, WORDS, st.sampled_from([*"/ ,;", ", ", " 2 "]), WORDS, st.sampled_from([".mp4", ".JPG"])
)
LABELS = st.integers(0, 999) | st.sampled_from(["run", "air drumming", "跑步", "wave 2"])


@given(
    rows=st.lists(st.tuples(PATHS, LABELS), min_size=1, max_size=8),
    delimiter=st.sampled_from(" \t,;"),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL, None]),
    newline=st.sampled_from(["\n", "\r\n"]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
    header=st.booleans(),
)
@settings(max_examples=300)
def test_what_is_written_is_read(parse, rows, delimiter, quoting, newline, encoding, header):
    table, text = [("path", "label")] * header + rows, io.StringIO()
    if quoting is None:
        text.writelines(f"{path}{delimiter}{label}{newline}" for path, label in table)
    else:
        csv.writer(text, delimiter=delimiter, quoting=quoting, lineterminator=newline).writerows(table)
    assert parse(text.getvalue().encode(encoding)) == rows


PIECES = [*"\"',;\t \n\r#/\\0-.\0\x1a\x0c\u2028\ufeff\u201c\u0663\xb2", "a.mp4", "path", "label", "3.0", "9" * 30]
NOISE = st.binary(max_size=60) | st.lists(st.sampled_from(PIECES), max_size=30).map(lambda p: "".join(p).encode())


@given(start=st.sampled_from([b"", b"\xff\xfe", b"label,x,path\n"]), content=NOISE, counted=st.booleans())
@settings(max_examples=500)
def test_fuzz_gives_rows_or_our_own_error(parse, start, content, counted):
    with contextlib.suppress(DataError):
        assert parse(start + content, counted)
    with contextlib.suppress(DataError):
        assert read_label_list(parse.file)


def test_paths_start_from_the_prefix_then_the_working_folder_then_the_list(tmp_path, monkeypatch):
    touch(tmp_path, "prefix/a.mp4", "here/a.mp4", "here/b.mp4", "lists/c.mp4", "lists/videos/d.mp4")
    monkeypatch.chdir(tmp_path / "here")
    file, prefix = tmp_path / "lists" / "train.list", str(tmp_path / "prefix")
    assert find_base(file, prefix, ["a.mp4"]) == (prefix, True)
    assert find_base(file, prefix, ["b.mp4"]) == ("", True)
    assert find_base(file, prefix, ["c.mp4"]) == (str(file.parent), True)
    assert find_base(file, "videos", ["d.mp4"]) == (str(file.parent / "videos"), True)
    assert find_base(file, prefix, ["e.mp4"]) == (prefix, False)


def test_namesakes_in_two_places_are_pointed_out(tmp_path, monkeypatch, caplog):
    touch(tmp_path, "a.mp4", "lists/a.mp4")
    monkeypatch.chdir(tmp_path)
    assert find_base(tmp_path / "lists" / "train.list", None, ["a.mp4"]) == ("", True)
    assert "both in the working folder" in caplog.text
