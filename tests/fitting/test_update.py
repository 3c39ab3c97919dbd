import logging
import re
import shutil

import numpy as np
import pytest
from PIL import Image

from toolkit import (
    ConfigError,
    DataError,
    Predictor,
    WeightsError,
    compare,
    export,
    fit,
    get_config,
    test_model,
    train_model,
)
from toolkit.cli import main
from toolkit.fitting import clock, keeping, update
from toolkit.fitting.kept import read_contents
from toolkit.loader.given_data import with_data
from toolkit.modeling.weights.files import amend_metadata, read_arrays, read_metadata, write_weights
from toolkit.report.of_run import write_training_report
from toolkit.runs.description import Description
from toolkit.runs.folder import KEPT

from support.fitted import write_discs, write_set
from support.poses import ACTIONS, acted, write_actions

COLOURS = {"red": (150, 0, 0), "blue": (0, 0, 150), "green": (0, 150, 0), "amber": (150, 150, 0)}
NO_CACHE = "DATASET.cache=false"


@pytest.fixture(autouse=True, scope="module")
def no_hub_or_report():
    def unreachable(name):
        raise WeightsError(name)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(clock, "locate", unreachable)
        patch.setattr("toolkit.fitting.ending.write_training_report", lambda *_, **__: None)
        yield


@pytest.fixture(autouse=True)
def here(monkeypatch, tmp_path, caplog):
    monkeypatch.chdir(tmp_path)
    caplog.set_level(logging.INFO, "toolkit")


def picture(path, colour, number):
    path.parent.mkdir(parents=True, exist_ok=True)
    noise = np.random.default_rng([number, *COLOURS[colour]]).integers(0, 100, (24, 24, 3))
    Image.fromarray((noise + COLOURS[colour]).astype(np.uint8)).save(path)
    return path


def pictures(folder, colours, numbers):
    """Each person has two of each colour."""
    for colour in colours:
        for number in numbers:
            picture(folder / colour / f"anna{number // 2}_{colour}{number}.png", colour, number)
    return folder


def again(sample, folder):
    """The file of an old sample, under another name."""
    colour = sample.name.partition("/")[0]
    return picture(folder / f"again_{sample.name[-6:]}", colour, int(sample.name.rpartition(colour)[2][:-4]))


def kept(result):
    return read_contents(result.weights.with_name(KEPT)).samples


def first_fit(folder, *overrides, **arguments):
    data = pictures(folder / "old", ["red", "blue"], range(10))
    result = fit(data, overrides=[f"output_dir={folder / 'run'}", NO_CACHE, *overrides], **arguments)
    shutil.rmtree(data)
    return result


@pytest.fixture(scope="module")
def old(tmp_path_factory):
    return first_fit(tmp_path_factory.mktemp("old"), alarm="red", recall=0.9)


@pytest.fixture
def own(old, tmp_path):
    return shutil.copytree(old.weights.parent, tmp_path / "service")


def says(weights, tmp_path, colours):
    model = Predictor(weights)
    return [model.predict(picture(tmp_path / "probe.png", colour, 99))[0]["name"] for colour in colours]


def test_updates_chain_from_one_class_or_one_picture(old, tmp_path, capsys):
    pictures(tmp_path / "second", ["green"], range(6))
    assert main(["--data", "second", "-w", str(old.weights.parent)]) == 0
    assert "Validation: 5 of 5" in capsys.readouterr().out  # Four old samples, and one of the new class.
    tested = test_model(get_config("output/second/config.yaml"), "output/second")
    assert tested["samples"] == 1 and "The 4 earlier held-out" in "".join(tested["cautions"])
    shutil.rmtree("second")
    third = fit(pictures(tmp_path / "third", ["amber"], [0]), weights="output/second")
    assert says(third.weights, tmp_path, COLOURS) == list(COLOURS)
    with pytest.raises(ConfigError, match="held out no new file"):
        test_model(get_config(third.config), third.weights)
    model = Description.of_weights(third.weights)
    assert model.target.names == ["blue", "red", "green", "amber"] and third.samples["used"] == 27
    assert model.target.alarms == [1] and model.config.ALARMS.recall == 0.9 and model.target.thresholds
    assert model.provenance.known > Description.of_weights(old.weights).provenance.known


