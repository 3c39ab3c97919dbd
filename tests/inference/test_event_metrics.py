import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import linear_sum_assignment

from toolkit.inference.event_metrics import Truth, event_figures
from toolkit.inference.event_rules import Rule, untuned
from toolkit.inference.events import Event
from toolkit.loader.sources.timelines import Span, Timeline
from toolkit.target import Target


def figures(spans, events, seconds=3600, several=False, alarm=None, **timeline):
    """Each event is announced a second after its start."""
    found = [Event(start, end, id, "", 1, start + 1, ended) for start, end, id in events for ended in (False, True)]
    rule = Rule.of(untuned(1), Target.of(["a", "b"], multi_label=several).adjusted(alarms=alarm))
    result = event_figures([Timeline("v", seconds, tuple(Span(*span) for span in spans), **timeline)], [found], rule)
    return result | result["events"]


def test_a_worked_example():
    found = figures(
        [(10, 20, 0), (30, 40, 1), (50, 60, 0), (70, 80, 0)],
        [(12, 22, 0), (30, 40, 0), (50, 52, 0), (74, 80, 0), (100, 110, 1)],
        seconds=1800,
    )
    assert found["time_accuracy"] == (8 + 2 + 6) / 40
    assert found["event_f1"] == pytest.approx(2 * 2 / (4 + 5), abs=1e-6)
    assert (found["false_alarms_per_hour"], found["recall"]) == (4, 0.75)
    assert (found["alarm_delay"], found["longest_delay"]) == (3, 5)
    assert found["per_class"]["b"]["f1"] == 0


def test_matching_is_one_to_one_at_the_stated_overlap():
    assert figures([(0, 10, 0)], [(0, 4, 0), (5, 10, 0)])["matched"] == 1
    assert figures([(0, 4, 0), (5, 10, 0)], [(0, 10, 0)])["matched"] == 1
    assert [figures([(0, 10, 0)], [(0, end, 0)])["matched"] for end in (2.9, 3)] == [0, 1]


def test_an_alarm_that_never_stops_is_false_and_catches_nothing():
    found = figures([(100, 102, 0), (200, 202, 0)], [(0, 3600, 0)])
    assert (found["false_alarms"], found["recall"], found["event_f1"]) == (1, 0, 0)


def test_unlabelled_time_counts_for_nothing_when_nobody_has_looked():
    spans, events = [(100, 110, 0)], [(0, 200, 0), (300, 310, 1)]
    found = figures(spans, events, complete=False)
    assert (found["event_f1"], found["false_alarms"], found["recall"]) == (1, 0, 1)
    assert found["hours"] == pytest.approx(10 / 3600, abs=1e-6)
    assert figures(spans, events, complete=False, quiet=((305, 320),))["false_alarms"] == 1


def test_with_several_labels_a_moment_is_right_only_if_all_are():
    spans, events = [(0, 10, 0), (5, 10, 1)], [(0, 10, 0), (3, 8, 1)]
    assert figures(spans, events, several=True)["time_accuracy"] == 0.6


def test_only_the_alarm_classes_are_counted():
    found = figures([(0, 10, 0), (20, 30, 1)], [(20, 30, 1)], alarm=["b"])
    assert (found["time_accuracy"], found["event_f1"], list(found["per_class"])) == (1, 1, ["b"])


def test_nothing_labelled_and_nothing_found_gives_no_figure_rather_than_a_perfect_one():
    found = figures([], [])
    assert (found["time_accuracy"], found["event_f1"], found["false_alarms_per_hour"]) == (None, None, 0)


stretches = st.lists(st.integers(0, 40), unique=True, max_size=14).map(
    lambda edges: np.reshape(sorted(edges)[: len(edges) // 2 * 2], (-1, 2)).astype(float)
)


@given(stretches, stretches)
def test_as_many_are_matched_as_by_the_best_assignment(ranges, events):
    common = (np.minimum(ranges[:, None, 1], events[:, 1]) - np.maximum(ranges[:, None, 0], events[:, 0])).clip(0)
    close = common >= 0.3 * (np.diff(ranges) + np.diff(events).T - common) - 1e-9
    counts = Truth([Timeline("v", 40, tuple(Span(*span, 0) for span in ranges))], 1).counts(0, events)
    assert counts.matched == close[linear_sum_assignment(close, maximize=True)].sum()
    assert (counts.covered, counts.stray) == (common.sum(), np.diff(events).sum() - common.sum())
