"""Files as the tools write them, each of which says that a.mp4 shows `run` from 1 to 2 s and `sit` from 3 to 5 s."""

import json
import os
import re
import shutil
from pathlib import Path

import numpy as np
import pytest

from toolkit import ANNOTATIONS, DataError, get_config
from toolkit.loader.given_data import holds_images, with_data
from toolkit.loader.sources.annotations import file as annotation_file
from toolkit.loader.sources.build import read_samples
from toolkit.loader.splits import open_split
from toolkit.target import BACKGROUND

from support.data_sets import touch
from support.media import write_video

REPOSITORY = Path(__file__).parents[3]
SHARED = REPOSITORY.parent / "shared/data"
BOTH = [("a.mp4", 1, 2, "run"), ("a.mp4", 3, 5, "sit")]


def boris(events, videos=("C:\\Users\\me\\a.mp4",), **more):
    behaviors = {"run": "State event", "sit": "State event with coding map", "peck": "Point event"}
    observation = {
        "type": "MEDIA",
        "file": {"1": videos, "2": []},
        "events": [[t, "", code, "", ""] for t, code in events],
    }
    return {
        "behaviors_conf": {code: {"code": code, "type": kind} for code, kind in behaviors.items()},
        "observations": {"one": observation | more, "field": {"type": "LIVE"}},
    }


def elan(video="a.mp4", origin=500, last=4500):
    def tier(name, kind, *annotations):
        inside = "".join(
            f'\n<ANNOTATION><ALIGNABLE_ANNOTATION ANNOTATION_ID="{name}{at}" TIME_SLOT_REF1="t{at}" '
            f'TIME_SLOT_REF2="t{at + 1}"><ANNOTATION_VALUE>{text}</ANNOTATION_VALUE>'
            "</ALIGNABLE_ANNOTATION></ANNOTATION>"
            for at, text in annotations
        )
        return f'<TIER TIER_ID="{name}" LINGUISTIC_TYPE_REF="{kind}">{inside}</TIER>'

    slots = "".join(
        f'<TIME_SLOT TIME_SLOT_ID="t{n}" TIME_VALUE="{ms}"/>' for n, ms in enumerate([500, 1500, 2500, last])
    )
    return f"""<?xml version="1.0" encoding="UTF-8"?><ANNOTATION_DOCUMENT><HEADER>
    <MEDIA_DESCRIPTOR MEDIA_URL="file:///old/{video}" MIME_TYPE="video/mp4" TIME_ORIGIN="{origin}"/></HEADER>
    <TIME_ORDER>{slots}</TIME_ORDER>{tier("act", "listed", (0, "run"), (2, "sit"))}{tier("talk", "free", (0, "Hello"))}
    <TIER TIER_ID="pace" PARENT_REF="act"><ANNOTATION><REF_ANNOTATION ANNOTATION_ID="p" ANNOTATION_REF="act0">
    <ANNOTATION_VALUE>fast</ANNOTATION_VALUE></REF_ANNOTATION></ANNOTATION></TIER>
    <LINGUISTIC_TYPE LINGUISTIC_TYPE_ID="listed" CONTROLLED_VOCABULARY_REF="x"/></ANNOTATION_DOCUMENT>"""


def cvat(meta, offset=0, task=""):
    tracks = "".join(
        f'<track label="{label}" {task}>'
        + "".join(f'<box frame="{frame + offset}" outside="{int(frame == end)}"/>' for frame in range(start, end + 1))
        + "</track>"
        for label, start, end in (("run", 10, 20), ("sit", 30, 50))
    )
    return f"<annotations><meta>{meta}</meta>{tracks}</annotations>"


def label_studio(*values, kind="timelinelabels"):
    result = [{"id": "r", "type": kind, "from_name": "x", "value": value} for value in values]
    done = [{"result": result}, {"result": [], "was_cancelled": True}]
    return [
        {"id": 1, "data": {"video": "/data/upload/3/0a1b2c3d-a.mp4"}, "annotations": done},
        {"id": 2, "data": {"video": "/data/local-files/?d=v/b.mp4"}, "annotations": []},
    ]


