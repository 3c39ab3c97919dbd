import argparse
import os
import subprocess
import sys
from pathlib import Path

import pytest

import toolkit
from toolkit import get_config
from toolkit.cli import main
from toolkit.cli.flags import _parser, parse_flags
from toolkit.cli.results import of_fit
from toolkit.runs.result import Result
from toolkit.runtime.cpu import cpu_settings
from toolkit.runtime.log import printable

MAIN = Path(__file__).parents[2] / "main.py"


@pytest.mark.parametrize(
    ("words", "status"),
    [
        (["--help"], 0),
        (["-c", "quickstart", "-o", "epoch=1"], 2),
        (["-c", "quickstart", "-o", "MODEL.backbone.depht=18"], 2),
        (["-c", "quickstart", "-o", "PIPELINE.train.sample.num_seg=-1"], 2),
        (["-c", "quickstart", "--task", "trian"], 2),
    ],
)
def test_help_and_config_errors_come_before_paddle(words, status, tmp_path):
    command = [sys.executable, "-X", "importtime", MAIN, *words]
    done = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path)
    imported = [line.rpartition("|")[2].strip() for line in done.stderr.splitlines()]
    assert (done.returncode, "toolkit" in imported, "paddle" in imported) == (status, True, False)
    assert "Traceback" not in done.stderr


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ([], "--data DIR"),
        (["--test"], "needs weights"),
        (["-c", "quickstart", "--topk", "3"], "--topk applies to --predict"),
        (["-c", "quickstart", "--budget", "3"], "does not go with -c"),
        (["--data", "x", "--budget", "0"], "not above zero"),
        (["--test", "--export", "-w", "x"], "not allowed with"),
        (["--data", "a", "--data", "b", "--check"], "--data is given more than once"),
        (["--export", "-w", "a", "--weights=b"], "only --test compares two"),
        (["--test", "-w", "a", "-w", "b", "-w", "c"], "more than twice"),
        (["-c", "absent.yaml", "--nproc", "100000"], "the limit is 256"),
        (["-c", "a", "--seed", "0", "--seed", "1"], "--seed is given more than once"),
    ],
)
def test_flags_that_make_no_sense_are_refused(words, message, capsys):
    with pytest.raises(SystemExit) as caught:
        main(words)
    assert caught.value.code == 2
    assert message in capsys.readouterr().err


def test_no_flag_keeps_only_its_last_value():
    assert not [action.dest for action in _parser()._actions if type(action) is argparse._StoreAction]
    flags = parse_flags(["--predict", "a", "b", "-w", "x", "--predict", "c", "-w", "x", "-oa=1", "-ob=2"])
    assert (flags.predict, flags.weights, flags.override) == (["a", "b", "c"], "x", ["a=1", "b=2"])


def test_a_fit_ends_with_its_estimate_and_its_cautions(tmp_path):
    (weights := tmp_path / "best.pdparams").touch()
    places = {"weights": weights, "report": tmp_path / "unwritten.html", "config": Path("config.yaml")}
    estimate, validation = {"top1": 0.8, "low": 0.7, "high": 0.9, "grouped": True}, {"top1": 0.5, "samples": 10}
    result = Result(**places, recipe="", samples={}, estimate=estimate, validation=validation, cautions=["Mind."])
    lines = of_fit(result)
    assert lines[1:3] == [
        "Validation: 5 of 10; 95% interval 23.7% to 76.3%",
        "Cross-validation: top-1 80.0%; 95% interval 70.0% to 90.0%; on groups that it has not seen",
    ]
    assert lines[-2] == "Caution: Mind." and "unwritten" not in str(lines)


def test_onnx_runtimes_telemetry_is_off_before_it_can_load():
    program = "import os, sys, toolkit; print(os.environ['ORT_DISABLE_TELEMETRY'], 'onnxruntime' in sys.modules)"
    settings = {name: value for name, value in os.environ.items() if name != "ORT_DISABLE_TELEMETRY"}
    assert subprocess.check_output([sys.executable, "-c", program], env=settings, cwd=MAIN.parent) == b"1 False\n"


def test_only_debug_shows_the_traceback(capsys):
    assert main(["-c", "absent.yaml"]) == 2
    assert capsys.readouterr().err.startswith("error: absent.yaml is not a file")
    assert main(["-c", "absent.yaml", "--debug"]) == 2
    assert "Traceback" in capsys.readouterr().err


def test_a_dry_run_prints_a_config_and_touches_nothing(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    overrides = ["MODEL.backbone.pretrained=absent.pdparams", "MODEL.head.num_classes=1000"]
    assert main(["-c", "tsm_r18", "--dry_run", *(f"-o{override}" for override in overrides)]) == 0
    printed = capsys.readouterr().out
    assert list(tmp_path.iterdir()) == []
    # ResNet-18's published size; the shift has no weights.
    for fact in ("11,689,512 parameters", "8 frames of 128 x 128", "epoch 1: learning rate 0.0005"):
        assert fact in printed
    Path("printed.yaml").write_text(printed)
    assert get_config("printed.yaml") == get_config("tsm_r18", overrides)


def test_a_flag_that_a_task_does_not_take_is_named(monkeypatch, caplog):
    seen = []
    monkeypatch.setitem(toolkit.TASKS._users, "mine", lambda cfg, resume=False: seen.append(resume))
    assert main(["-c", "quickstart", "--task", "mine", "--resume", "--max_iters", "3"]) == 0
    assert seen == [True] and "--max_iters has no effect" in caplog.text and "--resume" not in caplog.text


def test_running_out_of_memory_is_one_message(monkeypatch, capsys):
    monkeypatch.setitem(toolkit.TASKS._users, "greedy", lambda cfg: bytes(2**62))
    assert main(["-c", "quickstart", "--task", "greedy"]) == 1
    assert capsys.readouterr().err.startswith("error: Memory has run out. Lower DATASET.batch_size")


def test_every_public_name_is_there():
    assert [name for name in toolkit.__all__ if not hasattr(toolkit, name)] == []
    assert toolkit.TASKS.get("train_model") is toolkit.train_model
    assert toolkit.TASKS.get("test_model") is toolkit.test_model


@pytest.mark.parametrize(
    ("cpuinfo", "forced"), [("AuthenticAMD fma avx2", True), ("AuthenticAMD avx", False), ("GenuineIntel avx2", False)]
)
def test_mkl_is_overridden_only_on_amd_with_avx2(cpuinfo, forced):
    settings = cpu_settings(cpuinfo, cores=8, local_ranks=2)
    assert ("MKL_DEBUG_CPU_TYPE" in settings, settings["OMP_NUM_THREADS"]) == (forced, "4")


def test_a_users_own_setting_stands(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "37")
    toolkit.runtime.cpu.tune_cpu()
    assert os.environ["OMP_NUM_THREADS"] == "37"


def test_a_name_cannot_steer_the_terminal():
    assert printable("猫\x1b[2J\nerror: x") == "猫\\x1b[2J\\nerror: x"


def test_loading_paddle_is_quiet():
    program = (
        "from toolkit.runtime.device import choose_device; import logging\n"
        "choose_device(); logging.getLogger('other').info('chatter')"
    )
    settings = os.environ | {"OMP_NUM_THREADS": "2"}
    done = subprocess.run(
        [sys.executable, "-c", program], capture_output=True, text=True, env=settings, cwd=MAIN.parent
    )
    assert done.returncode == 0
    assert "chatter" not in done.stderr and "OMP_NUM_THREADS" not in done.stderr
