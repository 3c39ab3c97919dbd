import json
import shutil
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest

from toolkit import ConfigError, Predictor, WeightsError
from toolkit.cli import main
from toolkit.config.node import plain
from toolkit.errors import JobError
from toolkit.exporting import graph, write
from toolkit.inference.runners import open_runner
from toolkit.loader.media.source import ArraySource
from toolkit.runs import exports
from toolkit.runs.exports import open_export
from toolkit.runs.lock import holding
from toolkit.tasks.export import export_model

from support.deployed import THREE_VIEWS, assert_agrees, needs_converter, predictions_in, scores_of_test, tiny_weights
from support.media import moving_frames
from support.tiny import ROOT, main_command, run_main

pytestmark = needs_converter

GRAPHS = ("model.json", "model.onnx")


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """PP-TSM, for its leaky ReLU."""
    return tiny_weights(tmp_path_factory.mktemp("run"), *THREE_VIEWS, "MODEL.backbone.name=ResNetTweaksTSM")


@pytest.fixture(scope="module")
def folder(run):
    before = plain(run[0])
    export_model(*run, "paddle")
    assert plain(run[0]) == before
    return export_model(*run, "onnx")


@pytest.fixture
def copy(folder, tmp_path):
    return shutil.copytree(folder, tmp_path / "export")


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_both_formats_share_a_folder_and_agree_with_test(run, folder):
    assert set(contents(folder)) == {*GRAPHS, "model.pdiparams", "reelkit_paddle.json", "reelkit_onnx.json"}
    tested, frames = scores_of_test(*run), moving_frames(8)
    for name in GRAPHS:
        predictor = Predictor(folder / name)
        assert_agrees(predictor, tested)
        np.testing.assert_allclose(predictor.embed(frames), Predictor(run[1]).embed(frames), atol=1e-5)


@pytest.mark.parametrize("format", ["paddle", "onnx"])
def test_the_graph_alone_takes_raw_pixels_in_any_batch(run, folder, format):
    clips = [moving_frames(8, seed=seed) for seed in range(5)]
    eager = Predictor(run[1])
    views = np.stack([eager._preprocessing.clip(ArraySource(clip)).pixels for clip in clips])
    assert (views.dtype, views.shape) == (np.uint8, (5, 3, 4, 32, 32, 3))
    expected = [eager.probabilities(clip) for clip in clips]
    np.testing.assert_allclose(open_runner(folder, format)(views).probabilities, expected, atol=1e-5)


@pytest.mark.parametrize("name", GRAPHS)
def test_threads_may_share_an_export(folder, name):
    predictor, clips = Predictor(folder / name), [moving_frames(8, seed=seed) for seed in range(12)]
    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(predictor.predict, clips)) == [predictor.predict(clip) for clip in clips]


def test_onnx_prediction_does_not_import_paddle(run, folder):
    clip = run[1].parent / "data" / "val" / "red" / "2.mp4"
    program = "import sys; from toolkit.cli import main; sys.exit(main(sys.argv[1:]) or 'paddle' in sys.modules)"
    command = [sys.executable, "-c", program, "--predict", clip, "-w", folder, "--json"]
    answer = subprocess.run(command, cwd=ROOT, capture_output=True, check=True)
    assert json.loads(answer.stdout)["top"] == Predictor(folder).predict(clip)


def test_paddle_prints_nothing_among_the_results(run, folder):
    assert open_export(folder / "model.json")[1].onednn
    done = run_main("--predict", run[1].parent / "data" / "val", "-w", folder / "model.json", "--json")
    assert len([json.loads(line) for line in done.stdout.splitlines()]) == 6


def test_a_folder_means_its_newest_graph_that_can_run(folder, monkeypatch):
    assert open_export(folder)[1].format == "onnx"
    monkeypatch.setattr(exports, "can_run", lambda format: format == "paddle")
    assert open_export(folder)[1].format == "paddle"
    with pytest.raises(ConfigError, match="pip install onnxruntime"):
        open_export(folder / "model.onnx")


def test_a_wrong_graph_is_refused_and_the_earlier_export_stays(run, copy, monkeypatch):
    def trace_without_normalising(deployed, *arguments, trace=graph.trace):
        trace(graph.Deployed(deployed.model, replace(deployed.inputs, mean=(0, 0, 0))), *arguments)

    monkeypatch.setattr(graph, "trace", trace_without_normalising)
    cfg, before = run[0].copy(), contents(copy)
    cfg.output_dir = str(copy.parent)
    with pytest.raises(JobError, match="disagrees with the model"):
        export_model(cfg, run[1], "onnx")
    assert contents(copy) == before


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("model.onnx", lambda data: data[:-9], "model.onnx is damaged"),
        ("reelkit_onnx.json", lambda data: data[:99], "cannot be read"),
        ("reelkit_onnx.json", lambda data: data + b" " * 2**24, "over the limit of 16 MiB"),
        ("reelkit_onnx.json", lambda data: b"[]", "is damaged"),
        ("reelkit_onnx.json", lambda data: data.replace(b'"format_version": 1', b'"format_version": 3'), "Upgrade"),
    ],
)
def test_a_damaged_export_is_refused(copy, name, change, message):
    (copy / name).write_bytes(change((copy / name).read_bytes()))
    with pytest.raises(WeightsError, match=message):
        Predictor(copy)