def activitynet(*segments, name="v_a", **more):
    return {name: {"annotations": [{"segment": [start, end], "label": label} for start, end, label in segments]} | more}


VIA_ATTRIBUTES = {"1": {"aname": "act", "type": 4, "options": {"0": "run", "1": "sit"}}, "2": {"aname": "note"}}
FILES = {
    "p.boris": boris([(11, "run"), (12, "run"), (12.5, "peck"), (13, "sit"), (15, "sit")], **{"time offset": 10}),
    "tabular7.csv": 'Observation id,1\n"Player #1","/x, y/a.mp4","",\nTime offset (s),0.0\n'
    "Time,Subject,Behavior,Status\n"
    "1.0,s,run,START\n2.0,s,run,STOP\n3.0,s,sit,START\n5.0,s,sit,STOP\n",
    "aggregated8.tsv": "Observation id\tSource\tTime offset (s)\tMedia duration (s)\t"
    "Subject\tBehavior\tStart (s)\tStop (s)\n"
    + "".join(
        f"1\tplayer #1:gone.mp4;a.mp4\t0\t100.000;8.000\ts\t{row}\n" for row in ("run\t101\t102", "sit\t103\t105")
    ),
    "x.eaf": elan(),
    "via.json": {
        "attribute": VIA_ATTRIBUTES,
        "file": {"1": {"fname": "a.mp4", "src": ""}},
        "view": {"7": {"fid_list": [1]}},
        "metadata": {
            "m": {"vid": "7", "z": [1, 2], "xy": [], "av": {"1": "0", "2": "blurred"}},
            "n": {"vid": "7", "z": [3, 5], "xy": [], "av": {"1": "1"}},
            "o": {"vid": "7", "z": [3], "xy": [2, 0, 0, 4, 4], "av": {}},
        },
    },
    "via.csv": f"# ATTRIBUTE = {json.dumps(VIA_ATTRIBUTES)}\n"
    "# CSV_HEADER = metadata_id,file_list,flags,temporal_coordinates,spatial_coordinates,metadata\n"
    + "".join(f'm,"[""a.mp4""]",0,"{z}","[]","{{""1"":""{n}""}}"\n' for n, z in enumerate(([1, 2], [3, 5]))),
    "task.xml": cvat("<task><source>a.mp4</source><start_frame>0</start_frame><stop_frame>79</stop_frame></task>"),
    "project.xml": cvat(
        "<project><tasks><task><id>1</id><size>50</size><frame_filter>step=2</frame_filter><source>gone.mp4</source></task>"
        "<task><id>2</id><size>80</size><source>a.mp4</source></task></tasks></project>",
        offset=100,
        task='task_id="2"',
    ),
    "frames.xml": "<annotations><meta><task><source>a.mp4</source></task></meta>"
    + "".join(
        f'<image name="frame_{n:06}"><tag label="{"run" if n < 20 else "sit"}"/></image>'
        for n in [*range(10, 20), *range(30, 50)]
    )
    + "</annotations>",
    "timeline.json": label_studio(
        {"ranges": [{"start": 11, "end": 20}], "timelinelabels": ["run"]},
        {"ranges": [{"start": 31, "end": 50}], "timelinelabels": ["sit"]},
    ),
    "boxes.json": label_studio(
        *(
            {"labels": [label], "sequence": [{"frame": n, "time": n / 24, "enabled": n != frames[-1]} for n in frames]}
            for label, frames in (("run", [25, 30, 48]), ("sit", [73, 120]))
        ),
        kind="videorectangle",
    ),
    "sound.json": label_studio(
        {"start": 1, "end": 2, "labels": ["run"]}, {"start": 3, "end": 5, "labels": ["sit"]}, kind="labels"
    ),
    "net.json": {"database": activitynet((1, 2, "run"), (3, 5, "sit")) | activitynet(name="b", subset="testing")},
    "charades.csv": "id,subject,actions,length\na,P,run 1.00 2.00;sit 3.00 6.50,5.00\n",
    "ava.csv": "".join(
        f"a,{t},0.1,0.1,0.6,0.9,{n},{who}\n" for t, n, who in ((1.5, 1, 0), (3.5, 2, 0), (3.5, 2, 1), (4.5, 2, 0))
    ),
    "epic.csv": "video_id,start_timestamp,stop_timestamp,verb_class,noun_class\n"
    "a,00:00:01.00,00:00:02.00,0,4\na,00:00:03.00,00:00:05.00,1,4\n",
}
NAMES = {
    "ava_action_list_v2.2.pbtxt": 'label {\n name: "run"\n label_id: 1\n}\nitem {\n name: "sit"\n id: 2\n}\n',
    "EPIC_100_verb_classes.csv": "id,key\n0,run\n1,sit\n",
}


