import csv
import json

import cv2
import numpy as np
import pytest

from toolkit import Predictor, get_config
from toolkit.cli import main
from toolkit.errors import WeightsError
from toolkit.fitting.start import training_set
from toolkit.inference.camera import Status
from toolkit.inference.events import Event, Scored
from toolkit.inference.familiarity import Judge
from toolkit.inference.sampled_signatures import unfamiliar_cautions
from toolkit.inference.signature import read_signature, signature_of
from toolkit.inference.unfamiliar_status import LookCheck
from toolkit.loader.given_data import with_data
from toolkit.loader.media.source import ArraySource, VideoSource
from toolkit.loader.splits import read_target
from toolkit.modeling.weights.files import amend_metadata
from toolkit.runs.calibration import Calibration
from toolkit.training.familiarising import familiarity_of

from support.deployed import tiny_weights
from support.media import write_video


def room(seed, count=10, empty=False):
    """A grey room with a camera's noise, which a bright figure crosses."""
    rng = np.random.default_rng(seed)
    walls = cv2.resize(rng.uniform(50, 130, (6, 8)), (64, 48), interpolation=cv2.INTER_CUBIC)
    frames = walls + rng.normal(0, 2, (count, 48, 64))
    for number in range(0 if empty else count):
        frames[number, 14:34, 5 * (number % 10) :][:, :8] = 220
    return frames.astype(np.uint8)[..., None].repeat(3, axis=3)


def street(seed, count=10):
    blocks = cv2.resize(np.random.default_rng(seed).integers(0, 256, (12, 16, 3), np.uint8), (64, 48))
    return np.stack([np.roll(blocks, number, axis=1) for number in range(count)])


def dataset_of(folder, *clips, overrides=("DATASET.cache=false",)):
    for split in ("train", "val"):
        for number, clip in enumerate(clips if split == "train" else [room(98), room(99)]):
            (place := folder / split / "ab"[number % 2]).mkdir(parents=True, exist_ok=True)
            write_video(place / f"{number}.mp4", clip, fps=10)
    cfg = with_data(get_config("auto/video_descriptors", list(overrides)), folder)
    return training_set(cfg, read_target(cfg))


def flags(record, clip):
    return Judge(record).is_unfamiliar(read_signature(ArraySource(clip), record.side, still=False))


@pytest.fixture(scope="module")
def rooms(tmp_path_factory):
    return dataset_of(tmp_path_factory.mktemp("rooms"), *map(room, range(12)))


@pytest.fixture(scope="module")
def streets(tmp_path_factory):
    return dataset_of(tmp_path_factory.mktemp("streets"), *map(street, range(6)))


@pytest.fixture(scope="module")
def weights(tmp_path_factory, rooms):
    path = tiny_weights(tmp_path_factory.mktemp("model"))[1]
    record = familiarity_of(rooms)
    amend_metadata(path, {"calibration": Calibration(clip_seconds=1, familiarity=record).stored()})
    return path


def test_the_numbers_that_models_store_stay_the_same():
    appearance, motion = signature_of(
        list(np.random.default_rng(0).integers(0, 100, (3, 32, 32, 3), np.uint8).cumsum(2, np.uint8))
    )
    assert (len(appearance), motion) == (39, 251)
    assert appearance[::6] == pytest.approx([0.56, 4.2, 3.91, 3.61, 2.52, 2.06, -0.03], abs=0.01)


@pytest.mark.parametrize("count", [1, 6])
def test_every_side_gives_a_whole_signature(count):
    for side in range(16, 65):
        appearance = read_signature(ArraySource(room(0, count)), side, still=False).appearance
        assert appearance.shape == (39,) and np.isfinite(appearance).all()


def test_answers_say_whether_they_are_unfamiliar(weights, tmp_path, capsys):
    clips = {
        "own": room(50),
        "own_scaled": [cv2.resize(frame, None, fx=5, fy=5, interpolation=cv2.INTER_CUBIC) for frame in room(50)],
        "black": 0 * room(50),
        "frozen": [room(50)[4]] * 10,
        "other": street(50),
    }
    paths = [str(write_video(tmp_path / f"{name}.mp4", clip, fps=10)) for name, clip in clips.items()]
    assert main(["--predict", *paths, "-w", str(weights), "--json", "--output", str(tmp_path / "a.csv")]) == 0
    expected = [False, False, True, True, True]
    assert [json.loads(line)["unfamiliar"] for line in capsys.readouterr().out.splitlines()] == expected
    with open(tmp_path / "a.csv") as file:
        assert [row["unfamiliar"] for row in csv.DictReader(file)] == list(map(str, expected))
    assert main(["--predict", paths[0], paths[-1], "-w", str(weights)]) == 0
    assert capsys.readouterr().out.count("Unfamiliar") == 1


