import json
import shutil
from pathlib import Path

import pytest

from toolkit import Predictor, export, fit, get_config, train_model
from toolkit.cli import main
from toolkit.modeling.weights.files import read_metadata
from toolkit.runs.components import carry

from support.service import without_hub, write_tinted
from support.tiny import BACKBONE_FILE, run_main, write_config

MARKER = "zebedee"
OP = """
from toolkit import PIPELINES
from helpers import unchanged

@PIPELINES.register()
class HandedOver:
    def __call__(self, results):
        return unchanged(results)
"""


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    without_hub(monkeypatch)
    monkeypatch.chdir(tmp_path)


def leaks(run):
    """The files that are meant to be shared, and that hold a name or a picture."""
    patterns = ("**/*.html", "**/*.pdparams", "**/*.pdstate", "export/**/*.*")
    files = [file for pattern in patterns for file in Path(run).glob(pattern)]
    assert files
    return [file for file in files if any(mark in file.read_bytes() for mark in (MARKER.encode(), b"data:image/jpeg"))]


def write_people(folder):
    data = write_tinted(folder, [f"{MARKER}{person}_{take}" for person in range(5) for take in range(3)])
    shutil.move(data / "red" / f"{MARKER}0_0.png", data / "blue" / f"{MARKER}0_7.png")
    for person in range(5):
        (data / "red" / f"{MARKER}{person}_9.png").write_bytes(b"damaged")
    return data


def test_a_private_fit_names_nothing_and_keeps_its_held_out_samples(tmp_path, capsys):
    data, lenient = write_people(tmp_path / f"of_{MARKER}"), ["DATASET.max_unreadable=0.5"]
    assert len(leaks(fit(data, group=rf"{MARKER}\d", overrides=[*lenient, "output_dir=open"]).weights.parent)) == 2
    for _ in range(2):
        result = fit(data, group=rf"{MARKER}\d", private=True, overrides=lenient)
    run = result.weights.parent
    assert main(["--test", "-w", str(run)]) == main(["--test", "-w", "open", "-w", str(run)]) == 0
    assert result.comparison and len(list(run.glob("*/report.html"))) == 2 and not leaks(run)

    shutil.copy(result.weights, "given.pdparams")
    assert main(["--test", "-w", "given.pdparams"]) == 2 and "--data" in capsys.readouterr().err
    moved = Path(shutil.move(data, tmp_path / "moved"))
    for file in moved.glob("*/*_[0-7].png"):
        file.rename(file.with_name(f"new_{file.name}"))
    assert main(["--test", "-w", "given.pdparams", "--data", "moved", "-o", "output_dir=theirs"]) == 0
    assert json.loads(Path("theirs/test/metrics.json").read_text())["samples"] == result.validation["samples"]
    assert not leaks("theirs")


def test_private_training_covers_every_checkpoint_and_sticks(tmp_path):
    (folder := tmp_path / MARKER).mkdir()
    config = write_config(folder, train=6, valid=3)
    (folder / "data/train/red/2.mp4").write_bytes(b"damaged")
    common = ["DATASET.max_unreadable=0.5", "epochs=1", "DATASET.batch_size=3"]
    first = train_model(get_config(config, [*common, "private=true", "output_dir=first"]))
    second = train_model(get_config(config, [*common, "output_dir=second"]), "first")
    assert list(Path("first").glob("*.pdstate")) and not leaks("first") and not leaks("second")
    assert read_metadata(second.weights)["provenance"]["earlier_samples"] == 6

    Path("elsewhere").mkdir()
    shutil.copy(first.weights, "elsewhere")
    assert (
        main(["--predict", str(folder / "data/val/red"), "-w", "elsewhere/tiny_best.pdparams", "--trust_imports"]) == 2
    )
    shutil.copy(BACKBONE_FILE, "elsewhere")
    assert len(Predictor("elsewhere/tiny_best.pdparams", trust_imports=True).class_names) == 3


def test_a_moved_config_finds_its_imports_beside_it(tmp_path):
    (tmp_path / "moved").mkdir()
    (tmp_path / "moved/ops.py").touch()
    (tmp_path / "moved/config.yaml").write_text("_base_: quickstart\nimports: ['C:\\work\\ops.py', /gone/ops.py]")
    assert get_config("moved/config.yaml").imports == [str(tmp_path / "moved/ops.py")]


def test_only_the_neighbours_that_a_file_imports_are_carried(tmp_path):
    sources = {"ops.py": "import data, numpy, parts.deep\n", "parts/__init__.py": "", "parts/deep.py": "import more"}
    for name, text in (sources | {"more.py": "", "unrelated.py": "", "data/clip.mp4": ""}).items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    imports, checksums = carry([str(tmp_path / "ops.py"), "installed"], tmp_path / "export", "own")
    assert imports == ["own/ops.py", "installed"] and set(checksums) == {
        f"own/{name}" for name in [*sources, "more.py"]
    }


@pytest.mark.slow
def test_an_export_carries_its_components_to_another_machine(tmp_path):
    (project := tmp_path / MARKER).mkdir()
    (project / "ops.py").write_text(OP)
    (project / "helpers.py").write_text("def unchanged(results):\n    return results\n")
    cfg = get_config(write_config(project, train=6, valid=3), ["epochs=1"])
    cfg.imports.append(str(project / "ops.py"))
    cfg.PIPELINE.test.transform.insert(0, {"HandedOver": {}})
    run, clip = train_model(cfg).weights.parent, shutil.copy(project / "data/val/red/2.mp4", "clip.mp4")
    expected = Predictor(run, trust_imports=True).predict(clip)[0]
    shutil.move(export(run, trust_imports=True, overrides=["private=true"]), "export")
    shutil.rmtree(project)
    assert not leaks(".")

    command = ["--predict", clip, "-w", "export", "--json"]
    assert "--trust_imports" in run_main(*command, status=2).stderr
    assert json.loads(run_main(*command, "--trust_imports").stdout)["top"][0] == pytest.approx(expected, abs=1e-4)
    next(Path("export").rglob("helpers.py")).write_text("print('changed')")
    assert "helpers.py is missing, or is not the file" in run_main(*command, "--trust_imports", status=2).stderr


@pytest.mark.slow
def test_a_private_export_serves_through_a_refit_until_it_is_replaced(tmp_path, caplog):
    data = write_tinted(tmp_path / f"of_{MARKER}", [f"{MARKER}{number}" for number in range(10)])
    run = fit(data, private=True).weights.parent
    served = export(run, "onnx")
    write_tinted(data, range(10), green="green")
    fit(data, private=True)
    assert len(Predictor(served).class_names) == 2 and "not of the newest" in caplog.text
    assert main(["--test", "-w", str(served)]) == main(["--test", "-w", str(served), "-w", str(run)]) == 0
    assert json.loads((run / "previous/001/test/metrics.json").read_text())["samples"] == 4
    assert not (run / "test").exists() and not leaks(run)
    assert len(Predictor(export(run)).class_names) == 3
    assert sorted(file.name for file in served.iterdir()) == ["model.json", "model.pdiparams", "reelkit_paddle.json"]
    assert len(Predictor(run / "previous/001/export").class_names) == 2 and not leaks(run)
