import json
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from toolkit import Predictor, export
from toolkit.cli import main
from toolkit.inference.event_rules import Rule
from toolkit.inference.events import Scored
from toolkit.inference.recordings import Watched, evaluate_events
from toolkit.loader.sources.timelines import Span, Timeline
from toolkit.runs.calibration import EventSettings
from toolkit.target import BACKGROUND, Target
from toolkit.training.event_search import Scores
from toolkit.training.event_tuning import tune_out_of_fold

from support.deployed import NARROW_TSM
from support.media import write_video
from support.tiny import write_config

TARGET = Target.of(["fall", "sit", BACKGROUND])
STEP = 0.5


@given(st.integers(0, 99), st.sampled_from([0, 0.5, 1.5]), st.sampled_from([0, 0.6, 1, 2]), st.booleans())
def test_the_search_finds_the_events_that_predicting_does(seed, smoothing, shortest, alone):
    rng = np.random.default_rng(seed)
    settings = {"smoothing": smoothing, "shortest": shortest, "thresholds": [0.3] * 3, "alarms": [0, 1] * alone}
    rule = Rule.of(EventSettings(window=2, step=STEP, **settings), TARGET)
    starts = [(at * STEP + 20 * (at >= 25), at == 25) for at in range(40)]
    watched = [
        Watched(Timeline("v", 50, ()), [Scored(at, at + 2, rng.dirichlet([1] * 3), None, gap) for at, gap in own])
        for own in (starts, [], starts[:1], starts[:9])
    ]
    scores, expected = Scores(watched, rule), evaluate_events(watched, rule).events
    for label in (0, 1):
        (found,) = scores.events(scores.strengths(rule)[label] >= 0.3, [shortest])
        own = zip(scores.truth.offsets, expected, strict=True)
        stretches = [(at + each.start, at + each.end) for at, events in own for each in events if each.label == label]
        np.testing.assert_allclose(found, np.reshape(stretches, (-1, 2)), rtol=0, atol=1e-3)


def noisy_recordings(count, seed):
    """Five minutes each, with ranges of 4 s whose class stands out by a varying amount."""
    rng, scored = np.random.default_rng(seed), []
    for _ in range(count):
        spans = tuple(Span(start, start + 4, place % 2) for place, start in enumerate(range(20, 290, 30)))
        logits = rng.normal(0, 1, (600, 3)) + np.array([0, 0, 0.5])
        for start, end, label in spans:
            logits[2 * start : 2 * end, label] += rng.uniform(1, 3.5)
        scored.append((Timeline("v", 300, spans), np.arange(600) * STEP, TARGET.probabilities(logits)))
    return scored


def tuned(count=12, scored=None, **alarms):
    scored = scored or noisy_recordings(count, seed=0)
    samples = SimpleNamespace(timelines=lambda: [timeline for timeline, _, _ in scored])
    train = SimpleNamespace(samples=samples, pipeline=SimpleNamespace(by_moment=SimpleNamespace(step=STEP, lag=0)))
    return tune_out_of_fold({"ALARMS": alarms}, TARGET, train, scored)


def test_tuned_settings_beat_the_defaults_on_new_recordings():
    new = [
        Watched(timeline, [Scored(at, at + STEP, row) for at, row in zip(starts, rows, strict=True)])
        for timeline, starts, rows in noisy_recordings(6, seed=1)
    ]
    plain = EventSettings(window=STEP, step=STEP, smoothing=1)
    chosen, default = (evaluate_events(new, Rule.of(each, TARGET)).figures for each in (tuned().settings, plain))
    assert chosen["event_f1"] > default["event_f1"] + 0.3


def test_recall_and_false_alarms_each_cost_the_other():
    sensitive, quiet = tuned(classes=["fall"], recall=0.95), tuned(classes=["fall"], false_alarms="3/h")
    assert sensitive.settings.alarms == quiet.settings.alarms == [0]
    assert sensitive.figures["events"]["recall"] >= 0.95 > quiet.figures["events"]["recall"] > 0.4
    assert sensitive.figures["false_alarms_per_hour"] > 3 >= quiet.figures["false_alarms_per_hour"]
    assert not sensitive.cautions and not quiet.cautions


@pytest.mark.parametrize("keys", [{"false_alarms": "2/h"}, {"recall": 0.9}])
@pytest.mark.parametrize(
    ("quiet", "fall", "expected"), [(0.2, 0.2, 0.5), (0.7, 0.7, 0.7), (0.2, 1, 0.6), (0, 0.3, 0.15)]
)
def test_an_alarms_threshold_keeps_its_distance_from_both_sides(quiet, fall, expected, keys):
    starts = np.arange(200) * STEP
    chances = np.where((starts >= 50) & (starts < 58), fall, quiet)
    scored = [(Timeline("v", 100, (Span(50, 58, 0),)), starts, np.transpose([chances, 0 * chances, 1 - chances]))]
    assert tuned(scored=scored, classes=["fall"], **keys).settings.thresholds[0] == pytest.approx(expected, abs=0.04)


def test_too_little_footage_promises_nothing():
    assert "too few to promise 2 false alarms an hour" in tuned(3, false_alarms="2/h").cautions[-1]
    assert "too few to promise that recall" in tuned(1, classes=["fall"], recall=0.8).cautions[-1]


