"""PaddleVideo's 30 recognition configs, against what was recorded from it.

Their learning rates are checked in solver/test_schedules.py, and their scores and pixels by `make parity`.
"""

import json
from pathlib import Path

import paddle
import pytest

from toolkit import build_model, get_config

from support.shrink import shrink, train_and_test, use_generated_data
from support.tiny import write_data

MATERIAL = Path(__file__).resolve().parents[2] / "shared" / "paddlevideo"
CONFIGS = sorted(MATERIAL.glob("configs/*.yaml"))
QUICK = ("slowfast", "tsm_ucf101_frames_nhwc", "videoswin_small_k400_videos")

pytestmark = pytest.mark.usefixtures("shared")


def facts_of(config):
    return json.loads((MATERIAL / "facts" / f"{config.stem}.json").read_text())


def training_attributes(parameter):
    factor = parameter.optimize_attr["learning_rate"]
    attributes = {} if factor == 1 else {"lr_factor": factor}
    return attributes if parameter.regularizer is None else attributes | {"l2": parameter.regularizer._coeff}


def test_all_are_there():
    assert len(CONFIGS) == 30


@pytest.mark.parametrize("config", CONFIGS, ids=lambda path: path.stem)
def test_weight_shapes_factors_and_decay(config):
    facts = facts_of(config)
    with paddle.LazyGuard():
        model = build_model(get_config(config).MODEL, pretrained=False)
    assert {name: value.shape for name, value in model.state_dict().items()} == facts["weights"]
    attributes = {name: training_attributes(value) for name, value in model.named_parameters()}
    assert {name: found for name, found in attributes.items() if found} == facts["training_attributes"]


@pytest.mark.slow
@pytest.mark.parametrize(
    "name", ["movinet_k400_frame", "pptsm_lcnet_k400_8frames_uniform_dml_distillation", "slowfast"]
)
def test_a_checkpoint_is_fine_tuned_on_class_folders(name, tmp_path):
    config = MATERIAL / "configs" / f"{name}.yaml"
    checkpoint = build_model(get_config(config, shrink(config, classes=7)).MODEL).state_dict()
    paddle.save(checkpoint, weights := str(tmp_path / "released.pdparams"))
    flags = ["--data", str(write_data(tmp_path / "data", train=6, valid=3))]
    train_and_test(config, tmp_path, classes=7, flags=flags, training_flags=["--validate", "-w", weights])


def marked(config):
    marks = [pytest.mark.dali] if config.stem == "tsn_dali" else [] if config.stem in QUICK else [pytest.mark.slow]
    return pytest.param(config, marks=marks, id=config.stem)


@pytest.mark.parametrize("config", [marked(config) for config in CONFIGS])
def test_a_shrunk_copy_trains_validates_and_tests(config, tmp_path):
    # This one has neither a training nor a validation split.
    flag = "--train_dali" if config.stem == "tsn_dali" else "--validate"
    train_and_test(config, tmp_path, overrides=use_generated_data(config, tmp_path), training_flags=[flag])