@pytest.fixture(scope="module")
def video(tmp_path_factory):
    return write_video(tmp_path_factory.mktemp("video") / "a.mp4", 80, fps=10)


@pytest.fixture
def put(tmp_path, video):
    """Write files. One with no content is the video, which lasts 8 s."""

    def files(contents):
        for name, content in contents.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            if content is None:
                shutil.copy(video, tmp_path / name)
            else:
                (tmp_path / name).write_text(content if isinstance(content, str) else json.dumps(content, indent=1))
        return tmp_path

    return files


def read(file, **options):
    source = {"format": "TableDataset", "file_path": file, "annotation_options": options}
    return read_samples(source, "DATASET.train", "num_classes")


def spans(samples):
    return [
        (os.path.basename(timeline.path), round(start, 3), round(end, 3), samples.class_names[label])
        for timeline in samples.timelines()
        for start, end, label in timeline.spans
    ]


@pytest.mark.parametrize("name", FILES)
def test_each_format(put, name):
    assert spans(read(put({name: FILES[name], "videos/a.mp4": None, **NAMES}) / name)) == BOTH


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("p.boris", ["live observations", "point events"]),
        ("via.json", ["regions drawn"]),
        ("project.xml", ["videos that were not found"]),
        ("timeline.json", ["nobody has annotated"]),
        ("net.json", ["kept secret"]),
    ],
)
def test_what_is_not_used_is_counted(put, name, words):
    left_out = read(put({name: FILES[name], "a.mp4": None}) / name).left_out
    assert all(word in each.why for word, each in zip(words, left_out, strict=True))


def test_tiers_and_points_can_be_chosen(put, caplog):
    root = put({"x.eaf": elan(), "p.boris": FILES["p.boris"], "a.mp4": None})
    read(root / "x.eaf")
    assert "come from act (2), and not talk (1), pace (1)" in caplog.text
    assert spans(read(root / "x.eaf", tiers="pace")) == [("a.mp4", 1, 2, "fast")]
    with pytest.raises(DataError, match=r"no tier 'acts'.*'act'"):
        read(root / "x.eaf", tiers=["acts"])
    assert ("a.mp4", 2.25, 2.75, "peck") in spans(read(root / "p.boris", point_seconds=0.5))


def test_a_state_that_runs_on_into_the_next_file(put):
    root = put({"p.boris": boris([(7, "run"), (9, "run")], ["a.mp4", "b.mp4"]), "a.mp4": None, "b.mp4": None})
    assert spans(read(root / "p.boris")) == [("a.mp4", 7, 8, "run"), ("b.mp4", 0, 1, "run")]


def test_time_that_nobody_watched_is_no_background(put):
    project = boris([(3, "run"), (4, "run")], **{"observation time interval": [2, 6]})
    assert read(put({"p.boris": project, "a.mp4": None}) / "p.boris").timelines()[0].gaps() == [(2, 3), (4, 6)]


def test_a_task_without_annotations_does_not_end_the_file(put):
    done, other = FILES["timeline.json"]
    tasks = [{"data": other["data"], "predictions": []}, done]
    samples = read(put({"x.json": tasks, "a.mp4": None}) / "x.json")
    assert spans(samples) == BOTH and "nobody has annotated" in samples.left_out[0].why


