import json
import logging

import pytest

from toolkit.config.read import read_config
from toolkit.errors import ConfigError
from toolkit.solver.schedules import build_schedule

COSINE = {"name": "CustomWarmupCosineDecay", "cosine_base_lr": 1.0}


def test_rates_agree_with_those_recorded_from_paddlevideo(shared):
    configs = sorted((shared / "paddlevideo" / "configs").glob("*.yaml"))
    assert len(configs) == 30
    for path in configs:
        cfg = read_config(path)
        expected = json.loads((path.parents[1] / "facts" / f"{path.stem}.json").read_text())["lr_at_epoch_start"]
        schedule = build_schedule(cfg.OPTIMIZER.learning_rate, cfg.epochs)
        rates = [schedule.at(epoch, 0, 10) for epoch in range(cfg.epochs)]
        # PaddleVideo adds up 1/10 a step, arrives at 93.99999 for 94, and so takes each of these drops one step late.
        for drop in cfg.OPTIMIZER.learning_rate.get("steps", [0])[1:]:
            assert rates[drop] == pytest.approx(expected[drop + 1])
            rates[drop] = schedule.at(drop - 1, 9, 10)
        assert rates == pytest.approx(expected, rel=1e-5), path.name


def test_the_rate_moves_within_an_epoch_only_under_iter_step():
    assert build_schedule({**COSINE, "iter_step": True}, 1).at(0, 5, 10) == pytest.approx(0.5)
    assert build_schedule({**COSINE, "iter_step": False}, 1).at(0, 5, 10) == 1.0


def test_the_cosine_follows_epochs_unless_max_epoch_is_given():
    assert build_schedule(COSINE, 6).at(3, 0, 1) == pytest.approx(0.5)
    assert build_schedule({**COSINE, "max_epoch": 9}, 6).at(3, 0, 1) == pytest.approx(0.75)


def test_the_cosine_does_not_rise_again_and_says_so(caplog):
    with caplog.at_level(logging.WARNING):
        schedule = build_schedule({**COSINE, "max_epoch": 2}, 4)
    assert schedule.at(3, 0, 1) == 0
    assert "max_epoch is 2 but epochs is 4" in caplog.text


def test_a_run_no_longer_than_its_warm_up_still_climbs():
    schedule = build_schedule({**COSINE, "warmup_epochs": 2}, 1)
    assert schedule.at(0, 5, 10) == pytest.approx(0.25)


def test_swin_warms_up_by_step_and_decays_by_epoch():
    section = {"name": "CustomWarmupCosineStepDecay", "base_lr": 1.0, "warmup_iters": 1, "warmup_ratio": 0.2}
    schedule = build_schedule(section, 4)
    assert schedule.at(0, 5, 10) == pytest.approx(0.6)
    assert schedule.at(2, 0, 10) == schedule.at(2, 9, 10) == pytest.approx(0.5)


def test_a_number_is_a_constant_rate():
    assert build_schedule(0.03, 5).at(4, 3, 7) == 0.03


@pytest.mark.parametrize(
    ("section", "message"),
    [
        ({"name": "PiecewiseDecay", "boundaries": [1, 2], "values": [1, 0.1]}, "need 3 values"),
        ({"name": "PiecewiseDecay", "boundaries": [2, 1], "values": [1, 1, 1]}, "rising order"),
        ({"name": "MultiStepDecay", "learning_rate": -1, "milestones": [1]}, "learning_rate is -1"),
        ({"name": "CustomWarmupPiecewiseDecay", "step_base_lr": 1, "steps": [5], "lrs": [1]}, "begin with 0"),
        ({"name": "CustomWarmupPiecewiseDecay", "step_base_lr": 1, "steps": [0, 5], "lrs": [1]}, "each of the 2"),
        ("fast", "Give a number"),
        (None, "Give a number"),
    ],
)
def test_a_wrong_schedule_is_refused(section, message):
    with pytest.raises(ConfigError, match=message) as caught:
        build_schedule(section, 10)
    assert "OPTIMIZER.learning_rate" in str(caught.value)
