"""What differs on other platforms, as far as Linux can show it."""

import os
import sys
from pathlib import Path
from unittest.mock import Mock

import pytest

from toolkit.runtime import device, files
from toolkit.runtime.log import for_shell
from toolkit.training import finishing


def test_on_windows_a_save_waits_for_a_reader_to_close_the_file(tmp_path, monkeypatch, caplog):
    refusals = [PermissionError(13, "Access is denied")] * 4

    def replace(new, target, real=os.replace):
        if refusals:
            raise refusals.pop()
        real(new, target)

    with monkeypatch.context() as patch:
        patch.setattr(sys, "platform", "win32")
        patch.setattr(os, "replace", replace)
        patch.setattr(files.time, "sleep", lambda _: None)
        with files.atomic_write(tmp_path / "best") as file:
            file.write(b"new")
        refusals += [PermissionError(13, "Access is denied")] * 1000
        with pytest.raises(PermissionError), files.atomic_write(tmp_path / "best") as file:
            file.write(b"newer")
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"new"]


@pytest.mark.parametrize(
    ("platform", "line"),
    [("linux", r"""-w 'C:\a.mp4' 'my clip' '(a|b)'"""), ("win32", r'''-w C:\a.mp4 "my clip" "(a|b)"''')],
)
def test_a_printed_command_is_quoted_for_the_platforms_shell(monkeypatch, platform, line):
    monkeypatch.setattr(sys, "platform", platform)
    assert for_shell("-w", r"C:\a.mp4", "my clip", "(a|b)") == line


def test_the_commands_after_a_refit_are_quoted_too(monkeypatch):
    said = []
    monkeypatch.setattr(finishing, "say_once", said.append)
    monkeypatch.setattr(finishing, "earlier_run_of", lambda _: "old")
    finishing.finish(Mock(path=Path("my clips"), displaced=Path("my clips/1")), Mock(), Mock(), None, None)
    assert [line.partition("reelkit ")[2] for line in said] == [
        "--export -w 'my clips'",
        "--test -w 'my clips/1' -w 'my clips' --data PATH",
    ]


def test_a_gpu_build_that_was_overwritten_is_noticed(monkeypatch):
    warnings = []
    monkeypatch.setattr(device, "distributions", lambda name: [name] * (name == "paddlepaddle-gpu"))
    monkeypatch.setattr(device.log, "warning", warnings.append)
    if device.choose_device.__wrapped__() == "cpu":
        assert "pip uninstall paddlepaddle paddlepaddle-gpu" in warnings[0]
