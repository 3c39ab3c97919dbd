import zipfile

import numpy as np
import pytest

from toolkit import WeightsError
from toolkit.modeling.weights.files import read_arrays


def write_torch(folder, builder="torch._utils\n_rebuild_tensor_v2", offset=1):
    """A mapping of `w` to a transposed 3 x 2 view of seven floats, in pickle's text protocol."""
    storage = "(Vstorage\nctorch\nFloatStorage\nV0\nVcpu\nI7\ntQ"
    with zipfile.ZipFile(path := folder / "pytorch_model.bin", "w") as archive:
        archive.writestr("m/data.pkl", f"(Vw\nc{builder}\n({storage}I{offset}\n(I3\nI2\nt(I1\nI3\ntI00\ntRd.")
        archive.writestr("m/data/0", np.arange(7, dtype="<f4").tobytes())
    return path


def test_reads_a_view_of_a_storage(tmp_path):
    assert read_arrays(write_torch(tmp_path))["w"].tolist() == [[1, 4], [2, 5], [3, 6]]


@pytest.mark.parametrize(
    ("changes", "message"), [({"builder": "builtins\nprint"}, r"asks for builtins\.print"), ({"offset": 2}, "buffer")]
)
def test_refuses_code_and_views_beyond_the_data(tmp_path, changes, message):
    with pytest.raises(WeightsError, match=message):
        read_arrays(write_torch(tmp_path, **changes))
