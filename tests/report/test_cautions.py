import pytest

from toolkit.metrics.predictions import UNREADABLE
from toolkit.report.cautions import cautions

from support.reports import evaluation_from


def cautions_of(counts, names="abcdef"):
    return cautions(evaluation_from(counts, names).predictions)


def test_a_good_model_has_none_even_with_a_class_that_has_no_samples():
    assert cautions_of({(0, 0): 18, (0, 1): 2, (1, 1): 10, (1, 0): 10}) == []


def test_a_high_accuracy_that_only_reflects_the_largest_class():
    guess, missed = cautions_of({(1, 1): 95, (0, 1): 5})
    assert "is no better than always guessing the largest class, 'b'" in guess and "95 of 100" in guess
    assert missed == "The model misses most of the class 'a' (it finds 0 of 5)."


@pytest.mark.parametrize(("scale", "doubted"), [(1, True), (10, False)])
def test_a_lead_counts_only_if_chance_cannot_explain_it(scale, doubted):
    said = cautions_of({(0, 0): 6 * scale, (0, 1): 4 * scale, (1, 1): 6 * scale, (1, 0): 4 * scale})
    assert ["can be chance" in sentence for sentence in said] == [True] * doubted


def test_samples_of_one_class_prove_nothing():
    assert "no sample of any other class" in cautions_of({(0, 0): 50})[0]


def test_unreadable_samples_are_not_held_against_the_model():
    assert cautions_of({(0, 0): 20, (1, 1): 20, (1, UNREADABLE): 30}) == []
    assert cautions_of({(0, UNREADABLE): 3}) == []


def test_many_missed_classes_make_one_printable_sentence_with_the_worst_first():
    counts = {(0, 0): 20, (1, 1): 1} | {(id, 0): id + 1 for id in range(1, 6)}
    sentence = cautions_of(counts, [*"abcde", "f\x1b\n"])[-1]
    assert sentence.startswith("The model misses most of 5 classes: 'f") and sentence.endswith("and 2 more.")
    assert sentence.isprintable()