def test_it_gives_the_answers_of_a_fit_on_all(tmp_path):
    for folder, people in (("old", range(2)), ("new", range(2, 4)), ("all", range(4))):
        write_discs(tmp_path / folder / "train", people, each=1)
        write_discs(tmp_path / folder / "val", [] if folder == "new" else [9], each=1)
    shutil.rmtree("new/val")
    first = fit("old", group=r"person\d+", overrides=[NO_CACHE, "LINEAR_FIT.copies=0"])
    shutil.rmtree("old")
    updated = fit("new", weights=first.weights, overrides=[NO_CACHE])
    whole = fit("all", group=r"person\d+", overrides=["LINEAR_FIT.copies=0"])
    assert updated.estimate["grouped"] and updated.validation["samples"] == 4
    assert updated.validation["loss"] == pytest.approx(whole.validation["loss"], abs=0.02)
    assert Description.of_weights(updated.weights).calibration.clip_seconds


def test_a_sample_in_both_counts_once_and_keeps_its_side(old, tmp_path, caplog):
    trained, held = (next(s for s in kept(old) if s.held_out == side and s.labels == [1]) for side in (False, True))
    again(trained, tmp_path / "new/train/blue"), again(held, tmp_path / "new/train/blue")
    found = kept(fit("new", weights=old.weights))
    samples = {each.digest: each for each in found}
    assert len(found) == len(samples) == 20 and "2 sample(s) were known already" in caplog.text
    assert [(samples[s.digest].labels, samples[s.digest].held_out) for s in (trained, held)] == [
        ([0], False),
        ([0], True),
    ]


@pytest.mark.parametrize("private", [False, True])
def test_a_group_stays_on_one_side_and_privacy_carries_on(tmp_path, private):
    first = first_fit(tmp_path, f"private={private}", group=r"anna\d+")
    pictures(tmp_path / "new", ["green"], range(10))
    result = fit("new", weights=first.weights)
    sides = {(each.group, each.held_out) for each in kept(result)}
    assert len(sides) == 5 and sum(held for _, held in sides) == 1 and result.validation["samples"] == 6
    assert (b"anna" not in result.weights.with_name(KEPT).read_bytes()) == private
    assert (str(tmp_path) not in str(read_metadata(result.weights))) == private


def test_a_private_update_in_place_is_compared_and_names_nobody(tmp_path, monkeypatch):
    monkeypatch.setattr("toolkit.fitting.ending.write_training_report", write_training_report)
    run = first_fit(tmp_path, private=True, group=r"anna\d+").weights.parent
    result = fit(pictures(tmp_path / "new", ["red"], range(10, 20)), weights=run, overrides=[f"output_dir={run}"])
    assert result.comparison["samples"] == result.validation["samples"] == 6
    again = compare(run / "previous/001", run)
    assert again["samples"] == 2 and "The 4 earlier held-out" in "".join(again["cautions"])
    naming = {file.name for file in run.rglob("*") if file.is_file() and re.search(rb"anna\d", file.read_bytes())}
    assert naming == {"config.yaml", "samples.csv"}


def test_an_old_group_joins_a_new_validation_set(tmp_path):
    first = first_fit(tmp_path, group=r"anna\d+")
    person = next(each.group for each in kept(first) if not each.held_out)
    picture(tmp_path / "new/train/red/anna77_0.png", "red", 77)
    picture(tmp_path / f"new/val/red/{person}_0.png", "red", 78)
    assert {each.held_out for each in kept(fit("new", weights=first.weights)) if each.group == person} == {True}


def test_in_its_own_folder_the_weights_keep_their_name_and_the_config_repeats_it(own, tmp_path):
    result = fit(pictures(tmp_path / "new", ["green"], range(5)), weights=own, overrides=[f"output_dir={own}"])
    assert result.weights == own / "old_best.pdparams" and (own / "previous/001" / KEPT).is_file()
    repeated = train_model(get_config(result.config, ["output_dir=repeated"]))
    np.testing.assert_equal(read_arrays(repeated.weights), read_arrays(result.weights))
    assert result.comparison


