import json
import shutil

import numpy as np
import pytest
from PIL import Image

from toolkit import Predictor, fit
from toolkit.cli import main
from toolkit.config.read import read_config
from toolkit.errors import DataError
from toolkit.loader.given_data import holds_images, holds_skeletons

from support.poses import ACTIONS, acted, write_actions
from support.reports import Page
from support.server import running_server

QUICK = ["LINEAR_FIT.copies=0", "DATASET.num_workers=1"]


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return write_actions(tmp_path_factory.mktemp("poses") / "moves")


@pytest.fixture(scope="module")
def run(data):
    return fit(data, overrides=[f"output_dir={data.parent / 'run'}", "LINEAR_FIT.copies=1"])


def test_a_fit_learns_and_its_config_repeats_it(run, data, tmp_path):
    assert run.validation["top1"] == 1 and run.estimate["top1"] > 0.9
    assert "pale trails" in run.report.read_text()
    assert main(["-c", str(run.config), "--validate", "-o", f"output_dir={tmp_path}"]) == 0
    first, again = (Predictor(each) for each in (run.weights, tmp_path / run.weights.name))
    np.testing.assert_allclose(
        again.probabilities(acted("kick", 50)), first.probabilities(acted("kick", 50)), atol=1e-5
    )


def test_the_weights_test_and_predict_folders(run, data, capsys):
    assert main(["--test", "-w", str(run.weights), "--data", str(data / "val")]) == 0
    assert "100.0%" in capsys.readouterr().out
    answers = data.parent / "answers.jsonl"
    assert main(["--predict", str(data / "val"), "-w", str(run.weights), "--output", str(answers)]) == 0
    assert [json.loads(line)["top"][0]["name"] for line in answers.read_text().splitlines()] == sorted(ACTIONS * 2)


def test_a_model_refuses_other_skeletons_and_pictures(run, tmp_path):
    Image.new("RGB", (8, 8)).save(tmp_path / "photo.png")
    predictor = Predictor(run.weights)
    for given, fault in [
        (acted("kick", 0)[:, :9], "has 9 joints, and the model takes 11"),
        (acted("kick", 0)[..., :2], "has 2 numbers, and the model takes 3"),
        (tmp_path / "photo.png", r"photo\.png: it holds pictures"),
    ]:
        with pytest.raises(DataError, match=fault):
            predictor.predict(given)


