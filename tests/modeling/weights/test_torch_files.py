import zipfile

import numpy as np
import pytest

from toolkit import WeightsError
from toolkit.modeling.weights.files import read_arrays


def write_torch(folder, builder="torch._utils\n_rebuild_tensor_v2", offset=1, start="", end="."):
    """A state dict with `w`, a transposed 3 x 2 view of seven floats, mostly in pickle's text protocol."""
    storage = "(Vstorage\nctorch\nFloatStorage\nV0\nVcpu\nI7\ntQ"
    tensor = f"c{builder}\n({storage}I{offset}\n(I3\nI2\nt(I1\nI3\ntI00\ntR"
    with zipfile.ZipFile(path := folder / "pytorch_model.bin", "w") as archive:
        archive.writestr("m/data.pkl", f"{start}ccollections\nOrderedDict\n)RVw\n{tensor}s}}V_metadata\n}}sb{end}")
        archive.writestr("m/data/0", np.arange(7, dtype="<f4").tobytes())
    return path


def test_reads_a_view_of_a_storage(tmp_path):
    assert read_arrays(write_torch(tmp_path))["w"].tolist() == [[1, 4], [2, 5], [3, 6]]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"builder": "builtins\nprint"}, r"asks to run 'builtins\.print'"),
        ({"start": "ctorch._utils\n_rebuild_tensor_v2\n}b"}, "sets the state of something"),
        ({"start": "})Ns"}, "key that is not text"),
        ({"offset": 2}, "buffer"),
        ({"end": ""}, "Copy it again"),
    ],
)
def test_refuses_code_damage_and_views_beyond_the_data(tmp_path, changes, message):
    with pytest.raises(WeightsError, match=message):
        read_arrays(write_torch(tmp_path, **changes))