def test_the_verdict_decodes_nothing_again_and_changes_no_score(weights, tmp_path, monkeypatch):
    predictor, path, reads = Predictor(weights), write_video(tmp_path / "a.mp4", room(50)), []
    top, read = predictor.predict(path), VideoSource.read
    monkeypatch.setattr(VideoSource, "read", lambda *arguments: reads.append(1) or read(*arguments))
    assert predictor.answer(path) == {"top": top, "unfamiliar": False} and len(reads) == 1


def test_weights_without_a_record_say_nothing(tmp_path):
    assert list(Predictor(tiny_weights(tmp_path)[1]).answer(room(0))) == ["top"]


@pytest.mark.parametrize("given", [list, iter])
def test_each_window_has_its_own_verdict(weights, given):
    frames = [*room(50), *street(50), *[room(50)[4]] * 10, *room(51)]
    windows = Predictor(weights).timeline(given(frames), fps=10)
    assert [window["unfamiliar"] for window in windows] == [False, True, True, False]


def test_a_stream_says_so_once_and_keeps_its_events(weights):
    def watched(*parts):
        found = list(predictor.watch(iter(np.concatenate(parts)), fps=10))
        events = [item for item in found if isinstance(item, Event) and item.ended]
        return [(round(item.start), item.status) for item in found if isinstance(item, Status)], events

    predictor = Predictor(weights)
    statuses, events = watched(room(3, 40), street(1, 50), room(3, 15), street(1, 15), room(3, 80))
    assert statuses == [(4, "unfamiliar"), (12, "ok")]
    assert any(event.start < 8 and event.end > 5 and event.line()["unfamiliar"] for event in events)
    statuses, events = watched(room(3, 40), street(1, 10), room(3, 40))
    assert statuses == [] and "unfamiliar" not in events[-1].line()
    assert watched(street(1, 20))[0] == [(0, "unfamiliar")]
    assert watched(room(3, 30), 0 * room(0, 60), room(3, 30))[0] == [(3, "blank"), (9, "ok")]
    assert watched(street(1, 50), 0 * room(0, 30), street(1, 20))[0] == [
        (0, "unfamiliar"),
        (5, "blank"),
        (8, "unfamiliar"),
    ]


def test_a_borderline_picture_does_not_flicker():
    look, novelties = LookCheck(), [1.2] * 5 + ([0.95] * 10 + [1.05] * 10) * 3
    assert sum(look.add(Scored(at, at + 1, np.ones(1), novelty=each)) for at, each in enumerate(novelties)) == 1
    assert sum(look.add(Scored(at, at + 1, np.ones(1), novelty=0.95)) for at in range(65, 100)) == 1


def test_a_cut_between_familiar_scenes_is_familiar(tmp_path):
    def lit(seed, level):
        return room(seed) // 4 + level

    record = familiarity_of(dataset_of(tmp_path, *(lit(seed, 180 * (seed % 2)) for seed in range(12))))
    assert not flags(record, np.concatenate([lit(0, 0), lit(2, 0), lit(1, 180)]))


def test_an_empty_room_is_familiar_if_training_had_some(tmp_path):
    record = familiarity_of(dataset_of(tmp_path, *(room(seed, empty=seed % 2) for seed in range(12))))
    assert not flags(record, room(50, empty=True)) and flags(record, 0 * room(50))


def test_an_update_knows_the_old_footage_and_the_new(rooms, streets):
    record = familiarity_of(streets, earlier=familiarity_of(rooms))
    assert [flags(record, clip) for clip in (room(3), street(3), 0 * room(3))] == [False, False, True]
    assert flags(familiarity_of(streets), room(50))


def test_a_strange_validation_set_widens_the_limit_only_so_far(rooms, streets):
    record = familiarity_of(rooms, valid=streets)
    assert record.reach > familiarity_of(rooms).reach and flags(record, street(50))


def test_a_test_set_of_other_footage_gets_a_caution(rooms, streets):
    record = familiarity_of(rooms)
    assert unfamiliar_cautions(record, rooms) == []
    assert unfamiliar_cautions(record, streets)[0].startswith("6 of the 6 test samples are unfamiliar")


def test_a_refit_decodes_only_after_a_change(tmp_path, monkeypatch):
    train, data = dataset_of(tmp_path, *map(room, range(4))), {"cache": "auto", "cache_dir": tmp_path / "cache"}
    first = familiarity_of(train, data=data)
    with monkeypatch.context() as patch:
        patch.delattr(VideoSource, "read")
        assert familiarity_of(train, data=data) == first
    write_video(train.path(0), street(0))
    assert familiarity_of(train, data=data) != first


@pytest.mark.parametrize("damage", [{"signatures": "AAAA"}, {"signatures": "é"}, {"side": 10**6}, {"reach": 0}])
def test_a_damaged_record_is_named(rooms, damage):
    with pytest.raises(WeightsError, match=r"damaged at \['familiarity'"):
        Calibration.read({"familiarity": familiarity_of(rooms).model_dump() | damage})
