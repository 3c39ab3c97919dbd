"""Tables of time ranges and of several labels, from `--data` to samples and timelines."""

import os

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from toolkit import DATASETS, ConfigError, DataError, get_config
from toolkit.loader.given_data import with_data
from toolkit.loader.sources.build import read_samples
from toolkit.loader.sources.gaps import draw_background
from toolkit.loader.sources.timelines import Span, Timeline
from toolkit.loader.splits import open_split, read_target
from toolkit.target import BACKGROUND

from support.media import frame_number, write_frames, write_video

TIMED = "video,start,end,label"


@pytest.fixture(scope="module")
def videos(tmp_path_factory):
    """0.mp4 to 5.mp4 last 9.6 s each."""
    folder = tmp_path_factory.mktemp("recordings")
    first = write_video(folder / "0.mp4", 96, fps=10)
    for number in range(1, 6):
        os.link(first, folder / f"{number}.mp4")
    return folder


@pytest.fixture
def data(videos, request):
    def config(header, *rows, overrides=(), **options):
        file = videos / f"{abs(hash(request.node.name))}.csv"
        file.write_text("\n".join([header, *rows]))
        return with_data(get_config("tsm_r18", overrides), file, **options)

    return config


def in_each(*rows):
    return [f"{number}.mp4,{row}" for number in range(5) for row in rows]


def samples_of(cfg, split="train"):
    return open_split(cfg, split, read_target(cfg)).samples


def listed(samples):
    return [(samples.time_range(index), samples.classes_of(index)) for index in range(len(samples))]


def test_unlabelled_time_is_the_last_class_unless_it_is_unknown(data):
    cfg = data(TIMED, *in_each("1,2,walk", "2,3,run"))
    train, valid = samples_of(cfg), samples_of(cfg, "valid")
    assert (cfg.DATASET.class_names, np.bincount(train.labels).tolist()) == (["run", "walk", BACKGROUND], [4, 4, 4])
    assert valid.timelines()[0].spans == (Span(1, 2, 1), Span(2, 3, 0))
    assert valid.timelines()[0].gaps() == [(0, 1), (3, pytest.approx(9.6))]
    assert {each.path for each in train.timelines()}.isdisjoint(each.path for each in valid.timelines())
    assert listed(train) == listed(samples_of(cfg))
    cfg = data(TIMED, *in_each("1,2,walk", "2,3,run"), gaps="unknown")
    assert (cfg.DATASET.class_names, samples_of(cfg).timelines()[0].gaps()) == (["run", "walk"], [])


def test_short_pauses_are_no_background(data):
    assert data(TIMED, *in_each("0,4.5,a", "4.9,9.6,b")).DATASET.class_names == ["a", "b"]


def test_one_class_and_a_recording_with_no_range(data):
    cfg = data(f"{TIMED},split", "0.mp4,1,3,fall,train", "1.mp4,,,,train", "2.mp4,,,,val")
    assert (cfg.DATASET.class_names, "multi_label" in cfg.DATASET) == (["fall", BACKGROUND], False)
    assert 1 in samples_of(cfg).timeline_ids
    assert samples_of(cfg, "valid").labels.tolist() == [1]


def test_gaps_of_excerpts(data, caplog):
    rows = [f"{number}.mp4,1,3,{'ab'[number % 2]}" for number in range(5)]
    assert data("youtube_id,time_start,time_end,label", *rows).DATASET.class_names == ["a", "b"]
    assert samples_of(data(TIMED, *rows)).class_names == ["a", "b", BACKGROUND]
    assert "Each file has just one range" in caplog.text
    with pytest.raises(ConfigError, match="has none"):
        data("path,label", "0.mp4,a", "1.mp4,b", gaps="unknown")


def test_a_configs_own_table_has_background_if_the_model_has_a_class_to_spare(data, caplog):
    file = data(TIMED, *in_each("1,2,a", "2,3,b")).DATASET.train.file_path
    for count, names in ((3, ["a", "b", BACKGROUND]), (2, ["a", "b"])):
        own = [f"DATASET.train={{format: VideoDataset, file_path: {file}}}", f"MODEL.head.num_classes={count}"]
        samples = samples_of(get_config("tsm_r18", own))
        assert (samples.class_names, samples.labels.max()) == (names, count - 1)
        assert ("no class for the time outside" in caplog.text) == (count == 2)


def test_other_stretches_can_be_cut(data):
    cfg = data(TIMED, *in_each("1,2,a", "2,3,b"))
    dataset = open_split(cfg, "train")
    dataset.samples = dataset.samples.cut([3, 0], [(4, 4.3), (0, 1)], [1, 0]).take(np.array([0]))
    with dataset.open(0) as source:
        assert list(map(frame_number, source.read(range(len(source))))) == [40, 41, 42]
    assert dataset.path(0) == dataset.samples.timelines()[3].path


@pytest.mark.parametrize(("span", "allowed"), [("9,9.8", True), ("9,10", True), ("9,10.2", False), ("9.6,9.7", False)])
def test_an_end_may_be_rounded_and_no_more(data, span, allowed):
    rows = ["0.mp4,0,1,a", f"0.mp4,{span},b"]
    if allowed:
        assert samples_of(data(TIMED, *rows)).time_range(1) == (9, pytest.approx(9.6))
    else:
        with pytest.raises(DataError, match=r"line 3: the range from .* is outside .* ends at 9.60 s"):
            data(TIMED, *rows)