def test_label_studios_rate_can_be_given(put):
    root = put({"x.json": FILES["timeline.json"], "a.mp4": None})
    assert spans(read(root / "x.json", fps=20))[0] == ("a.mp4", 0.5, 1, "run")


@pytest.mark.skipif(not SHARED.is_dir(), reason="needs the shared files")
def test_frame_numbers_follow_the_videos_own_times(put):
    root = put({"x.xml": cvat("<task><source>vfr.mp4</source></task>").replace('"45" outside="0"', '"45" outside="1"')})
    assert spans(read(root / "x.xml", videos=str(SHARED / "odd_videos")))[1][2] == 2.5


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("x.eaf", elan(last=9500), r"x.eaf, line 5: the range from 3 to 10 s is outside"),
        ("x.eaf", elan(last=100), r"x.eaf, line 5: its end \(0.6\) is before its start"),
        ("x.eaf", elan(video="gone.mp4"), "none of its videos was found .* /old/gone.mp4"),
        ("x.eaf", elan()[:-9], "line 9: it is not valid XML"),
        ("x.xml", '<!DOCTYPE a [<!ENTITY b "c">]><annotations>&b;</annotations>', "DOCTYPE"),
        ("x.xml", cvat("<task><source>a.mp4</source></task>", offset=40), "from 7 to 9 s is outside"),
        ("x.xml", "<annotation><object/></annotation>", "no annotation file that is known"),
        ("x.json", activitynet((-1, 2, "run")), "video v_a, annotation 1: its start is -1"),
        ("x.json", activitynet((1, float("nan"), "run")), "its end is nan"),
        ("x.json", {"a": {"annotations": [{"label": "run"}]}}, "after video a: .*it lacks 'segment'"),
        ("x.json", '{\n"a": [1,', "line 2: it is not valid JSON"),
        ("x.json", "[" * 100_000, "nested too deeply"),
        ("x.boris", boris([(1, "run")]), "event 1: 'run' starts at 1 s and never stops"),
        ("x.csv", FILES["tabular7.csv"].replace("1.0,s,run,START", "1.0,s,run,STOP"), "line 5: .* has no start"),
        ("x.boris", boris([(1, "peck")]), "no labels that can be used.*point_seconds"),
        ("x.csv", "id,subject,actions\na,P,\na,P,run 1\n", "line 3: the reader 'charades'"),
    ],
    ids=range(16),
)
def test_faults_are_told_with_their_place(put, name, content, message):
    with pytest.raises(DataError, match=message):
        read(put({name: content, "a.mp4": None}) / name)


def test_a_file_past_the_limit_is_not_parsed(put, monkeypatch):
    monkeypatch.setattr(annotation_file, "MOST_BYTES", 100)
    with pytest.raises(DataError, match="Export it in parts"):
        read(put({"x.eaf": elan()}) / "x.eaf")


def test_a_namesake_is_never_taken_for_a_video(put):
    both = activitynet((1, 2, "run"), name="/old/cam1/a.mp4") | activitynet((3, 5, "sit"), name="/old/cam2/a.mp4")
    root = put({"x.json": both, "y.json": FILES["net.json"], "cam1/a.mp4": None})
    assert spans(read(root / "x.json")) == BOTH[:1]
    put({"cam2/a.mp4": None})
    assert [Path(each.path).parent.name for each in read(root / "x.json").timelines()] == ["cam1", "cam2"]
    with pytest.raises(DataError, match="could be any of"):
        read(root / "y.json")


@pytest.mark.parametrize(
    ("notes", "videos", "given"),
    [
        ("{}.eaf", "{}.mp4", "."),
        ("{}/notes.eaf", "{}/{}.mp4", "."),
        ("eaf/{}.eaf", "videos/day{}/{}.mov", "."),
        ("eaf/{}.eaf", "videos/{}.mp4", "eaf"),
    ],
)
def test_a_folder_with_a_file_for_each_recording(put, notes, videos, given):
    files = {notes.format(n): elan(f"{n}.mp4") for n in range(5)} | {videos.format(n, n): None for n in range(5)}
    path = put(files) / given
    cfg = with_data(get_config("tsm_r18"), path)
    assert (cfg.DATASET.class_names, holds_images(path)) == (["run", "sit", BACKGROUND], False)
    tested = open_split(with_data(cfg, path, trained_on=cfg.DATASET, training=False), "test").samples
    assert [each.path for each in tested.timelines()] == [os.path.join(path.resolve(), cfg.DATASET.held_out[0])]


