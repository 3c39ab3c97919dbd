"""Runs the tutorial's commands as they are written, on fewer clips and with no hub."""

import json
import os
import re
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest

from support.server import running_server
from support.tiny import main_command

PAGE = (Path(__file__).parents[1] / "docs/tutorial.md").read_text(encoding="utf-8")
COMMANDS = "".join(re.findall(r"```sh\n(.*?)```", PAGE, re.DOTALL)).splitlines()
SMALLER = {
    "-c quickstart": "-c quickstart -o DATASET.train.samples=24 -o DATASET.valid.samples=8 -o DATASET.test.samples=8",
    "--budget 1": "--budget 0.1",
}


def run(line):
    for written, smaller in SMALLER.items():
        line = line.replace(written, smaller)
    program, *words = shlex.split(line)
    command = main_command(*words) if program == "reelkit" else [program, *words]
    done = subprocess.run(command, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, f"{line}\n{done.stdout}{done.stderr}"
    return done.stdout


@pytest.mark.skipif(not shutil.which("curl"), reason="curl is not installed")
def test_the_tutorial_leads_from_a_folder_to_a_served_model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, value in {"HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": os.fspath(tmp_path / "hub"), "no_proxy": "*"}.items():
        monkeypatch.setenv(name, value)
    *steps, serve, request = COMMANDS
    printed = {line: run(line) for line in steps}
    for path in re.findall(r"`(output/\S+)`", PAGE):
        assert Path(path).is_file()
    assert json.loads(Path("output/my_clips/test/metrics.json").read_text())["samples"] == 8

    with running_server(re.fullmatch(r"reelkit --serve -w (\S+)", serve)[1]) as (address, _):
        top = json.loads(run(request.replace("http://127.0.0.1:8000", address)))["top"]
    assert sorted(entry["name"] for entry in top) == ["down", "left", "right", "up"]
    (predicted,) = (output for line, output in printed.items() if "--predict" in line)
    shown = {name: float(percent) / 100 for percent, name in re.findall(r"([\d.]+)%[ #]+(\w+)", predicted)}
    assert shown == pytest.approx({entry["name"]: entry["score"] for entry in top}, abs=2e-3)