def test_bad_input_leaves_the_model_in_service(own, tmp_path):
    before = {file: file.read_bytes() for file in own.iterdir() if file.is_file()}
    picture(tmp_path / "broken/red/0.png", "red", 0).write_bytes(b"\x89PNG")
    write_discs(tmp_path / "videos", [0], each=1)
    (tmp_path / "several.csv").write_text(f"path,label\n{picture(tmp_path / 'a.png', 'red', 50)},red;blue\n")
    for data, changes, error, words in (
        ("broken", ["DATASET.max_unreadable=0.5"], DataError, "1 of the 1 new samples cannot be read"),
        ("videos", [], DataError, "hold videos"),
        ("several.csv", [], DataError, "several labels"),
        ("absent", [], DataError, "no such folder"),
        ("broken", ["MODEL.backbone.landmarks=3"], ConfigError, "cannot change"),
        ("broken", ["LINEAR_FIT.also_try=[{name: Agitation}]"], ConfigError, "was not kept"),
    ):
        with pytest.raises(error, match=words):
            fit(data, weights=own, overrides=[f"output_dir={own}", *changes])
    assert {file: file.read_bytes() for file in own.iterdir() if file.is_file()} == before


def test_a_model_without_its_own_descriptors_says_so(own, tmp_path):
    new, file = pictures(tmp_path / "new", ["green"], [0]), own / KEPT
    whole, arrays, stored = file.read_bytes(), read_arrays(file), read_metadata(file)
    sample = stored["samples"][0]
    for spoil, words in (
        (file.unlink, "no descriptors.kept beside"),
        (lambda: file.write_bytes(whole[:-100]), "cut short"),
        (lambda: amend_metadata(file, {"kept": 2}), "Upgrade"),
        (lambda: amend_metadata(file, {"model": "0"}), "another model"),
        (lambda: amend_metadata(file, {"samples": [sample | {"labels": [7]}]}), "other classes"),
        (lambda: amend_metadata(file, {"samples": [sample | {"digest": 7}]}), "damaged"),
        (lambda: write_weights(file, arrays | {"0.values": arrays["0.values"] * np.nan}, stored), "malformed"),
        (lambda: write_weights(file, arrays | {"0.values": arrays["0.values"][:, 1:]}, stored), "another length"),
        (lambda: amend_metadata(own / "old_best.pdparams", {"config": {}}), "keeps no descriptors"),
    ):
        file.write_bytes(whole)
        spoil()
        with pytest.raises(WeightsError, match=words):
            fit(new, weights=own)


@pytest.mark.slow
def test_an_export_leaves_them_out_and_says_so(own, tmp_path):
    exported = export(own)
    assert KEPT not in [each.name for each in exported.rglob("*")]
    with pytest.raises(WeightsError, match="is an export"):
        fit(pictures(tmp_path / "new", ["green"], [0]), weights=exported)


