"""The documented way to train a fitted model further starts where the fit ended."""

import numpy as np
import pytest

from toolkit import get_config, train_model
from toolkit.loader.given_data import with_data
from toolkit.modeling.weights.files import read_arrays

from support.fitted import last_row, write_colours

TINY = "{name: ResNet, depth: 18, width: 8, blocks: [1], pretrained: null, frozen_stages: 0}"
NETWORK = "[{name: ResNetFeatures, size: 32, depth: 18}]"
RECIPES = {
    "auto/image": [
        *(f"MODEL.backbone={TINY}", f"MODEL.second_backbone={TINY}", "MODEL.head.in_channels=16"),
        *("PIPELINE.train.transform.0.RandomResizedCrop.target_size=32", "LINEAR_FIT.mirror=false"),
        *("PIPELINE.valid.transform.0.Scale.short_size=32", "PIPELINE.valid.transform.1.CenterCrop.target_size=32"),
    ],
    "auto/image_descriptors": [f"LINEAR_FIT.also_try={NETWORK}", "DATASET.cache=false"],
}


@pytest.fixture(params=RECIPES)
def fitted(request, tmp_path):
    cfg = get_config(request.param, [*RECIPES[request.param], f"output_dir={tmp_path / 'fit'}"])
    return train_model(with_data(cfg, write_colours(tmp_path / "colours", train=8, valid=1)))


def further(fitted, folder, *overrides):
    changes = ["LINEAR_FIT=null", "epochs=1", f"output_dir={folder}", *overrides]
    return train_model(get_config(fitted.config, changes), fitted.weights, validate=False)


def test_the_first_epoch_has_the_loss_of_the_fit(fitted, tmp_path):
    ended, result = last_row(tmp_path / "fit")["train_loss"], further(fitted, tmp_path / "further")
    assert last_row(tmp_path / "further")["train_loss"] == pytest.approx(ended, abs=0.03)
    before, after = read_arrays(fitted.weights), read_arrays(result.weights)
    changed = [name for name in before if not np.array_equal(before[name], after[name])]
    assert changed and not any(name.endswith(("._mean", "._variance")) for name in changed)
    assert get_config(result.config).frozen_statistics
    if "TwoStream" in fitted.recipe:
        further(fitted, tmp_path / "by_batch", "frozen_statistics=false")
        assert last_row(tmp_path / "by_batch")["train_loss"] > 5 * ended
