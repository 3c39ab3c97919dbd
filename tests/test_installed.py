"""The product as a new user gets it."""

import json
import os
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


def run(*command, **options):
    return subprocess.run(command, check=True, capture_output=True, text=True, **options).stdout


def best_top1(folder):
    return max(json.loads(line)["val_top1"] for line in (folder / "metrics.jsonl").read_text().splitlines())


def test_the_wheel_holds_all_that_the_program_needs_and_runs_outside_the_checkout(tmp_path):
    run(sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path, cwd=ROOT)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(tmp_path / "site")
    sources = {path.relative_to(ROOT) for path in (ROOT / "toolkit").rglob("*.*") if path.suffix != ".pyc"}
    assert [path for path in sources if not (tmp_path / "site" / path).exists()] == []
    environment = os.environ | {"PYTHONPATH": str(tmp_path / "site")}
    where = run(sys.executable, "-c", "import toolkit; print(toolkit.__file__)", cwd=tmp_path, env=environment)
    assert where.startswith(str(tmp_path))
    run(sys.executable, "-m", "toolkit", "-c", "quickstart", "--validate", cwd=tmp_path, env=environment)
    assert best_top1(tmp_path / "output/quickstart") >= 0.9


@pytest.mark.slow
def test_the_quickstart_stays_near_chance_without_the_shift(tmp_path):
    blind = ["-o", "MODEL.backbone.shift_ratio=0"]
    run(sys.executable, ROOT / "main.py", "-c", "quickstart", "--validate", *blind, cwd=tmp_path)
    assert best_top1(tmp_path / "output/quickstart") < 0.42