def test_missing_files_are_named(copy, tmp_path):
    with pytest.raises(WeightsError, match="is not an export"):
        Predictor(tmp_path)
    (copy / "model.onnx").unlink()
    with pytest.raises(WeightsError, match="Copy the whole export folder"):
        Predictor(copy)


def test_overrides_may_change_the_views_but_not_what_the_graph_fixes(run, folder):
    one_view, frames = ["PIPELINE.test.transform.1={CenterCrop: {target_size: 32}}"], moving_frames(8)
    expected = Predictor(run[1], overrides=one_view).probabilities(frames)
    np.testing.assert_allclose(Predictor(folder, overrides=one_view).probabilities(frames), expected, atol=1e-5)
    with pytest.raises(WeightsError, match="frame count is fixed"):
        Predictor(folder, overrides=["PIPELINE.test.sample.num_seg=8"])
    with pytest.raises(ConfigError, match="no MODEL to override"):
        Predictor(folder, overrides=["MODEL.head.num_classes=2"])


def test_stored_imports_run_only_when_needed_and_trusted(copy, tmp_path):
    code, ran, stored = tmp_path / "ops.py", tmp_path / "ran", json.loads((copy / "reelkit_onnx.json").read_text())
    code.write_text(
        f"from toolkit import PIPELINES\nopen({str(ran)!r}, 'w').close()\n"
        "@PIPELINES.register()\nclass KeepForExport:\n    def __call__(self, results):\n        return results\n"
    )
    stored["config"]["imports"] = [str(code)]
    (copy / "reelkit_onnx.json").write_text(json.dumps(stored))
    expected = Predictor(copy).probabilities(moving_frames(8))
    stored["config"]["PIPELINE"]["test"]["transform"].insert(0, {"KeepForExport": {}})
    (copy / "reelkit_onnx.json").write_text(json.dumps(stored))
    with pytest.raises(ConfigError, match="--trust_imports"):
        Predictor(copy)
    assert not ran.exists()
    np.testing.assert_allclose(Predictor(copy, trust_imports=True).probabilities(moving_frames(8)), expected, atol=1e-3)


@pytest.mark.parametrize(("version", "advice"), [((3, 12), "pip install paddle2onnx"), ((3, 13), "3.10 to 3.12")])
def test_a_missing_converter_is_explained(run, monkeypatch, version, advice):
    monkeypatch.setattr(write, "find_spec", lambda name: name != "paddle2onnx")
    monkeypatch.setattr(sys, "version_info", version)
    with pytest.raises(ConfigError, match=advice):
        export_model(*run, "onnx")


@pytest.mark.parametrize("name", GRAPHS)
def test_an_export_is_tested_as_it_is_served(run, copy, name):
    (copy.parent / "config.yaml").touch()
    assert main(["--test", "-w", str(copy / name)]) == 0
    tested = predictions_in(copy.parent)
    assert len(tested) == 6
    assert_agrees(Predictor(copy / name), tested)


@pytest.mark.parametrize("mode", ["--test", "--export"])
def test_a_folder_that_is_no_export_is_refused_by_name(tmp_path, capsys, mode):
    assert main([mode, "-w", str(tmp_path)]) == 2
    assert f"{tmp_path} is not an export" in capsys.readouterr().err


def test_a_graph_that_names_a_file_is_refused(copy):
    program, stored = (json.loads((copy / name).read_text()) for name in ("model.json", "reelkit_paddle.json"))
    saving = {"#": "1.save_combine", "A": [{"N": "file_path", "AT": {"#": "0.a_str", "D": str(copy / "written")}}]}
    program["program"]["regions"][0]["blocks"][0]["ops"].append(saving)
    (copy / "model.json").write_text(json.dumps(program))
    (copy / "reelkit_paddle.json").write_text(json.dumps(stored | {"sha256": exports.checksums(copy, "paddle")}))
    with pytest.raises(WeightsError, match="reads or writes a file"):
        Predictor(copy / "model.json")


def test_a_folder_that_is_in_use_takes_no_export(run, tmp_path):
    cfg = run[0].copy()
    cfg.output_dir = str(tmp_path)
    with holding(tmp_path), pytest.raises(ConfigError, match="Another run"):
        export_model(cfg, run[1])


def test_sigterm_leaves_the_earlier_export_and_no_scratch_folder_even_of_a_killed_one(run, copy):
    before, killed = contents(copy), copy / ".staging-killed"
    killed.mkdir()
    command = main_command("--export", "-w", run[1], "-o", f"output_dir={copy.parent}")
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as job:
        while job.poll() is None and not any(copy.glob(".staging-*/model.json")):
            time.sleep(0.01)
        with pytest.raises(ConfigError, match="Another run"), holding(copy.parent):
            pass
        job.terminate()
        assert job.stderr.read().endswith("error: Stopped by SIGTERM.\n")
    assert (job.returncode, contents(copy)) == (1, before)
