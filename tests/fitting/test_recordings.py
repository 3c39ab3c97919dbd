import json

import numpy as np
import pytest

from toolkit import ConfigError, Predictor, export, fit, get_config, test_model, train_model
from toolkit.fitting import cutting, moment_plan, pieces
from toolkit.fitting.describe_moments import DescribeMoments
from toolkit.fitting.descriptors.instants import Instant
from toolkit.fitting.descriptors.networks import ResNetFeatures
from toolkit.fitting.descriptors.over_time import OverTime, Series
from toolkit.fitting.moment_plan import op_of, step_for
from toolkit.loader.media.excerpt import between
from toolkit.loader.media.source import ArraySource
from toolkit.loader.media.stream import Frame
from toolkit.loader.pipeline.pipeline import Pipeline
from toolkit.loader.sources.moving_discs import draw_clip
from toolkit.loader.sources.timelines import Span, Timeline
from toolkit.modeling.weights.files import read_arrays
from toolkit.target import BACKGROUND

from support.deployed import needs_converter
from support.fitted import FPS, FRAMES, write_recordings, write_set
from support.media import moving_frames, write_video


def fit_in(folder, *overrides, **arguments):
    return fit(folder, overrides=[f"output_dir={folder / 'run'}", *overrides], **arguments)


@pytest.fixture(scope="module")
def fitted(tmp_path_factory):
    folder = write_set(tmp_path_factory.mktemp("recordings"))
    return folder, fit_in(folder)


@pytest.fixture
def measured(monkeypatch):
    """An entry for each time that a moment is described."""
    calls, describe = [], Instant.describe
    monkeypatch.setattr(Instant, "describe", lambda self, footage: calls.append(self.view) or describe(self, footage))
    return calls


