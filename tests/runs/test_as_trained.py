"""Weights keep the sampling of short videos that they were trained with."""

import json
from pathlib import Path

import numpy as np
import pytest

from toolkit import get_config
from toolkit.config.write import stated
from toolkit.inference.stored_config import model_config
from toolkit.modeling.weights.files import write_weights
from toolkit.runs.as_trained import as_trained
from toolkit.runs.exports import ExportFile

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