@pytest.mark.parametrize(
    "files",
    [
        {"train/x.eaf": elan(), "val/y.eaf": elan("b.mp4")},
        {"set_train.json": FILES["net.json"], "set_val.json": activitynet((1, 2, "run"), name="b")},
        {"x.json": FILES["net.json"]["database"] | activitynet((1, 2, "run"), name="b", subset="validation")},
    ],
)
def test_splits_come_from_subsets_or_names(put, files):
    cfg = with_data(get_config("tsm_r18"), put(files | {"train/a.mp4": None, "val/b.mp4": None}))
    found = [{span[0] for span in spans(open_split(cfg, split).samples)} for split in ("train", "valid")]
    assert found == [{"a.mp4"}, {"b.mp4"}]


def test_class_folders_with_sidecars_stay_class_folders(put):
    root = touch(put({"run/1.eaf": elan("1.mp4")}), "run/1.mp4", "run/2.mp4", "walk/3.mp4", "walk/4.mp4")
    assert with_data(get_config("tsm_r18"), root).DATASET.class_names == ["run", "walk"]


def test_labels_of_whole_images(put):
    images = {"1.jpg": {"cat": True, "dog": True}, "2.jpg": {"dog": True}}
    project = {name: {"filename": name, "file_attributes": {"pet": pets}} for name, pets in images.items()}
    file = touch(put({"via.json": project}), *images) / "via.json"
    cfg = with_data(get_config("auto/image_scratch"), file)
    assert (holds_images(file), open_split(cfg, "train").labels.tolist()[0]) == (True, [1, 1])


def test_the_documented_reader(put, monkeypatch):
    monkeypatch.setattr(ANNOTATIONS, "_users", {})
    page = (REPOSITORY / "docs/extending.md").read_text()
    root = put({"my_reader.py": re.search(r"```python\n(# my_reader.py.*?)```", page, re.DOTALL)[1], "a.mp4": None})
    put({"log.csv": "Camera,Event,From (ms),To (ms)\na,run,1000,2000\na,sit,3000,5000\n"})
    assert not holds_images(root / "log.csv")
    cfg = with_data(get_config("tsm_r18", [f"imports={root / 'my_reader.py'}"]), root / "log.csv")
    assert spans(open_split(cfg, "train").samples) == BOTH


@pytest.mark.skipif(not SHARED.is_dir(), reason="needs the shared files")
@pytest.mark.parametrize(
    ("name", "video", "first", "count"),
    [
        ("activitynet/gt.json", "hDPLy21Yyuk", (21.392, 76.161, "Cleaning shoes"), 1),
        ("ava/ava_sample.csv", "0f39OWEqJ24", (901.5, 902.5, "79"), 3),
        ("boris/test_export_events_tabular.csv", "video_test_25fps_360s", (3.3, 7.75, "s"), 4),
        ("charades/Charades_v1_test_200.csv", "YSKX3", (5.4, 14.1, "c075"), 5),
        ("elan/sample_3.0.eaf", "r03_v20_s5", None, 1197),
        ("label_studio/test_timeline_labels_1.json", "opossum_snow_short", (0, 0.4, "Car"), 2),
        ("via/01NVb-003-064-1-4CV.json", "01NVb-003-064-1 echo", (262.324, 268.449, "4CV"), 2),
    ],
)
def test_real_files(tmp_path, name, video, first, count):
    write_video(tmp_path / f"{video}.mp4", np.zeros((25, 16, 16, 3), np.uint8), fps=0.01)
    found = spans(read(SHARED / "annotations" / name, videos=str(tmp_path)))
    assert (len(found), first and found[0][1:]) == (count, first)
