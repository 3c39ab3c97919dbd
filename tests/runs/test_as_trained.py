"""Weights keep the sampling of short videos that they were trained with."""

import json
from pathlib import Path

import numpy as np
import pytest
import yaml

from toolkit import get_config
from toolkit.config.write import stated
from toolkit.inference.preprocessing import Preprocessing
from toolkit.inference.stored_config import model_config
from toolkit.modeling.weights.files import write_weights
from toolkit.runs.as_trained import as_trained
from toolkit.runs.exports import ExportFile

from support.media import write_video

DECODER = {"name": "VideoDecoder", "backend": "pyav"}
PYAV = [f"PIPELINE.{split}.decode={json.dumps(DECODER)}" for split in ("train", "test")]
RELEASED_EXPORT = Path(__file__).parents[1] / "fixtures" / "release_0.1.0" / "export" / "reelkit_onnx.json"


def sampling(cfg):
    return {cfg.PIPELINE[split].decode.short_videos for split in ("train", "test") if split in cfg.PIPELINE}


def stored(path, written_by):
    config = stated(get_config("quickstart", PYAV))
    for split in ("train", "test") if written_by == "release" else ():
        del config["PIPELINE"][split]["decode"]["short_videos"]
    write_weights(path, {"weight": np.ones(1)}, None if written_by == "PaddleVideo" else {"config": config})
    return path


@pytest.mark.parametrize(
    ("written_by", "expected"), [("release", "spread"), ("this", "repeat_last"), ("PaddleVideo", "repeat_last")]
)
def test_weights_decide_unless_the_user_does(tmp_path, written_by, expected):
    weights = stored(tmp_path / "model.pdparams", written_by)
    assert sampling(model_config(weights, "quickstart", PYAV)) == {expected}
    assert written_by == "PaddleVideo" or sampling(model_config(weights)) == {expected}
    chosen = model_config(weights, "quickstart", [*PYAV, "PIPELINE.test.decode.short_videos=repeat_last"])
    assert chosen.PIPELINE.test.decode.short_videos == "repeat_last"


def test_a_resumed_run_goes_on_as_it_began(tmp_path):
    cfg = get_config("quickstart", [*PYAV, f"output_dir={tmp_path}"])
    stored(tmp_path / "quickstart_epoch_00001.pdstate", "release")
    (tmp_path / "quickstart_epoch_00002.pdstate").write_bytes(b"damaged")
    assert sampling(as_trained(cfg, None, resume=True)) == {"spread"}
    assert sampling(as_trained(cfg, None)) == sampling(cfg) == {"repeat_last"}


def test_an_export_of_the_release_still_spreads():
    values = json.loads(RELEASED_EXPORT.read_text())
    values["config"]["PIPELINE"]["test"]["decode"] = DECODER
    assert sampling(ExportFile.model_validate(values).description(with_data=False).config) == {"spread"}


def test_an_old_runs_config_repeats_it_and_yields_to_newer_weights(tmp_path):
    values = yaml.safe_load((RELEASED_EXPORT.parents[1] / "config.yaml").read_text())
    for stages in values["PIPELINE"].values():
        stages["decode"] = dict(DECODER)
    (old := tmp_path / "copy.yaml").write_text(yaml.safe_dump(values))
    assert sampling(get_config(old)) == {"spread"}
    assert sampling(model_config(stored(tmp_path / "new.pdparams", "this"), old)) == {"repeat_last"}


@pytest.mark.parametrize(
    ("written_by", "expected"),
    [("release", {0, 19, 39, 59, 78, 98, 118, 138}), ("this", {0, 36, 72, 109, 138})],
)
def test_the_frames_that_stored_weights_see(tmp_path, written_by, expected):
    sampler = {"name": "Sampler", "num_seg": 8, "seg_len": 1, "valid_mode": True, "linspace_sample": True}
    changes = [f"PIPELINE.test.sample={json.dumps(sampler)}", "PIPELINE.test.decode.mode=test"]
    preprocessing = Preprocessing(model_config(stored(tmp_path / "model.pdparams", written_by), None, changes))
    with preprocessing.open(write_video(tmp_path / "clip.mp4", 139)) as source:
        assert preprocessing.frames_read(source)[0] == expected


def test_a_decoder_in_a_list_of_ops_is_migrated_too(tmp_path):
    config = stated(get_config("quickstart"))
    sampler = {"num_seg": 8, "seg_len": 1, "valid_mode": True, "linspace_sample": True}
    ops = [{"VideoDecoder": {"backend": "pyav", "mode": "test"}}, {"Sampler": sampler}]
    config["PIPELINE"]["test"] = {"transform": ops + config["PIPELINE"]["test"]["transform"]}
    write_weights(weights := tmp_path / "old.pdparams", {"weight": np.ones(1)}, {"config": config})
    preprocessing = Preprocessing(model_config(weights))
    with preprocessing.open(write_video(tmp_path / "clip.mp4", 139)) as source:
        assert len(preprocessing.frames_read(source)[0]) == 8
