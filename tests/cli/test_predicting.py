import json
import os

import pytest

from toolkit import DataError
from toolkit.cli import main
from toolkit.loader.sources.unlabelled import find_inputs

from support.deployed import tiny_weights
from support.media import write_video


@pytest.fixture(scope="module")
def weights(tmp_path_factory):
    return str(tiny_weights(tmp_path_factory.mktemp("run"))[1])


def test_a_bad_file_is_reported_and_the_rest_go_on(weights, tmp_path, capsys, caplog):
    first, last = write_video(tmp_path / "a.mp4"), write_video(tmp_path / "c 视频.MP4")
    (tmp_path / "b.mp4").write_text("not a video")
    assert main(["--predict", str(tmp_path), "absent.mp4", "-w", weights, "--json", "--topk", "2"]) == 2
    lines = [json.loads(line) for line in capsys.readouterr().out.splitlines()]
    assert [line["path"] for line in lines] == [str(first), str(last)]
    assert all(list(line) == ["path", "top"] and len(line["top"]) == 2 for line in lines)
    assert all(text in caplog.text for text in ("b.mp4", "absent.mp4", "2 of 4"))


def test_windows_print_a_line_each(weights, tmp_path, capsys):
    path = str(write_video(tmp_path / "a.mp4", 60))
    assert main(["--predict", path, "-w", weights, "--json", "--window", "1", "--stride", "0.5"]) == 0
    lines = [json.loads(line) for line in capsys.readouterr().out.splitlines()]
    assert [(line["path"], line["start"], line["end"]) for line in lines] == [(path, t, t + 1) for t in (0, 0.5, 1)]


@pytest.mark.parametrize(("flags", "rows"), [([], 3), (["--window", "1"], 2)])
def test_the_table_keeps_a_path_on_one_line(weights, tmp_path, capsys, flags, rows):
    path = str(write_video(tmp_path / "two\nlines.mp4", 60))
    assert main(["--predict", path, "-w", weights, *flags]) == 0
    heading, *table = capsys.readouterr().out.splitlines()
    assert heading.endswith("two\\nlines.mp4")
    assert len(table) == rows
    assert all("%" in row for row in table)
    assert "green" in "".join(table)


def test_folders_are_searched_as_the_model_needs(tmp_path):
    for name in ("a/1.mp4", "a/cover.jpg", "a/.hidden.mp4", "b/frames/1.jpg", "b/frames/2.JPG", "b/notes.txt"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    (tmp_path / "a" / "loop").symlink_to(tmp_path)

    def found(folder, images):
        return [os.path.relpath(path, tmp_path) for path in find_inputs(str(folder), images)]

    assert found(tmp_path, images=False) == ["a/1.mp4", "b/frames"]
    assert found(tmp_path / "b" / "frames", images=False) == ["b/frames"]
    assert found(tmp_path, images=True) == ["a/cover.jpg", "b/frames/1.jpg", "b/frames/2.JPG"]


def test_a_folder_without_inputs_is_a_fault(tmp_path):
    (fault,) = find_inputs(str(tmp_path), images=False)
    assert isinstance(fault, DataError)
    assert "holds no videos" in str(fault)
