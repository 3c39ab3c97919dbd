import logging

import numpy as np
import pytest

from toolkit.exporting import compiled
from toolkit.inference.engine import GraphNetwork
from toolkit.inference.runners import Outputs
from toolkit.modeling.build import build_model
from toolkit.modeling.cpu import onednn

from support.evaluated import engine_of, evaluation_of, saved_model
from support.tiny import tiny_config


class Run:
    def __init__(self, folder, gain=8.0):
        ten_crops = "PIPELINE.test.transform.1={TenCrop: {target_size: 32}}"
        self.cfg = tiny_config(folder, "DATASET.test_batch_size=3", ten_crops, train=3, valid=7)
        self.model = saved_model(self.cfg, folder / "tiny.pdparams", gain)

    def predictions(self, compile_test, samples=7):
        engine = compiled.fastest_engine(engine_of(self.model, self.cfg), compile_test, samples)
        return evaluation_of(engine, self.cfg).predictions

    def assert_as_eager(self, compile_test=True):
        found, expected = self.predictions(compile_test), self.predictions(False)
        assert found.predicted.tolist() == expected.predicted.tolist()
        assert found.scores == pytest.approx(expected.scores, abs=1e-4)


def use_graph(monkeypatch, distort):
    """Stand in for oneDNN with the eager model, its scores put through `distort`. Returns the list of its calls."""
    calls = []

    def compile_graph(model, eager, inputs, sample):
        def graph(samples):
            calls.append(len(samples))
            return Outputs(None, distort(eager.network.scores(samples[:, 0], inputs)), None)

        return GraphNetwork(graph, gives_probabilities=False)

    monkeypatch.setattr(compiled, "compile_graph", compile_graph)
    return calls


def test_the_real_graph_predicts_what_the_eager_model_does(tmp_path, caplog):
    with caplog.at_level(logging.INFO, "toolkit"):
        Run(tmp_path).assert_as_eager()
    assert "Compiling" in caplog.text and "eagerly" not in caplog.text


@pytest.mark.parametrize(
    ("setting", "samples", "graph_seconds", "compiles"),
    [
        ("auto", 7, 0.5, False),
        ("auto", 700, 0.5, True),
        ("auto", 700, 2, False),
        (True, 7, 2, True),
        (False, 700, 0.5, False),
    ],
)
def test_the_graph_is_used_only_where_it_pays(tmp_path, monkeypatch, setting, samples, graph_seconds, compiles):
    calls, timings = use_graph(monkeypatch, lambda scores: scores), iter([1.0, graph_seconds])
    monkeypatch.setattr(compiled, "_seconds", lambda work: (work(), next(timings))[1])
    Run(tmp_path).predictions(setting, samples)
    assert (sum(calls) >= 70) == compiles


def test_a_resnet_is_left_eager(tmp_path, monkeypatch):
    if onednn.library() is None:
        pytest.skip("this build of Paddle has no oneDNN library")
    monkeypatch.setattr(compiled, "compile_graph", lambda *_: pytest.fail("it was compiled"))
    cfg = tiny_config(tmp_path, train=3, valid=3, resnet=True)
    model = build_model(cfg.MODEL, pretrained=False)
    engine = compiled.fastest_engine(engine_of(model, cfg), "auto", samples=10**9)
    assert evaluation_of(engine, cfg).metrics["samples"] == 3


def test_a_model_that_does_not_compile_runs_eagerly(tmp_path, monkeypatch):
    monkeypatch.setattr(compiled, "compile_graph", lambda *_: None)
    Run(tmp_path).assert_as_eager()


def test_a_graph_that_fails_midway_is_dropped(tmp_path, monkeypatch, caplog):
    def fail_later(scores):
        if len(calls) > 1:
            raise OSError("could not create a primitive")
        return scores

    calls = use_graph(monkeypatch, fail_later)
    Run(tmp_path).assert_as_eager()
    assert len(calls) == 2 and "could not create a primitive" in caplog.text


@pytest.mark.parametrize("error", [1e-5, np.nan])
def test_the_eager_model_decides_ties_and_non_finite_scores(tmp_path, monkeypatch, error):
    use_graph(monkeypatch, lambda scores: scores + np.array([0, 0, error]))
    Run(tmp_path, gain=0).assert_as_eager()
