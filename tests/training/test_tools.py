"""DEBUG, the profiler, TensorBoard and to_static."""

import json
import struct

import numpy as np
import paddle
import pytest

from toolkit import ConfigError, build_model, get_config
from toolkit.errors import JobError
from toolkit.modeling.weights.files import write_weights
from toolkit.training import tensorboard
from toolkit.training.to_static import compile_backbones

from support.tiny import read_metrics
from support.training import difference, last_weights, train


def test_debug_names_the_first_layer_with_a_nan(config, tmp_path):
    train(config, tmp_path / "source", max_iters=1)
    weights = last_weights(tmp_path / "source")
    weights["backbone.conv.weight"] = np.full((8, 8, 3, 3), 3e38, "float32")
    write_weights(tmp_path / "bad.pdparams", weights, {})
    with pytest.raises(JobError, match=r"output of backbone\.conv \(Conv2D\), at epoch 1, step 1.*\d\.mp4"):
        train(config, tmp_path / "run", "DEBUG.check_nan=true", weights=tmp_path / "bad.pdparams")


def test_debug_dumps_chosen_arrays_with_the_samples_paths(config, tmp_path):
    train(config, tmp_path, "epochs=1", "DEBUG={dump_interval: 2, outputs: [head], parameters: ['*.stem.*']}")
    dumps = sorted((tmp_path / "debug").iterdir())
    assert [path.name for path in dumps] == ["epoch_00001_step_000001.npz", "epoch_00001_step_000003.npz"]
    with np.load(dumps[0]) as dump:
        stem = {"parameter/backbone.stem.weight", "parameter/backbone.stem.bias"}
        assert set(dump) == {"version", "paths", "output/head", *stem}
        assert dump["output/head"].shape == (4, 3)
        assert [path.endswith(".mp4") for path in dump["paths"]] == [True] * 4


def test_the_profiler_traces_its_steps_and_can_end_the_run(config, tmp_path, capsys):
    train(config, tmp_path / "ends", profiler_options="batch_range=[2, 4]; exit_on_finished=True;")
    (trace,) = (tmp_path / "ends" / "profile").iterdir()
    assert any("tanh_grad" in event.get("name", "") for event in json.loads(trace.read_text())["traceEvents"])
    assert "tanh" in capsys.readouterr().out
    assert len(read_metrics(tmp_path / "ends")) == 1

    train(config, tmp_path / "ends", resume=True)
    train(config, tmp_path / "goes_on", profiler_options="batch_range=[1,2]")
    assert difference(tmp_path / "ends", tmp_path / "goes_on") == 0


def test_tensorboard_gets_the_metrics(config, tmp_path):
    event_pb2 = pytest.importorskip("tensorboardX.proto.event_pb2")
    train(config, tmp_path, "tensorboard=true")
    (path,) = (tmp_path / "tensorboard").iterdir()
    data, losses = path.read_bytes(), {}
    while data:
        (length,) = struct.unpack_from("<Q", data)
        event, data = event_pb2.Event.FromString(data[12 : 12 + length]), data[16 + length :]
        losses.update((event.step, value.simple_value) for value in event.summary.value if value.tag == "train_loss")
    assert losses == pytest.approx({row["epoch"]: row["train_loss"] for row in read_metrics(tmp_path)})


def test_without_tensorboardx_the_error_gives_the_install_command(config, tmp_path, monkeypatch):
    monkeypatch.setattr(tensorboard, "find_spec", lambda name: None)
    with pytest.raises(ConfigError, match="pip install"):
        train(config, tmp_path, "tensorboard=true")


class LooksAtValues(paddle.nn.Layer):
    def forward(self, x):
        return x * np.median(x.numpy()).item()


def test_a_model_that_cannot_be_compiled_is_a_clear_error(config):
    model = build_model(get_config(config).MODEL)
    model.backbone = LooksAtValues()
    compile_backbones(model)
    with pytest.raises(ConfigError, match=r"cannot compile LooksAtValues.*to_static: false"):
        model.backbone(paddle.ones([2]))
