import numpy as np
import pytest

from toolkit.fitting.folds import folds_of, groups_by, learnable, near_copies, scenes_of, suggested_pattern

LABELS, PEOPLE, TAKES = np.mgrid[:3, :6, :4].reshape(3, -1)


def likeness(by_person):
    rng = np.random.default_rng(0)
    points = rng.normal(size=(3, 30))[LABELS] + by_person * rng.normal(size=(6, 30))[PEOPLE] + rng.normal(size=(72, 30))
    distances = np.square(points[:, None] - points).sum(axis=2)
    return np.exp(-0.5 * distances / distances.mean())


def named(form):
    rows = enumerate(zip(LABELS, PEOPLE, TAKES, strict=True))
    return [
        f"/data/class{label}/" + form.format(n=n, label=label, person=person, take=take)
        for n, (label, person, take) in rows
    ]


@pytest.mark.parametrize(
    ("form", "by_person"),
    [
        ("person{person}_{n}.mp4", 0),
        ("day{take}_subject{person}.mp4", 0),
        ("a0{label}_s0{person}_e0{take}.avi", 0),
        ("a{label}s{person}e{take}.avi", 0),
        ("{take}-{person}.mp4", 1),
        ("{person}/{n}.mp4", 1),
    ],
)
def test_the_suggested_pattern_finds_the_people(form, by_person):
    pattern = suggested_pattern(named(form), LABELS, likeness(by_person))
    assert np.unique(groups_by(pattern, named(form)), return_inverse=True)[1].tolist() == PEOPLE.tolist()


@pytest.mark.parametrize(
    "form", ["{n}.mp4", "IMG_{n}.jpg", "clip{person}{take}.mp4", "{take}-{person}.mp4", "kind{label}_{n}.mp4"]
)
def test_other_names_suggest_nothing(form):
    assert suggested_pattern(named(form), LABELS, likeness(0)) is None


def test_a_source_stays_in_one_fold_and_many_share_ten():
    groups = np.arange(72) // 2
    folds = folds_of(named("{n}"), LABELS, groups, by_source=True)
    assert (folds[::2] == folds[1::2]).all() and set(np.bincount(folds)) == {6, 8} and folds.max() == 9


def test_without_sources_a_class_is_cut_into_runs_by_number():
    names = [f"{number}.mp4" for number in (10, 9, 8, 7, 6, 5, 4, 3, 2, 1)]
    assert folds_of(names, np.zeros(10, int), np.arange(10), by_source=False).tolist() == [4, 4, 3, 3, 2, 2, 1, 1, 0, 0]


def test_near_copies_stay_together_unless_the_whole_class_is_alike():
    alike = likeness(0)
    alike[:16, :16] = alike[60, 3] = 0.99
    parts, apart = near_copies(alike[:, :50], LABELS)
    assert len({*parts[:16], parts[60]}) == 1 and len(set(parts)) == 56 and not apart
    alike[24:48, 24:48] = 0.99
    parts, apart = near_copies(alike[:, :50], LABELS)
    assert len(set(parts)) == 56 and apart


def test_a_class_within_one_fold_cannot_be_judged():
    assert learnable(np.array([0, 0, 1, 1, 2]), np.array([0, 1, 1, 1, 0])).tolist() == [True, True, False, False, False]


def test_a_scene_counts_only_if_it_gives_away_a_part_of_one_class():
    alike = np.full((72, 72), 0.5)
    alike[:18, :18] = alike[24:48, 24:48] = 0.9  # Most of a class, and all of one.
    alike[np.ix_([20, 21, 60, 61], [20, 21, 60, 61])] = 0.9
    scenes = scenes_of(alike, LABELS)
    assert np.flatnonzero(scenes >= 0).tolist() == list(range(18)) and len(set(scenes[:18])) == 1
