import numpy as np
import pytest

from toolkit.errors import WeightsError
from toolkit.modeling.weights.files import amend_metadata, read_arrays, write_weights
from toolkit.runs.description import Description


def test_a_calibration_joins_weights_that_are_already_written(tmp_path):
    write_weights(path := tmp_path / "a.pdparams", {"w": np.arange(3.0)}, {"class_names": ["a", "b"]})
    assert Description.of_weights(path).calibration.clip_seconds is None
    amend_metadata(path, {"calibration": {"clip_seconds": 2.5}})
    description = Description.of_weights(path)
    assert (description.calibration.clip_seconds, description.target.names) == (2.5, ["a", "b"])
    assert read_arrays(path)["w"].tolist() == [0, 1, 2]


@pytest.mark.parametrize(("stored", "cause"), [({"version": 99}, "Upgrade"), ({"clip_seconds": -1}, "clip_seconds")])
def test_a_calibration_that_cannot_be_used_is_refused(stored, cause):
    with pytest.raises(WeightsError, match=cause):
        Description.from_metadata({"calibration": stored})
