"""Runs the tutorial's commands as they are written, on fewer clips and with no hub."""

import json
import os
import re
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest

from toolkit.cli import main

from support.server import running_server
from support.service import without_hub
from support.tiny import main_command

PAGE = (Path(__file__).parents[1] / "docs/tutorial.md").read_text(encoding="utf-8")
COMMANDS = "".join(re.findall(r"```sh\n(.*?)```", PAGE, re.DOTALL)).splitlines()
SMALLER = {
    "-c quickstart": "-c quickstart -o DATASET.train.samples=24 -o DATASET.valid.samples=8 -o DATASET.test.samples=8",
    "--budget 1": "--budget 0.1",
}


def words_of(line):
    for written, smaller in SMALLER.items():
        line = line.replace(written, smaller)
    return shlex.split(line)


def run(line):
    program, *words = words_of(line)
    command = main_command(*words) if program == "reelkit" else [program, *words]
    done = subprocess.run(command, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, f"{line}\n{done.stdout}{done.stderr}"
    return done.stdout


@pytest.mark.skipif(not shutil.which("curl"), reason="curl is not installed")
def test_the_tutorial_leads_from_a_folder_to_a_served_model_and_a_hand_over(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    for name, value in {"HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": os.fspath(tmp_path / "hub"), "no_proxy": "*"}.items():
        monkeypatch.setenv(name, value)
    serving = next(place for place, line in enumerate(COMMANDS) if "--serve" in line)
    steps, (serve, request, *later) = COMMANDS[:serving], COMMANDS[serving:]
    printed = {line: run(line) for line in steps}
    assert json.loads(Path("output/my_clips/test/metrics.json").read_text())["samples"] == 8

    with running_server(re.fullmatch(r"reelkit --serve -w (\S+)", serve)[1]) as (address, _):
        top = json.loads(run(request.replace("http://127.0.0.1:8000", address)))["top"]
    assert sorted(entry["name"] for entry in top) == ["down", "left", "right", "up"]
    (predicted,) = (output for line, output in printed.items() if "--predict" in line)
    shown = {name: float(percent) / 100 for percent, name in re.findall(r"([\d.]+)%[ #]+(\w+)", predicted)}
    assert shown == pytest.approx({entry["name"]: entry["score"] for entry in top}, abs=2e-3)

    without_hub(monkeypatch)
    for line in later:
        program, *words = words_of(line)
        assert main(words) == 0 if program == "reelkit" else run(line) == ""
    said = capsys.readouterr().out
    assert json.loads(Path("output/my_clips/summary.json").read_text())["samples"]["used"] > 20 + 8
    assert said.count("Both were scored on 8 samples") == 2 and "Private: yes" in said
    assert not any(b"my_clips" in file.read_bytes() for file in Path("handed_over").iterdir())
    for path in re.findall(r"`(output/\S+)`", PAGE):
        assert Path(path).is_file()