def write_recordings(folder, name, count, rng):
    """A grey picture that turns red and green for two seconds each."""
    rows = ["video,start,end,label"]
    for number in range(count):
        frames = rng.integers(90, 130, (60, 32, 32, 3), np.uint8)
        for label, start in enumerate((1 + number % 2, 7 + number % 3)):
            frames[5 * start : 5 * start + 10, ..., label] += 120
            rows.append(f"{name}{number}.mp4,{start},{start + 2},{['red', '<green>'][label]}")
        write_video(folder / f"{name}{number}.mp4", frames, fps=5)
    (folder / f"{name}.csv").write_text("\n".join(rows))


def trained(folder, data, *flags):
    config = write_config(folder, train=1, valid=1, resnet=True)
    assert (
        main(
            [
                "-c",
                str(config),
                "--data",
                str(data),
                *(f"-o{each}" for each in (*NARROW_TSM, "epochs=6")),
                "--validate",
                *flags,
            ]
        )
        == 0
    )
    (summary,) = folder.rglob("summary.json")
    return SimpleNamespace(data=data, folder=summary.parent, **json.loads(summary.read_text()))


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder, rng = tmp_path_factory.mktemp("ranges"), np.random.default_rng(0)
    (data := folder / "recordings").mkdir()
    write_recordings(data, "train", 10, rng)
    write_recordings(data, "val", 2, rng)
    return trained(folder, data)


def metrics_of_test(run, weights, *flags):
    output = f"output_dir={run.folder}"
    assert main(["--test", "-w", str(weights), "--data", str(run.data), "-o", output, *flags]) == 0
    return json.loads((run.folder / "test" / "metrics.json").read_text())


def test_training_tunes_on_training_recordings_that_it_sets_aside(run):
    settings = Predictor(run.weights).calibration.events
    assert (settings.window, settings.step, len(settings.thresholds)) == (2, 0.5, 3)
    assert run.events["events"]["recordings"] == 2
    assert "Event F1" in (run.folder / "report.html").read_text()
    assert run.samples["used"] < 30 + 6  # The ranges and background of both tables.


def test_a_test_scores_the_events_that_predicting_gives(run, capsys):
    metrics = metrics_of_test(run, run.weights)
    events = [list(Predictor(run.weights).events(run.data / f"val{number}.mp4")) for number in (0, 1)]
    assert [[event["name"] for event in own] for own in events] == [["red", "<green>"]] * 2
    right = sum(
        min(event["end"], start + 2) - max(event["start"], start)
        for event, start in zip(events[0] + events[1], (1, 7, 2, 8), strict=True)
    )
    assert metrics["time_accuracy"] == pytest.approx(right / 8) and right > 6
    assert (metrics["event_f1"], metrics["false_alarms_per_hour"]) == (1, 0)
    assert 0 < metrics["alarm_delay"] < 4
    assert "event_f1 1.0000 (at an overlap of 0.3" in capsys.readouterr().out
    page = (run.folder / "test" / "report.html").read_text()
    assert page.count('class="recording"') == 2 and "<green>" not in page and "could not be drawn" not in page


def test_a_range_in_a_frozen_picture_is_missed_as_it_is_by_predicting(run, tmp_path, caplog):
    frames = np.random.default_rng(0).integers(90, 130, (80, 32, 32, 3), np.uint8)
    frames[5:50, ..., 0] += 120
    frames[5:50] = frames[5]
    frames[60:70, ..., 1] += 120
    video = write_video(tmp_path / "stuck.mp4", frames, fps=5)
    (table := tmp_path / "stuck.csv").write_text("video,start,end,label\nstuck.mp4,1,10,red\nstuck.mp4,12,14,<green>")
    assert [event["name"] for event in Predictor(run.weights).events(video)] == ["<green>"]
    classes = metrics_of_test(SimpleNamespace(folder=tmp_path, data=table), run.weights)["events"]["per_class"]
    assert (classes["red"]["events"], classes["<green>"]["matched"]) == (0, 1) and "blank or frozen" in caplog.text


@pytest.mark.slow
def test_several_labels_give_events_that_overlap(tmp_path):
    rng = np.random.default_rng(0)
    for name, count in (("train", 10), ("val", 2)):
        write_recordings(tmp_path, name, count, rng)
        header, *rows = (table := tmp_path / f"{name}.csv").read_text().splitlines()
        table.write_text("\n".join([header, *(f"{row};bright" for row in rows)]))
    (folder := tmp_path / "run").mkdir()
    run = trained(folder, tmp_path, "-o", "epochs=15")
    events = Predictor(run.weights).events(tmp_path / "val0.mp4")
    assert sorted((event["start"] > 5, event["name"]) for event in events) == [
        *((False, "bright"), (False, "red"), (True, "<green>"), (True, "bright"))
    ]
    assert metrics_of_test(run, run.weights)["event_f1"] == 1
    unknown = metrics_of_test(run, run.weights, "--gaps", "unknown")["events"]
    assert unknown["hours"] == pytest.approx(8 / 3600, abs=1e-6)


@pytest.mark.slow
def test_an_export_and_two_ranks_give_the_same_figures(run):
    expected = metrics_of_test(run, run.weights)["events"]
    assert metrics_of_test(run, Path(export(run.weights)))["events"] == expected
    assert metrics_of_test(run, run.weights, "--nproc", "2")["events"] == expected
