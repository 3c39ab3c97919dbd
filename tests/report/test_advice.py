import html
import re

import pytest

from toolkit.report.advice import Standing, advice_part
from toolkit.report.groups import GroupScore
from toolkit.report.of_fit import outlook

from support.reports import evaluation_from, findings_of

GOOD = {(0, 0): 96, (0, 1): 4, (1, 1): 96, (1, 0): 4}
FAIR = {(0, 0): 70, (0, 1): 30, (1, 1): 70, (1, 0): 30}
FLAT = [(100, 0.7), (200, 0.7)]


def fit(**changes):
    return findings_of(evaluation_from(FAIR).predictions, **{"suspects": [], **changes})


def steps(counts, names="ab", **known):
    """The actions, without the last one that every report has."""
    page = advice_part(Standing(evaluation_from(counts, names).predictions, "validation", **known))
    return [html.unescape(action) for action in re.findall("<li><b>(.*?)</b>", page)][:-1]


@pytest.mark.parametrize(
    ("counts", "known", "expected"),
    [
        (GOOD, {"training": {"train_top1": 1.0}}, []),
        (FAIR, {"training": {"train_top1": 1.0}}, ["Reduce overfitting."]),
        (FAIR, {"training": {"train_top1": 0.72}}, ["Let it learn more."]),
        (FAIR, {"training": {"train_top1": 0.72}, "still_rising": True}, ["Train for longer."]),
        (GOOD, {"unreadable": 2}, ["Repair or remove the unreadable files."]),
        (FAIR, {"findings": fit()}, ["Add training samples."]),
        (FAIR, {"findings": fit(learning_curve=FLAT)}, ["Give it more time."]),
        (GOOD, {"findings": fit(learning_curve=FLAT, suggested_group="(p1)")}, ["Keep groups apart."]),
        (
            FAIR,
            {"findings": fit(estimate={"top1": 0.95, "low": 0.9})},
            ["Find out how the validation set differs.", "Add training samples."],
        ),
        ({(0, 0): 180, (1, 1): 8, (1, 0): 12}, {}, ["Add samples of 'b'."]),
        ({(0, 0): 4, (1, 1): 4}, {}, ["Score more samples."]),
        (GOOD, {"groups": [GroupScore("x", "", 180, 180), GroupScore("y", "", 12, 20)]}, ["Look at the group 'y'."]),
        (GOOD, {"groups": [GroupScore("x", "", 100, 140), GroupScore("y", "", 1, 2)]}, []),
    ],
)
def test_each_step_follows_from_the_numbers(counts, known, expected):
    assert steps(counts, **known) == expected


def test_the_most_confused_pair_and_a_class_without_samples():
    assert steps(GOOD, "abc") == ["Look at 'a' and 'b'.", "Score every class."]


def test_a_suggested_pattern_is_quoted_for_the_shell():
    standing = Standing(None, "", findings=fit(suggested_group=r"(person\d+)"))
    assert r"--group '(person\d+)'" in html.unescape(advice_part(standing))


@pytest.mark.parametrize(
    ("curve", "helps"),
    [
        ([(50, 0.5), (100, 0.6), (190, 0.7), (200, 0.7)], "yes"),
        ([(50, 0.3), (100, 0.7), (200, 0.7)], "no"),
        ([(100, 0.68), (200, 0.7)], "unknown"),
        ([(100, 0.9), (200, 0.99)], "no"),
        ([(200, 0.7)], "unknown"),
    ],
)
def test_the_outlook_is_read_from_the_last_doubling(curve, helps):
    assert outlook(fit(learning_curve=curve)).helps == helps


def test_the_background_is_not_advised_on_as_a_class():
    counts = {(0, 0): 200, (1, 1): 200, (2, 2): 20, (2, 0): 20}
    page = advice_part(Standing(evaluation_from(counts, ["a", "b", "(background)"]).predictions, "validation"))
    assert "ranges cover" in page and "merge" not in page and "Add samples of" not in page
