import numpy as np
import pytest

from toolkit.solver.ridge import fit_classifier, in_turns, left_out_scores


def blobs(rng, labels, centres, noise=1.0):
    return centres[labels] + noise * rng.normal(size=(len(labels), centres.shape[1]))


def probabilities(classifier, features):
    odds = np.exp(features @ classifier.weight + classifier.bias)
    return odds / odds.sum(axis=1, keepdims=True)


@pytest.mark.parametrize("views", [1, 2])
def test_the_closed_form_equals_really_leaving_each_sample_out(views):
    rng = np.random.default_rng(0)
    rows, targets = rng.normal(size=(7 * views, 5)), rng.normal(size=(7 * views, 3))
    for penalty, scores in left_out_scores(rows, targets, samples=7):
        for sample in range(7):
            kept = np.arange(7 * views) // views != sample
            fit = np.linalg.solve(rows[kept].T @ rows[kept] + penalty * np.eye(5), rows[kept].T @ targets[kept])
            np.testing.assert_allclose(scores[sample], rows[sample * views] @ fit, atol=1e-8)


def test_mirror_images_are_refused_when_they_swap_classes_and_used_when_they_teach():
    rng = np.random.default_rng(0)
    labels, centres = np.arange(40) % 2, rng.normal(size=(2, 30))
    swapping = np.stack([blobs(rng, labels, centres), blobs(rng, 1 - labels, centres)], axis=1)
    assert not fit_classifier(swapping, labels, 2, {"all": 30}).choice.mirrors
    labels, faces = np.arange(20) // 2, rng.normal(size=(20, 30))
    # Each class was seen once facing each way, and the two ways look nothing alike.
    teaching = np.stack([blobs(rng, np.arange(20), faces, 0.2), blobs(rng, np.arange(20) ^ 1, faces, 0.2)], axis=1)
    choice = fit_classifier(teaching, labels, 10, {"all": 30}).choice
    assert (choice.mirrors, choice.accuracy) == (True, 1.0)


@pytest.mark.parametrize("telling", ["first", "second"])
def test_the_stream_that_tells_the_class_gets_the_weight(telling):
    rng = np.random.default_rng(1)
    labels = np.arange(60) % 3
    parts = [blobs(rng, labels, rng.normal(size=(3, 20))), 100 * rng.normal(size=(60, 20))]
    features = np.hstack(parts if telling == "first" else parts[::-1])[:, None]
    assert fit_classifier(features, labels, 3, {"first": 20, "second": 20}).choice.shares[telling] >= 0.8


@pytest.mark.parametrize("count", [60, 900])
def test_probabilities_are_calibrated_on_unseen_samples(count):
    rng = np.random.default_rng(2)
    centres, labels, unseen = 0.2 * rng.normal(size=(3, 80)), np.arange(count) % 3, np.arange(3000) % 3
    classifier = fit_classifier(blobs(rng, labels, centres)[:, None], labels, 3, {"all": 80})
    scores = probabilities(classifier, blobs(rng, unseen, centres))
    assert scores.max(axis=1).mean() == pytest.approx((scores.argmax(axis=1) == unseen).mean(), abs=0.1)


def test_a_class_of_five_is_not_drowned_by_one_of_two_hundred():
    rng = np.random.default_rng(3)
    centres, labels = 0.8 * rng.normal(size=(2, 20)), np.array([0] * 200 + [1] * 5)
    classifier = fit_classifier(blobs(rng, labels, centres)[:, None], labels, 2, {"all": 20})
    assert probabilities(classifier, blobs(rng, np.ones(500, int), centres)).argmax(axis=1).mean() > 0.8


def test_one_sample_a_class_and_a_constant_stream_still_give_a_classifier():
    features = np.hstack([np.eye(3), np.ones((3, 4))])
    classifier = fit_classifier(features[:, None], np.arange(3), 3, {"first": 3, "second": 4})
    assert probabilities(classifier, features).argmax(axis=1).tolist() == [0, 1, 2]
    assert classifier.choice.accuracy is None


def test_classes_take_turns():
    labels = np.array([0] * 6 + [1] * 2 + [2])
    order = in_turns(labels, np.random.default_rng(0))
    assert (sorted(order), labels[order].tolist()) == (list(range(9)), [0, 1, 2, 0, 1, 0, 0, 0, 0])


def test_what_varies_within_a_clip_is_not_taken_for_the_class():
    rng = np.random.default_rng(4)
    nuisance, classes = np.split(np.linalg.qr(rng.normal(size=(40, 12)))[0].T, [8])

    def frames(labels):
        centres = classes[labels][:, None] + 0.1 * rng.normal(size=(len(labels), 1, 40))
        return centres + 3 * rng.normal(size=(len(labels), 8, 8)) @ nuisance

    labels, unseen = np.arange(8) % 4, np.arange(400) % 4
    clips, tests = frames(labels), frames(unseen).mean(axis=1)
    means = clips.mean(axis=1, keepdims=True)
    fits = [
        fit_classifier(means, labels, 4, {"all": 40}, wobbles) for wobbles in ({}, {"all": np.vstack(clips - means)})
    ]
    blind, told = ((probabilities(fit, tests).argmax(axis=1) == unseen).mean() for fit in fits)
    assert told > blind + 0.1