def test_check_draws_the_sequences(data, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert main(["--check", "--data", str(data)]) == 0
    assert "output/moves/check.html" in capsys.readouterr().out
    assert len(Page(tmp_path / "output/moves/check.html").images) == 12 + 6


def as_an_estimator_writes(joints, seed):
    """Pixels and confidences, with lost joints, padding, and at times a bystander in either place."""
    rng = np.random.default_rng(seed)
    people = np.stack([joints, np.broadcast_to(joints[0] + (1.5, 0, 0), joints.shape) * (seed % 2)])
    there = people.any(axis=3) & (rng.random(people.shape[:3]) > 0.1)
    people = people * (100, -100, 0) + (300, 300, 0) + rng.uniform(0.3, 1, people.shape) * (0, 0, 1)
    people[~there] = np.nan if seed % 3 else 0
    return np.pad(rng.permutation(people), [(0, 0), (0, 50 - len(joints)), (0, 0), (0, 0)])


def test_a_table_of_several_labels_and_of_imperfect_poses(tmp_path):
    folder = write_actions(tmp_path / "poses", change=as_an_estimator_writes)
    paths = sorted(path.relative_to(folder) for path in folder.rglob("*.npy"))
    rows = [f"{path},{path.parts[1]}{';legs' * (path.parts[1] != 'wave')},{path.parts[0]}" for path in paths]
    (folder / "labels.csv").write_text("\n".join(["path,label,split", *rows]))
    result = fit(folder / "labels.csv", overrides=[f"output_dir={tmp_path / 'run'}", *QUICK])
    assert result.validation["map"] == 1
    used = read_config(result.config).MODEL.backbone.descriptors
    assert {(each["columns"], each["axes"], each["people"]) for each in used} == {(3, 2, 2)}


BAD = {
    "empty": (np.zeros((0, 11, 3)), "empty"),
    "nan": (np.full((9, 11, 3), np.nan), "empty"),
    "no_x": (acted("kick", 0) * (np.nan, 1, 1), "empty"),
    "joints": (acted("kick", 0)[:, :10], "10 joints"),
    "flat": (acted("kick", 0)[..., :2], "2 numbers"),
    "infinite": (acted("kick", 0) * (1, np.inf, 1), "infinite"),
    "objects": (np.array([acted("kick", 0), acted("kick", 1)[:3]], object), "of numbers"),
}


@pytest.mark.parametrize("name", [*BAD, "picture"])
def test_a_bad_sample_gets_one_error_that_names_it(data, tmp_path, capsys, name):
    folder = shutil.copytree(data, tmp_path / "moves")
    if name in BAD:
        np.save(folder / f"train/jump/0_{name}.npy", BAD[name][0])
    else:
        Image.new("RGB", (8, 8)).save(folder / f"train/jump/a_{name}.png")
    assert main(["--data", str(folder), "-o", f"output_dir={tmp_path / 'run'}"]) == 2
    (line,) = [line for line in capsys.readouterr().err.splitlines() if f"_{name}." in line]
    assert (BAD[name][1] if name in BAD else "mix skeletons with pictures") in line


@pytest.mark.parametrize("name", BAD)
def test_a_bad_validation_sample_stops_the_fit_before_it_starts(data, tmp_path, name):
    folder = shutil.copytree(data, tmp_path / "moves")
    np.save(folder / "val/jump/bad.npy", BAD[name][0])
    with pytest.raises(DataError, match=rf"bad\.npy: .*{BAD[name][1]}"):
        fit(folder, overrides=[f"output_dir={tmp_path / 'run'}"])
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    ("files", "skeletons"),
    [
        (["a/1.mp4", "a/2.mp4", "b/3.mp4", "a/stray.npy"], False),
        (["a/1.mp4", "a/1.npy", "a/1_pose.npy", "b/2.mp4", "b/2/0.npy", "b/2/1.npy", "b/2/2.npy"], False),
        (["clips/a/1.mp4", "clips/b/2.mp4", "poses/x.npy", "poses/y.npy", "poses/z.npy"], False),
        (["a/1.npy", "b/2.NPY", "b/notes.txt"], True),
        (["unpacked/train/a/anna/1.npy", "unpacked/val/a/2.npy"], True),
        (["bus/1.npy", "train/2.npy"], True),
    ],
)
def test_arrays_beside_videos_do_not_make_a_folder_one_of_skeletons(tmp_path, files, skeletons):
    for name in files:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        with open(tmp_path / name, "wb") as file:
            np.save(file, acted("kick", 0))
    assert holds_skeletons(tmp_path) == skeletons and not holds_images(tmp_path)


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["paddle", "onnx"])
def test_an_export_is_served_with_the_same_answers(run, data, tmp_path, kind):
    httpx = pytest.importorskip("httpx")
    assert main(["--export", "-w", str(run.weights), "--format", kind, "-o", f"output_dir={tmp_path}"]) == 0
    sample = data / "val/kick/100.npy"
    with running_server(tmp_path / "export") as (address, _):
        served = httpx.post(f"{address}/predict", files={"file": sample.read_bytes()}).json()["top"][0]
    assert served == pytest.approx(Predictor(run.weights).predict(sample)[0], abs=1e-3)


@pytest.mark.slow
@pytest.mark.parametrize(("name", "least"), [("utkinect", 0.97), ("jhmdb", 0.85)])
def test_real_sets(shared, tmp_path, name, least):
    assert fit(shared / "data" / name, overrides=[f"output_dir={tmp_path}"]).validation["top1"] >= least
