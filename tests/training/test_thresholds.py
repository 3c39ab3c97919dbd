import numpy as np
import pytest

from toolkit.config.alarm_keys import AlarmKeys, alarm_overrides
from toolkit.errors import ConfigError, WeightsError
from toolkit.inference.answers import answer_of
from toolkit.metrics.detections import Detections
from toolkit.runs.description import Description
from toolkit.target import BACKGROUND, Target
from toolkit.training.thresholds import choose_thresholds

from support.labels import made_up_detections

FRESH = made_up_detections(20_000, seed=1000)


def on_fresh_samples(samples, seed, **keys):
    held_out = made_up_detections(samples, seed=seed)
    return FRESH.under(choose_thresholds(held_out.target, AlarmKeys(**keys), held_out).target).at_thresholds()


def test_the_promised_rates_hold_on_new_samples():
    false_alarms = [on_fresh_samples(150, seed, false_alarms=0.05)["c0"]["false_alarms"] for seed in range(60)]
    recalls = [on_fresh_samples(150, seed, recall=0.9)["c0"]["recall"] for seed in range(60)]
    assert 0.03 < np.mean(false_alarms) <= 0.05 and 0.9 <= np.mean(recalls) < 0.94


def test_the_default_is_near_the_best_f1_with_few_positives():
    def f1(row):
        return 2 * row["precision"] * row["recall"] / (row["precision"] + row["recall"] + 1e-9)

    cuts = np.linspace(0.05, 0.5, 20)
    best = max(f1(FRESH.under(FRESH.target.adjusted(cut)).at_thresholds()["c1"]) for cut in cuts)
    assert np.mean([f1(on_fresh_samples(60, seed)["c1"]) for seed in range(30)]) > 0.88 * best


@pytest.mark.parametrize(
    ("keys", "words"), [({"false_alarms": 0.01}, "That takes 99 without"), ({"recall": 0.95}, "That takes 19 with")]
)
def test_too_few_samples_promise_nothing(keys, words):
    few, many = made_up_detections(40, (0.3, 0)), made_up_detections(1000)
    blind, short = choose_thresholds(few.target, AlarmKeys(**keys), few).cautions
    assert "'c1' stays at 0.5" in blind and words in short and "'c0'" in short
    assert not choose_thresholds(many.target, AlarmKeys(**keys), many).cautions


def chosen_for(without, having, **keys):
    labels = np.repeat([[False], [True]], 30, axis=0)
    held_out = Detections(
        Target.of(["a"], multi_label=True), labels, np.where(labels, having, without), np.ones(60, bool)
    )
    return choose_thresholds(held_out.target, AlarmKeys(**keys), held_out)


@pytest.mark.parametrize("keys", [{"false_alarms": 0.05}, {"recall": 0.9}])
@pytest.mark.parametrize(("without", "having"), [(0.01, 1.0), (0.0, 0.99), (0.1, 0.3), (1e-30, 1e-20)])
def test_a_threshold_lies_in_the_middle_of_a_gap_however_sure_one_side_is(without, having, keys):
    assert chosen_for(without, having, **keys).target.thresholds[0] / (without + having) == pytest.approx(0.5)


def test_a_threshold_that_nothing_reaches_gets_a_caution():
    assert "no held-out sample of 'a' reaches" in chosen_for(0.6, 0.4, false_alarms=0.05).cautions[0]


def test_a_model_of_one_label_has_thresholds_only_when_asked_and_only_for_its_alarms():
    held_out = made_up_detections(100, multi_label=False)
    assert choose_thresholds(held_out.target, AlarmKeys(), held_out).figures is None
    assert list(choose_thresholds(held_out.target, AlarmKeys(classes=["c1"], recall=0.5), held_out).figures) == ["c1"]
    target, row = Target.of(["fall", "walk", BACKGROUND]), np.array([0.2, 0.3, 0.5])
    assert "labels" not in answer_of(target, row)
    assert answer_of(target.adjusted(0.2), row, topk=1)["labels"] == ["walk", "fall"]
    assert answer_of(target.adjusted(0.2, ["fall"]), row)["labels"] == ["fall"]
    with pytest.raises(ConfigError, match="never an event"):
        target.adjusted(alarms=[BACKGROUND])


@pytest.mark.parametrize("stored", [{"thresholds": [0.5]}, {"thresholds": [0.5, 2]}, {"alarms": [2]}])
def test_stored_thresholds_must_suit_the_classes(stored):
    with pytest.raises(WeightsError, match="thresholds"):
        Description.from_metadata({"class_names": ["a", "b"], "calibration": stored})


def test_flags_become_keys():
    assert {'ALARMS.classes=["a", "b, c"]', "ALARMS.false_alarms=0.05"} < set(alarm_overrides('a, "b, c"', "5%"))
    assert AlarmKeys(false_alarms="2.5/h").false_alarms_per_hour == 2.5
    for wrong in (
        {"false_alarms": "5"},
        {"false_alarms": "2/day"},
        {"recall": "0"},
        {"threshold": "nan"},
        {"alarm": ","},
    ):
        with pytest.raises(ConfigError, match=f"--{next(iter(wrong))}"):
            alarm_overrides(**wrong)
