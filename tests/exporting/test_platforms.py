"""What a CPU can show of exporting on a GPU, and of running where Paddle has no oneDNN."""

import subprocess

import paddle
import pytest
from paddle import inference

from toolkit import Predictor
from toolkit.exporting import child, parts, write
from toolkit.runs.exports import open_export
from toolkit.tasks.export import export_model

from support.deployed import tiny_weights
from support.media import moving_frames


def test_the_reference_is_worked_out_on_the_cpu_and_the_gpu_is_given_back(tmp_path, monkeypatch):
    cfg, weights = tiny_weights(tmp_path)
    write.choose_device()
    devices = ["gpu:1"]
    monkeypatch.setattr(paddle.device, "get_device", lambda: devices[-1])
    monkeypatch.setattr(paddle.device, "set_device", devices.append)

    def trial(*_):
        raise InterruptedError(devices[-1])

    monkeypatch.setattr(parts, "Trial", trial)
    with pytest.raises(InterruptedError, match="cpu"):
        export_model(cfg, weights)
    assert devices[-1] == "gpu:1"


def test_a_graph_is_tried_where_no_gpu_can_stand_in_for_onednn(tmp_path, monkeypatch):
    seen = {}
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0,1")
    monkeypatch.setattr(subprocess, "run", lambda *_, env, **__: seen.update(env) or subprocess.CompletedProcess([], 0))
    child.in_fresh_process(child.run_trial, tmp_path, "paddle", True, seconds=1)
    assert seen["CUDA_VISIBLE_DEVICES"] == ""


@pytest.mark.slow
def test_a_wheel_without_onednn_runs_any_export_and_claims_nothing_in_its_own(tmp_path, monkeypatch):
    cfg, weights = tiny_weights(tmp_path)
    folder, frames = export_model(cfg, weights), moving_frames(8)
    assert open_export(folder)[1].onednn == paddle.base.core.is_compiled_with_onednn()
    monkeypatch.setattr(paddle.base.core, "is_compiled_with_onednn", lambda: False)
    monkeypatch.delattr(inference.Config, "set_onednn_cache_capacity", raising=False)
    assert Predictor(folder).probabilities(frames) == pytest.approx(Predictor(weights).probabilities(frames), abs=1e-4)
    assert not open_export(export_model(cfg, weights))[1].onednn
