import pytest

from toolkit import get_config
from toolkit.solver.growing import growing_plan
from toolkit.solver.plan import Shape, plain_plan
from toolkit.tasks.dry_run import dry_run
from toolkit.training.planning import plans_of


def plans(*overrides):
    return plans_of(get_config("tsm_r18", overrides), multigrid=True, train_dali=False)


def phases(plan):
    return [(phase.end, *phase.cycle[-1]) for phase in plan.phases]


def test_a_small_set_keeps_its_batches_and_gets_more_updates():
    plan = plans("epochs=20").for_data(500, group=1)
    assert phases(plan) == [(20, 4, 4, 96), (26, 4, 8, 128)]
    assert sorted(plan.validation_epochs) == [19, 21, 23, 25]


def test_the_rates_are_the_plain_runs_from_warm_up_to_end():
    choices = plans("epochs=20")
    retimed, plain = choices.for_data(500, group=1).schedule, choices.plain.schedule
    rates = [retimed.at(epoch, step, 2) for epoch, step in ((0, 0), (0, 1), (20, 0), (23, 0), (26, 0))]
    assert rates == pytest.approx([plain.rate(epoch) for epoch in (0, 0.275, 11, 15.5, 20)])


def test_the_last_shape_keeps_fifty_updates():
    assert phases(plans("epochs=12").for_data(40, group=1)) == [(12, 4, 4, 96), (17, 4, 8, 128)]


@pytest.mark.parametrize(
    ("own", "multiple", "early"),
    [
        ((1, 224), 1, [(10, 1, 112)]),
        ((8, 32), 1, [(7, 4, 32)]),
        ((4, 48), 1, [(7, 4, 36)]),
        ((12, 64), 4, [(8, 8, 48)]),
        ((4, 32), 1, []),
    ],
)
def test_a_clip_gives_up_only_what_it_can_spare(own, multiple, early):
    plain = plain_plan({"epochs": 10, "OPTIMIZER": {"learning_rate": 0.1}}, Shape(2, *own))
    *small, last = growing_plan(plain, 100, multiple).phases
    assert [(phase.end, phase.frames, phase.crop) for phase in small] == early
    assert (last.frames, last.crop) == own


@pytest.mark.parametrize(("epochs", "samples"), [(1, 5000), (6, 30)])
def test_it_says_where_it_cannot_help(epochs, samples, caplog):
    choices = plans(f"epochs={epochs}")
    assert choices.for_data(samples, group=1) is choices.plain
    assert "cannot help" in caplog.text


def test_the_cycles_need_a_large_set_and_enough_updates():
    kinds = [plans().for_data(samples, group).kind for samples, group in ((5000, 1), (30_000, 1), (30_000, 64))]
    assert kinds == ["growing", "cycles", "growing"]


def test_a_stated_plan_and_a_resumed_one_stand():
    assert plans("MULTIGRID.epoch_factor=1.5").for_data(500, 1).kind == "cycles"
    assert plans().for_data(500, 1, resumed="cycles").kind == "cycles"
    assert plans().for_data(30_000, 1, resumed="growing").kind == "growing"


def test_a_dry_run_shows_both_plans():
    text = dry_run(get_config("quickstart"), multigrid=True)
    assert "epochs 1-15: batch x frames x crop 16 x 4 x 36;" in text and "128 x 2 x 34" in text