def test_it_finds_the_ranges_of_a_new_recording_and_describes_each_moment_once(fitted, measured):
    folder, result = fitted
    assert "over time" in result.recipe and result.estimate["grouped"] and result.validation["top1"] == 1
    events = list(Predictor(result.weights).events(folder / "9.mp4"))
    truth = [row.split(",") for row in (folder / "val.csv").read_text().splitlines()[1:]]
    assert [event["name"] for event in events] == [row[3] for row in truth]
    found = [[event["start"], event["end"]] for event in events]
    np.testing.assert_allclose(found, [list(map(float, row[1:3])) for row in truth], atol=0.45)
    assert {measured.count(view) for view in measured} == {4 * (FRAMES + 10) // 2}


def test_a_test_repeats_the_validation(fitted):
    _, result = fitted
    metrics = test_model(get_config(result.config), result.weights)
    assert metrics["top1"] == result.validation["top1"] and metrics["time_accuracy"] > 0.8 and metrics["event_f1"] == 1


def test_a_cut_clip_is_classified_without_its_context(fitted):
    predictor = Predictor(fitted[1].weights)
    for label in ("left", "up"):
        clip = ArraySource(draw_clip(np.random.default_rng(77), label, 24, FRAMES, decoy=False), FPS)
        assert predictor.predict(clip)[0]["name"] == label
    assert np.isfinite(predictor.probabilities(np.zeros((1, 24, 24, 3), np.uint8))).all()


def test_the_config_repeats_the_fit_from_the_cache(fitted, tmp_path, measured):
    _, result = fitted
    cache = [f"DATASET.cache_dir={tmp_path}", "DATASET.cache=true"]
    for run in ("first", "second"):
        measured.clear()
        again = train_model(get_config(result.config, [*cache, f"output_dir={tmp_path / run}"]))
        assert measured.count("mover") == (5 * 52 if run == "first" else 0)
        np.testing.assert_equal(read_arrays(again.weights), read_arrays(result.weights))


def test_unknown_gaps_and_one_recording(tmp_path):
    result = fit_in(write_set(tmp_path, train=[0], acts=10), gaps="unknown", recall=0.5)
    assert "false alarms that it would raise are not counted" in result.cautions[-1]
    assert Predictor(result.weights).class_names == ["left", "up"] and result.validation["top1"] == 1
    assert not result.estimate["grouped"] and "only one group" in " ".join(result.cautions)


def test_several_labels(tmp_path):
    result = fit_in(write_set(tmp_path, several=True))
    assert "over time" in result.recipe and result.validation["map"] > 0.95
    names = [event["name"] for event in Predictor(result.weights).events(tmp_path / "9.mp4")]
    assert sorted(names) == ["left"] * 2 + ["moving"] * 4 + ["up"] * 2


def test_one_range_a_file_and_no_background_is_fitted_as_clips(tmp_path):
    rows = ["path,start,end,label"]
    for number, label in enumerate(["left", "up"] * 3):
        write_video(tmp_path / f"{number}.mp4", draw_clip(np.random.default_rng(number), label, 24, 10), fps=FPS)
        rows.append(f"{number}.mp4,0,1,{label}")
    (tmp_path / "train.csv").write_text("\n".join(rows))
    assert "over time" not in fit_in(tmp_path, "LINEAR_FIT.copies=0").recipe


def test_without_time_it_uses_a_part_that_has_every_class_and_says_so(tmp_path, monkeypatch, caplog):
    for module in (cutting, pieces):
        monkeypatch.setattr(module, "PIECE", 20)
    monkeypatch.setattr(moment_plan.MomentPlan, "seconds_left", lambda self, known: -1)
    result = fit_in(write_set(tmp_path))
    assert "of the 0.7 training minutes" in caplog.text and "validation ranges are scored" in caplog.text
    assert "There is no time for Instant(figure)" in caplog.text
    samples = json.loads(result.config.with_name("summary.json").read_text())["samples"]
    assert samples["used"] < samples["found"] and BACKGROUND in Predictor(result.weights).class_names


def test_without_time_an_alarm_is_still_tuned_on_other_recordings(tmp_path, monkeypatch):
    monkeypatch.setattr(moment_plan.MomentPlan, "seconds_left", lambda self, known: -1)
    result = fit_in(write_set(tmp_path, acts=2), alarm="up", false_alarms="2/h")
    assert result.events["events"]["recordings"] == result.events["events"]["caught"] == 3
    assert [event["name"] for event in Predictor(result.weights).events(tmp_path / "9.mp4")] == ["up"] * 2
    page = result.report.read_text()
    assert "Event F1" in page and "too few to promise 2 false alarms" in page


def test_an_alarm_that_is_tuned_on_few_of_the_moments_says_so(fitted, tmp_path):
    result = fit(fitted[0], false_alarms="2/h", overrides=[f"output_dir={tmp_path}", "LINEAR_FIT.samples=20"])
    assert "which hides false alarms" in " ".join(result.cautions)


def test_an_alarm_that_no_fold_can_learn_is_not_tuned_into_silence(tmp_path):
    rows = write_recordings(tmp_path, range(3), acts=1).splitlines() + write_recordings(tmp_path, [3]).splitlines()[1:]
    (tmp_path / "train.csv").write_text("\n".join(rows))
    (tmp_path / "val.csv").write_text(write_recordings(tmp_path, [9]))
    result = fit_in(tmp_path, alarm="left,up", false_alarms="2/h")
    assert result.events["events"]["per_class"]["up"].items() >= {"ranges": 0, "recall": None}.items()
    assert "No range of 'up' could be held out" in " ".join(result.cautions)
    assert [event["name"] for event in Predictor(result.weights).events(tmp_path / "9.mp4")].count("up") == 2


def test_an_unreadable_recording_is_named_and_left_out(tmp_path, caplog):
    (write_set(tmp_path) / "2.mp4").write_bytes(b"not a video")
    result = fit_in(tmp_path, "DATASET.max_unreadable=0.5")
    assert "Skipped" in caplog.text and "2.mp4" in caplog.text and result.samples["used"] < result.samples["found"]


def test_a_range_a_stream_and_its_pictures_give_the_same_row():
    op, shown = op_of([Instant("whole"), ResNetFeatures(size=32, depth=18)], step=0.2, every=3), []
    source = ArraySource(moving_frames(200, (32, 32)), FPS)

    def see(pictures):
        shown.append(len(pictures))
        return pictures[:, :2048]

    rows = dict(op.follow(op.frames_of(source, range(100)), see))
    assert len(rows) == 100 and sum(shown) == 34
    for start in (0.0, 11.0, 19.8):
        view = Pipeline([op]).run(between(source, start, start + 0.2), np.random.default_rng(0)).pixels
        np.testing.assert_allclose(op.rows(view, see)[0], rows[start], atol=1e-3)


def test_rows_come_a_bounded_time_after_their_moment_even_over_a_gap():
    op, fed = op_of([Instant("mover")], step=0.2), []
    times = [*np.arange(0, 4, 0.1), *np.arange(1000, 1004, 0.1)]
    frames = (fed.append(time) or Frame(time, pixels) for time, pixels in zip(times, moving_frames(80), strict=True))
    delays = {start: fed[-1] - start for start, _ in op.follow(frames, see=None)}
    assert len(delays) == 40 and max(delays[0.0], delays[1000.0]) <= op.lag + op.step


def test_pooling_keeps_the_order_and_can_take_out_what_stays():
    pooled, length = OverTime({"name": "Instant"}), Instant().width
    rising = Series(np.arange(200), np.tile(np.arange(200.0)[:, None], length))
    row = pooled.pooled(rising, np.array([100, 120]))
    channels = dict(zip(pooled.channels, np.split(row, np.cumsum([*pooled.channels.values()]), axis=1), strict=False))
    np.testing.assert_allclose(channels["near_tones"][0].reshape(5, -1)[:, 0], [94, 97, 100, 103, 106], rtol=1e-5)
    np.testing.assert_allclose(*channels["changes_tones"], atol=1e-3)
    np.testing.assert_allclose(channels["spread_tones"], np.arange(9).std(), rtol=1e-4)


def test_stored_models_rely_on_these_numbers():
    op = op_of([Instant(view) for view in ("mover", "figure", "whole")], step=0.2)
    source = ArraySource(draw_clip(np.random.default_rng(0), "left", 48, 30), FPS)
    rows = np.array([row for _, row in op.follow(op.frames_of(source, range(15)), see=None)])
    pinned = np.abs(rows).reshape(15, 3, -1).mean(axis=(0, 2))
    assert pinned.tolist() == pytest.approx([0.135466, 0.135431, 0.133311], rel=1e-3)


@pytest.mark.parametrize(("seconds", "fps", "step"), [(2, 30, 0.2), (0.3, 30, 0.1), (60, 30, 1), (2, 1, 1)])
def test_the_step_follows_the_ranges_and_the_frame_rate(seconds, fps, step):
    assert step_for([Timeline("a", 100, (Span(0, seconds, 0),))], fps) == step


def test_a_stored_pipeline_cannot_ask_for_too_many_pictures():
    with pytest.raises(ValueError, match="over the limit"):
        op_of([ResNetFeatures(size=1024)], step=0.2)
    with pytest.raises(ConfigError, match="single moments"):
        DescribeMoments([{"name": "OverTime", "of": {"name": "OverTime", "of": {"name": "Instant"}}}])


def test_an_export_gives_the_same_moments(fitted):
    folder, result = fitted
    assert_same_moments(result.weights, export(result.weights), folder / "9.mp4")


@pytest.mark.slow
@needs_converter
def test_a_network_of_single_moments_exports(tmp_path):
    network = ResNetFeatures(None, "close_ups", "mover", 1, 32, depth=18).section()
    cfg = get_config(fit_in(write_set(tmp_path)).config, [f"output_dir={tmp_path / 'seen'}"])
    cfg.PIPELINE.valid.transform[0]["DescribeMoments"].update(
        descriptors=[{"name": "OverTime", "of": network}], every=2
    )
    cfg.LINEAR_FIT.also_try = []
    result = train_model(cfg)
    assert result.recipe.startswith("100% ResNet-18")
    assert test_model(get_config(result.config), result.weights)["top1"] == result.validation["top1"]
    for format in ("paddle", "onnx"):
        assert_same_moments(result.weights, export(result.weights, format), tmp_path / "9.mp4")


def assert_same_moments(weights, exported, video):
    models = Predictor(weights), Predictor(exported)
    scores = [[each["top"][0]["score"] for each in model.timeline(video, 0.2)] for model in models]
    np.testing.assert_allclose(*scores, atol=2e-3)
    np.testing.assert_allclose(*(model.probabilities(video) for model in models), atol=2e-3)