def test_a_folder_of_frames_is_a_recording(data, videos):
    write_frames(videos / "frames", 30, size=(16, 16))
    with pytest.raises(DataError, match=r"ends at 1\.00 s"):
        data(TIMED, "frames,0,0.5,a", "frames,0.5,3,b")


def test_a_recording_in_two_splits_is_refused(data):
    with pytest.raises(DataError, match=r"line 4: .*0.mp4 is in valid, and in training too"):
        data(f"{TIMED},split", "0.mp4,0,1,a,train", "0.mp4,1,2,b,train", "./0.mp4,5,6,a,val")


def test_groups_that_share_a_recording_are_one(data):
    rows = ["0.mp4,0,1,a,p,train", "0.mp4,1,2,b,q,train", "1.mp4,0,1,a,q,train", "2.mp4,0,1,a,r,val"]
    assert set(samples_of(data(f"{TIMED},group,split", *rows)).groups) == {"p"}


@pytest.mark.parametrize(("second", "several"), [("3.7,8", False), ("3,8", True), ("1,1.2", True)])
def test_overlaps_mean_several_labels_unless_they_are_careless_boundaries(data, second, several):
    assert samples_of(data(TIMED, *in_each("0,4,a", f"{second},b"))).multi_label == several


def test_overlapping_ranges_share_their_labels_and_gaps_have_none(data):
    cfg = data(TIMED, *in_each("0,2,a", "0.5,2.5,b", "2.4,4.4,c"))
    rows = listed(samples_of(cfg, "valid"))
    assert (cfg.DATASET.multi_label, cfg.DATASET.class_names) == (True, ["a", "b", "c"])
    assert [classes for _, classes in rows] == [[0, 1], [0, 1], [2], []]
    assert rows[-1][0][0] >= 4.4


@pytest.mark.parametrize(
    ("header", "cells", "overrides"),
    [
        ("path,labels", ["b; a", "b", ""], []),
        ("path,labels", ["\"['a', 'b']\"", "['b']", "[]"], []),
        ("path,a,b", ["1,1", "0,1", "0,0"], []),
        ("path,labels", ["1;0", "1", ""], ["DATASET.class_names=[a, b]"]),
    ],
)
def test_several_labels_in_a_table(data, header, cells, overrides):
    rows = [f"{number}.mp4,{cell},train" for number, cell in enumerate(cells)]
    cfg = data(f"{header},split", *rows, overrides=overrides)
    assert (cfg.DATASET.class_names, samples_of(cfg).labels.tolist()) == (["a", "b"], [[1, 1], [0, 1], [0, 0]])


def test_one_class_or_none_is_a_choice_of_two(data):
    cfg = data("path,labels", "0.mp4,fall", "1.mp4,")
    assert (cfg.DATASET.class_names, samples_of(cfg).labels.tolist()) == (["fall", BACKGROUND], [0, 1])


def test_holding_out_leaves_every_label_in_training(data):
    rows = [f"{number}.mp4,{cell}" for number, cell in enumerate(["a;b", "a;c", "b;c", "c", "c;d", "c"])]
    for seed in range(4):
        assert samples_of(data("path,label", *rows, overrides=[f"seed={seed}"])).labels.any(axis=0).all()


def test_a_model_of_one_label_is_not_tested_on_several(data):
    with pytest.raises(DataError, match="line 2: 'a;b' is several labels"):
        samples_of(data("path,label", "0.mp4,a;b", trained_on={"class_names": ["a", "b"]}, training=False), "test")


@DATASETS.register()
class Tagged:
    def __init__(self, labels):
        self.labels = labels

    def load(self, index):
        raise NotImplementedError


@pytest.mark.parametrize("given", ["0.mp4 0 2\n1.mp4 1\n", "0.mp4 0;2\n1.mp4 1\n", "0.mp4 0\n1.mp4 1\n0.mp4 2\n", None])
def test_a_config_may_ask_for_several_labels(tmp_path, given):
    (file := tmp_path / "train.list").write_text(given or "")
    source = {"format": "VideoDataset", "file_path": file} if given else {"format": "Tagged", "labels": [[0, 2], [1]]}
    samples = read_samples(source | {"several_labels": True, "num_classes": 4}, "DATASET.train", "num_classes")
    assert samples.labels.tolist() == [[1, 0, 1, 0], [0, 1, 0, 0]]


@given(st.lists(st.lists(st.tuples(st.integers(0, 80), st.integers(1, 20)), max_size=5), min_size=1, max_size=4))
@settings(max_examples=60)
def test_background_touches_no_range_and_no_other_background(recordings):
    timelines = [Timeline("", 100, tuple(sorted(Span(at, at + n, 0) for at, n in own))) for own in recordings]
    drawn = draw_background(timelines, 0)
    for place, start, end in drawn:
        others = [span[:2] for span in timelines[place].spans]
        others += [other[1:] for other in drawn if other[0] == place and other[1] != start]
        assert 0 <= start < end <= 100
        assert all(min(end, stop) - max(start, begin) < 0.002 for begin, stop in others)
    assert {place for place, own in enumerate(recordings) if not own} <= {place for place, _, _ in drawn}
