import csv
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from scipy.stats import binomtest

from toolkit import ConfigError, DataError, Predictor, compare, describe_model, fit, get_config
from toolkit.cli import main
from toolkit.comparing import refit
from toolkit.fitting import ending
from toolkit.modeling.weights.files import amend_metadata

from support.labels import write_patches
from support.media import write_video
from support.service import without_hub, write_tinted

RELEASE = Path(__file__).parents[1] / "fixtures/release_0.1.0"


@pytest.fixture(scope="module", autouse=True)
def home(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        without_hub(patch)
        patch.chdir(folder := tmp_path_factory.mktemp("compared"))
        yield folder


@pytest.fixture(scope="module")
def runs(home):
    """`crossed` has learned red for blue. `right` also knows green, which gives its classes other ids."""
    fit(write_tinted(home / "crossed", range(10), red="blue", blue="red"))
    fit(write_tinted(home / "right", range(10), red="red", blue="blue", green="green"))
    return "output/crossed", "output/right"


def test_copies_of_training_samples_and_other_classes_are_left_out(runs, home, capsys):
    data = write_tinted(home / "new", range(4), red="red", blue="blue", green="green", grey="green")
    for source in (home / "right/red").iterdir():
        shutil.copy(source, data / "red" / f"renamed_{source.name}")
    assert main(["--test", "-w", runs[0], "-w", runs[1], "--data", "new"]) == 0
    found = json.loads(Path("output/right/comparison/comparison.json").read_text())
    assert found["left_out"] == {"of a class that they do not share (green, grey)": 8, "that B was trained on": 8}
    assert (found["samples"], found["fixed"], found["broken"]) == (10, 10, 0)
    assert (found["top1"]["a"], found["top1"]["b"], found["top1"]["better"]) == (0, 1, "b")
    assert found["top1"]["p"] == pytest.approx(binomtest(10, 10).pvalue)
    printed = capsys.readouterr().out
    assert "B is better, by more than noise" in printed and "8 that B was trained on" in printed
    page = Path(found["report"]).read_text()
    assert page.count("data:image/jpeg") == 10 and "could not be drawn" not in page
    rows = list(csv.DictReader(Path("output/right/comparison/samples.csv").read_text().splitlines()))
    assert all(row["change"] == "fixed" and row["b"] == row["label"] != row["a"] for row in rows)


def test_a_gap_within_two_people_may_be_noise(runs, home):
    data = write_tinted(home / "people", [f"p{person}_{take}" for person in (1, 2) for take in range(3)])
    found = compare(*runs[::-1], data, group=r"p\d")
    assert found["broken"] == 12 and found["top1"]["mcnemar_p"] < 0.001
    assert (found["top1"]["p"], found["top1"]["groups"], found["top1"]["better"]) == (0.5, 2, None)


def test_without_data_the_second_models_test_split_is_used(runs):
    assert compare(*runs)["samples"] == 4


def test_nothing_left_is_an_error_and_a_plain_test_is_cautioned(runs, home, capsys):
    for label in ("red", "blue"):
        shutil.copytree(home / "right" / label, home / "seen" / label)
    for key in get_config("output/right/config.yaml").DATASET.held_out:
        (home / "seen" / key).unlink(missing_ok=True)
    with pytest.raises(DataError, match="No sample is left to compare on: 16 that B was trained on"):
        compare(*runs, "seen")
    assert main(["--test", "-w", runs[1], "--data", "seen"]) == 0
    assert "trained on 16 of these 16 samples" in capsys.readouterr().out


def test_weights_without_fingerprints_are_judged_by_their_training_folder(runs, home):
    amend_metadata(older := shutil.copy("output/right/right_best.pdparams", home / "older"), {"provenance": None})
    assert compare(older, runs[0], "right")["left_out"]["that A was trained on"] == 16


def test_several_labels_are_compared_by_map(runs, home):
    write_patches(home / "patches", train=24, valid=12)
    weights = fit(home / "patches").weights
    found = compare(weights, weights)
    assert found["map"]["a"] == found["map"]["b"] > 0.5 and found["map"]["p"] == 1
    with pytest.raises(ConfigError, match="several labels"):
        compare(weights, runs[0])


def test_a_refit_is_compared_and_a_failed_one_changes_nothing(home, monkeypatch, capsys):
    write_tinted(home / "again/train", range(6), red="blue", blue="red")
    write_tinted(home / "again/val", range(3))
    first = fit("again")
    before = {file: file.read_bytes() for file in first.weights.parent.iterdir()}
    write_tinted(home / "again/train", range(6))
    with monkeypatch.context() as patch:
        patch.setattr(ending, "write_training_report", lambda *_, **__: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            fit("again")
    assert {file: file.read_bytes() for file in first.weights.parent.iterdir()} == before

    with monkeypatch.context() as patch:
        patch.setattr(refit, "Contender", None)  # The earlier answers are kept, so no model has to be loaded.
        assert main(["--data", "again"]) == 0
    assert "B fixed 6 and broke 0" in capsys.readouterr().out and first.comparison is None
    write_tinted(home / "again/val", range(4))
    assert fit("again").comparison["samples"] == 8
    Path("output/again/again_best.pdparams").write_bytes(b"damaged")
    assert fit("again").comparison is None and Predictor("output/again").class_names == ["blue", "red"]


def test_an_unfinished_run_gives_way_to_the_one_before_it(runs, home):
    shutil.copytree(runs[0], home / "busy/previous/001")
    shutil.copytree(runs[1], home / "busy", dirs_exist_ok=True)
    assert len(Predictor("busy").class_names) == 3
    amend_metadata(home / "busy/right_best.pdparams", {"provenance": {"version": 1}})
    assert len(Predictor("busy").class_names) == 2


def test_a_config_that_builds_on_a_run_trains_elsewhere(runs, home):
    shutil.copy("output/right/config.yaml", "copy.yaml")
    for name, base in (("longer", "output/right/config.yaml"), ("right", "copy.yaml")):
        Path(f"{name}.yaml").write_text(f"_base_: {base}\nepochs: 9\n")
    assert Path(get_config("longer.yaml").output_dir) == Path("output/longer")
    assert Path(get_config("right.yaml").output_dir) == Path("output/right_next")
    assert get_config("longer.yaml", ["output_dir=mine"]).output_dir == "mine"


def test_a_model_is_described(runs, capsys):
    assert main(["--dry_run", "-w", runs[1]]) == 0
    text = capsys.readouterr().out
    for fact in (
        "green: 8 training samples",
        "Input: images",
        "24 samples, 6 files held out",
        "top-1 100.0%",
        "Paddle 3",
    ):
        assert fact in text
    for released in (RELEASE, RELEASE / "export"):
        assert "its size is not recorded" in describe_model(released)


@pytest.mark.slow
def test_time_ranges_are_compared_by_recording(home):
    def write_recordings(folder, seeds, names):
        folder.mkdir()
        rows = ["path,start,end,label"]
        for seed in seeds:
            frames = np.random.default_rng(seed).integers(0, 60, (90, 32, 32, 3), np.uint8)
            frames[10:30, ..., 0] += 180
            frames[50:70, ..., 2] += 180
            write_video(folder / f"{seed}.mp4", frames, fps=10)
            rows += [f"{seed}.mp4,1,3,{names[0]}", f"{seed}.mp4,5,7,{names[1]}"]
        (folder / "train.csv").write_text("\n".join(rows))
        return folder

    a = fit(write_recordings(home / "swapped", range(5), "ba"), budget=0.2).weights
    b = fit(write_recordings(home / "timed", range(10, 15), "ab"), budget=0.2, private=True).weights
    found = compare(a, b, write_recordings(home / "later", range(10, 16), "ab"))
    assert found["event_f1"]["groups"] == found["top1"]["groups"] == 2
    found = compare(a, b, write_recordings(home / "fresh", range(20, 23), "ab"))
    for side, weights in zip("ab", (a, b), strict=True):
        assert main(["--test", "-w", str(weights), "--data", "fresh"]) == 0
        alone = json.loads((weights.parent / "test/metrics.json").read_text())
        assert [found[key][side] for key in ("top1", "event_f1")] == pytest.approx(
            [alone["top1"], alone["event_f1"]], abs=1e-5
        )
    page = Path("output/timed/test/report.html").read_text()
    assert "recording 1" in page and ".mp4" not in page
    assert "Events: a window of" in describe_model(b)
