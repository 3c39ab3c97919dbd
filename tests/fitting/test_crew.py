"""A fit on several ranks gives the model of one process. Each run starts with an empty cache."""

import json

import numpy as np
import pytest

from toolkit.modeling.weights.files import read_arrays

from support.fitted import write_discs, write_recordings
from support.tiny import main_command, run_main
from support.training import started

pytestmark = pytest.mark.slow


def clips(folder):
    write_discs(folder / "train", range(3), each=1)
    write_discs(folder / "val", [7], each=1)
    (folder / "train" / "up" / "person9_0.mp4").write_bytes(b"not a video")


def recordings(folder):
    folder.mkdir()
    for split, names in {"train": range(4), "val": [9]}.items():
        (folder / f"{split}.csv").write_text(write_recordings(folder, names))


@pytest.mark.parametrize(("write", "as_nodes"), [(clips, True), (recordings, False)])
def test_ranks_fit_the_model_of_one_process(tmp_path, write, as_nodes):
    write(tmp_path / "data")
    words = ["--data", tmp_path / "data", "--budget", 60, "-o", "DATASET.max_unreadable=0.5"]

    def run(name):
        offline = {"REELKIT_CACHE": str(tmp_path / f"{name}-cache"), "HF_HUB_OFFLINE": "1", "HF_HOME": str(tmp_path)}
        return [*words, "-o", f"output_dir={tmp_path / name}"], offline

    flags, environment = run("one")
    run_main(*flags, env=environment)
    flags, environment = run("two")
    spread = ["--nodes", 2, "--rendezvous", f"file://{tmp_path / 'board'}", "--host", "127.0.0.1"]
    commands = [main_command(*flags, *spread)] * 2 if as_nodes else [main_command(*flags, "--nproc", 2)]
    with started(commands, [environment] * len(commands)) as processes:
        said = "".join(text for process in processes for text in process.communicate(timeout=900))
    assert not any(process.returncode for process in processes) and said.count("Try it") == 1, said
    one, two = (read_arrays(tmp_path / name / "data_best.pdparams") for name in ("one", "two"))
    assert one.keys() == two.keys()
    for key in one:
        np.testing.assert_allclose(one[key], two[key], atol=1e-5, err_msg=key)
    one, two = (json.loads((tmp_path / name / "summary.json").read_text()) for name in ("one", "two"))
    assert all(one[key] == two[key] for key in ("samples", "recipe"))
    assert one["validation"]["top1"] == two["validation"]["top1"]