def test_the_file_is_bounded_and_keeps_every_class_on_both_sides(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(keeping, "MOST_SAMPLES", 10)
    samples = kept(first_fit(tmp_path))
    assert len(samples) == 10 and len({(each.held_out, *each.labels) for each in samples}) == 4
    assert "room for only 10" in caplog.text


def test_one_label_becomes_several_and_stays_so(old, tmp_path):
    rows = [f"{picture(tmp_path / f'{number}.png', 'amber', number)},red;green" for number in range(6)]
    (tmp_path / "both.csv").write_text("\n".join(["path,labels", *rows]))
    second = fit("both.csv", weights=old.weights, overrides=["DATASET.multi_label=true"])
    third = fit(pictures(tmp_path / "third", ["green"], range(4)), weights=second.weights)
    model = Predictor(third.weights)
    chances = [model.probabilities(picture(tmp_path / "probe.png", each, 99)) > 0.5 for each in ("blue", "amber")]
    assert np.array(chances).tolist() == [[True, False, False], [False, True, True]]


def test_a_refit_keeps_a_moved_picture_held_out(tmp_path):
    data = pictures(tmp_path / "data", ["red", "blue"], range(10))
    first = fit(data)
    moved, renamed, *others = get_config(first.config).DATASET.held_out
    assert moved.startswith("blue/")
    (data / moved).rename(data / (moved := moved.replace("blue/", "red/")))
    by_config = train_model(get_config(first.config, ["output_dir=by_config"]))
    assert {each.name for each in kept(by_config) if each.held_out} == {moved, renamed, *others}
    (data / renamed).rename(data / "red/renamed.png")
    assert set(get_config(fit(data).config).DATASET.held_out) == {moved, "red/renamed.png", *others}


@pytest.mark.slow
def test_recordings_keep_their_moments_and_tune_the_events_again(tmp_path, monkeypatch):
    monkeypatch.setattr("toolkit.fitting.ending.write_training_report", write_training_report)
    first = fit(write_set(tmp_path / "old", train=range(3)), overrides=[NO_CACHE], false_alarms="2/h")
    shutil.copytree("old", "new")
    (tmp_path / "new/val.csv").unlink()
    table = write_set(tmp_path / "new", train=[2, 5]) / "train.csv"
    table.write_text(table.read_text().replace("up", "rising").replace("rising", "up", 3))
    shutil.rmtree("old")
    result = fit(table, weights=first.weights, overrides=[NO_CACHE])
    model = Description.of_weights(result.weights)
    assert model.target.names[-1] == "rising" and model.provenance.recordings == 4 and model.calibration.events
    assert result.validation["samples"] == first.validation["samples"] and result.events["events"]["hours"]
    assert "Some training samples" in result.report.read_text(encoding="utf-8")
    assert "left" in [event["name"] for event in Predictor(result.weights).events("new/9.mp4")]
    with pytest.raises(DataError, match="table of time ranges"):
        fit(write_discs(tmp_path / "clips", [0], each=1), weights=result.weights)


def test_skeletons_keep_their_jittered_copies(tmp_path):
    data = write_actions(tmp_path / "old", train=3, valid=1)
    (tmp_path / "new").mkdir()
    (data / "train/kick").rename("new/kick")
    shutil.rmtree(data / "val/kick")
    first = fit(data, overrides=[NO_CACHE, "LINEAR_FIT.copies=1"])
    shutil.rmtree(data)
    result = fit("new", 1, weights=first.weights, overrides=[NO_CACHE])
    model = Predictor(result.weights)
    assert [model.predict(acted(action, 50))[0]["name"] for action in ACTIONS] == list(ACTIONS)
    helped = get_config(first.config).MODEL.backbone.landmarks > 6
    assert get_config(result.config).LINEAR_FIT.copies == helped


@pytest.mark.slow
def test_a_network_comes_from_the_old_weights(tmp_path):
    """Its weights are random, so no other copy of it gives the same numbers."""
    network = "[{name: ResNetFeatures, size: 32, depth: 18}]"
    changes = [f"MODEL.backbone.descriptors={network}", NO_CACHE, "output_dir=first"]
    first = train_model(
        with_data(get_config("auto/image_descriptors", changes), pictures(tmp_path / "old", ["red", "blue"], range(5)))
    )
    result = fit(pictures(tmp_path / "new", ["green"], range(4)), weights=first.weights)
    assert says(result.weights, tmp_path, ["red", "blue", "green"]) == ["red", "blue", "green"]
    before, after = read_arrays(first.weights), read_arrays(result.weights)
    names = [name for name in before if ".networks." in name]
    assert names and all(np.array_equal(before[name], after[name]) for name in names)


def test_a_budget_leaves_out_new_samples_and_never_old_ones(old, tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(update, "CLOSING_SECONDS", 0)
    result = fit(pictures(tmp_path / "new", ["green"], range(8)), 1e-5, weights=old.weights, overrides=[NO_CACHE])
    assert result.samples == {"found": 28, "used": 22} and "only 2 of the 8 new samples" in caplog.text
