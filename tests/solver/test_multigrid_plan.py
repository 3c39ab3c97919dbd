from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from toolkit.config.read import read_config
from toolkit.errors import ConfigError
from toolkit.solver.multigrid import cycling_plan
from toolkit.solver.plan import Shape, plain_plan

STEPWISE = {
    "name": "CustomWarmupPiecewiseDecay",
    "step_base_lr": 0.1,
    "steps": [0, 94, 154, 196],
    "lrs": [1, 0.1, 0.01, 0.001],
    "warmup_epochs": 34,
    "warmup_start_lr": 0.01,
}
COSINE = {"name": "CustomWarmupCosineDecay", "cosine_base_lr": 0.1}
PAPER_ENDS = [73, 110, 142, 158, 205, 228, 248, 259, 291, 308, 322, 329, 358]
PAPER_SHAPES = [(64, 8, 158), (32, 16, 158), (16, 16, 224), (8, 32, 224)]


def plan(schedule=STEPWISE, epochs=239, optimizer="Momentum", sections=None, **sizes):
    cfg = {"epochs": epochs, "OPTIMIZER": {"name": optimizer, "learning_rate": schedule}, **(sections or {})}
    multiple, multigrid = sizes.pop("frame_multiple", 1), sizes.pop("multigrid", True)
    plain = plain_plan(cfg, Shape(8, 32, 224)._replace(**sizes))
    return cycling_plan(cfg, plain, multiple) if multigrid else plain


def shapes(of):
    return [(phase.batch_size, phase.frames, phase.crop) for phase in of.phases]


@pytest.mark.parametrize("schedule", [STEPWISE, COSINE])
def test_the_defaults_give_the_papers_plan(schedule):
    result = plan(schedule)
    assert [phase.end for phase in result.phases] == PAPER_ENDS
    assert shapes(result) == [*PAPER_SHAPES * 3, (8, 32, 224)]
    assert [phase.bn_splits for phase in result.phases[:4]] == [8, 4, 2, 1]
    assert result.phases[0].cycle == [(128, 8, 112), (64, 8, 158), (64, 8, 158)]
    assert result.phases[3].cycle == [(32, 32, 112), (16, 32, 158), (8, 32, 224)]
    assert (result.phase_at(72), result.phase_at(73)) == tuple(result.phases[:2])


def test_paddlevideos_config_gives_the_same_plan(shared):
    cfg = read_config(shared / "paddlevideo" / "configs" / "slowfast_multigrid.yaml")
    result = cycling_plan(cfg, plain_plan(cfg, Shape(8, 32, 224)))
    assert result.phases == plan().phases


def test_stepwise_rates_scale_with_the_batch_and_drop_in_mid_fine_tuning():
    expected = {0: 0.01, 17: 0.405, 34: 0.8, 73: 0.4, 157: 0.1, 158: 0.08, 328: 0.001, 342: 0.001, 343: 0.0001}
    schedule = plan().schedule
    assert {epoch: schedule.at(epoch, 0, 10) for epoch in expected} == pytest.approx(expected)


def test_a_cosine_per_sample_falls_steadily_to_zero():
    result = plan(COSINE, epochs=20)
    per_sample = [result.schedule.rate(epoch) / result.phase_at(epoch).batch_size for epoch in range(result.epochs + 1)]
    assert all(later < earlier for earlier, later in pairwise(per_sample))
    assert (per_sample[0], per_sample[-1]) == pytest.approx((0.1 / 8, 0))


def test_adamw_scales_by_the_root_of_the_batch_factor():
    assert plan(COSINE, optimizer="AdamW").schedule.at(0, 0, 1) == pytest.approx(0.1 * 8**0.5)


def test_either_cycle_can_be_turned_off():
    assert set(shapes(plan(sections={"MULTIGRID": {"LONG_CYCLE": False}}))) == {(8, 32, 224)}
    long_only = plan(sections={"MULTIGRID": {"SHORT_CYCLE": False}})
    assert [phase.cycle for phase in long_only.phases[:4]] == [[shape] for shape in PAPER_SHAPES]


@pytest.mark.parametrize("entry", [0.5, [0.5], [0, 1], [2, 1], {"values": [1, 1]}, ["half", 1]])
def test_a_wrong_long_cycle_is_refused(entry):
    with pytest.raises(ConfigError, match="long_cycle_factors"):
        plan(sections={"MULTIGRID": {"long_cycle_factors": [entry]}})


def test_a_short_run_of_small_clips_goes_through_the_long_cycle():
    result = plan(COSINE, epochs=8, frames=8, crop=32, batch_size=2)
    assert shapes(result) == [(16, 2, 23), (8, 4, 23), (4, 4, 32), (2, 8, 32), (2, 8, 32)]


@given(
    schedule=st.sampled_from(
        [STEPWISE, COSINE, 0.1, {"name": "PiecewiseDecay", "boundaries": [2], "values": [1, 0.1]}]
    ),
    epochs=st.integers(1, 120),
    groups=st.integers(1, 8),
    multiple=st.sampled_from([1, 4]),
    crop=st.integers(8, 256),
    batch_size=st.integers(1, 20),
)
def test_any_plan_is_sane(schedule, epochs, groups, multiple, crop, batch_size):
    frames = groups * multiple
    result = plan(schedule, epochs, frames=frames, crop=crop, batch_size=batch_size, frame_multiple=multiple)
    assert result.epochs == int(epochs * 1.5)
    assert all(start < end for start, end in pairwise([0, *(phase.end for phase in result.phases)]))
    assert shapes(result)[-1] == (batch_size, frames, crop)
    assert all(result.schedule.at(epoch, 0, 5) > 0 for epoch in range(result.epochs))
    for phase in result.phases:
        assert result.validates(phase.end - 1)
        for shape in phase.cycle:
            assert shape.batch_size % phase.bn_splits == 0 and shape.frames % multiple == 0
            assert min(2, frames) <= shape.frames <= frames and min(16, crop) <= shape.crop <= crop


def test_plain_training_is_one_phase_that_validates_at_its_interval_and_its_end():
    result = plan(COSINE, epochs=7, sections={"val_interval": 3}, multigrid=False)
    assert [(phase.end, phase.cycle) for phase in result.phases] == [(7, [(8, 32, 224)])]
    assert [epoch for epoch in range(7) if result.validates(epoch)] == [2, 5, 6]
