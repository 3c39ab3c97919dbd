import json
import os

import av
import pytest

from toolkit import DataError
from toolkit.cli import main
from toolkit.loader.sources.walk import find_inputs

from support.deployed import tiny_weights
from support.media import write_frames, write_image, write_video
from support.reports import Page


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


def test_explaining_answers_as_before_and_draws_every_kind_of_input(weights, tmp_path, capsys):
    inputs = write_video(tmp_path / "<b>.mp4"), write_frames(tmp_path / "frames", 3), write_image(tmp_path / "a.png")
    words = ["--predict", *map(str, inputs), "absent.mp4", "-w", weights, "--json"]
    assert main(words) == 2
    answers = capsys.readouterr().out
    assert main([*words, "--explain", "--output", str(tmp_path / "why.html")]) == 2
    assert capsys.readouterr().out == answers
    page = Page(tmp_path / "why.html")
    assert all(str(path) in page.text for path in inputs) and len(page.images) == 8 + 3 + 2


def test_the_video_is_h264_as_long_as_its_inputs(weights, tmp_path):
    inputs = write_video(tmp_path / "a.mp4", 10, fps=10), write_image(tmp_path / "a.png", size=(33, 71))
    output = tmp_path / "new" / "why.MP4"
    assert main(["--predict", *map(str, inputs), "-w", weights, "--explain", "--output", str(output)]) == 0
    with av.open(str(output)) as video:
        assert (video.streams.video[0].name, video.streams.video[0].pix_fmt) == ("h264", "yuv420p")
        assert video.duration / av.time_base == pytest.approx(1 + 2, abs=0.05)
    assert output.read_bytes().index(b"moov") < output.read_bytes().index(b"mdat")


@pytest.mark.parametrize("given", ["clips/a.mp4", "clips", "link.mp4", "absent.mp4"])
def test_explaining_never_overwrites_an_input_nor_writes_an_empty_file(weights, tmp_path, given):
    clip = write_video(tmp_path / "clips" / "a.mp4")
    (tmp_path / "link.mp4").symlink_to(clip)
    before = clip.read_bytes()
    assert main(["--predict", str(tmp_path / given), "-w", weights, "--explain", "--output", str(clip)]) == 2
    assert clip.read_bytes() == before and os.listdir(clip.parent) == ["a.mp4"]


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("--explain", "--explain needs"),
        ("--explain --output a.csv", "--explain needs"),
        ("--explain --output a.mp4 --window 1", "no --window"),
        ("--explain --output a.mp4 --events", "no --events"),
        ("--output a.xlsx", "must end in"),
        ("--events --topk 2", "no --topk"),
        ("--stride 1", "--stride needs"),
        ("--webhook http://127.0.0.1/a", "--webhook needs --events"),
        ("- --output a.mp4", "needs a file"),
        ("- --nproc 2", "not streams"),
        ("- -", "only once"),
        ("--events rtsp://me:secret@127.0.0.1/secret", "unrecognized"),
    ],
)
def test_flags_that_cannot_be_honoured_are_refused(flags, words, capsys):
    with pytest.raises(SystemExit, match="2"):
        main(["-w", "a.pdparams", "--predict", "a.mp4", *flags.split()])
    assert words in (message := capsys.readouterr().err) and "secret" not in message
