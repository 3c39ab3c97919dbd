import json
import os
import pickle
import struct
import subprocess
import sys
from collections import OrderedDict

import numpy as np
import paddle
import pytest
import safetensors.numpy

from toolkit import WeightsError
from toolkit.modeling.weights import files
from toolkit.modeling.weights.files import read_arrays, read_metadata, read_pickle, write_weights

ARRAYS = {
    "conv.weight": np.arange(24, dtype="float32").reshape(2, 3, 4),
    "half": np.array([1.5, -2], "float16"),
    "index": np.array([[1, 2]], "int64"),
    "scalar": np.array(3, "float32"),
}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.pdparams"


def assert_holds(path, expected):
    arrays = read_arrays(path)
    assert arrays.keys() == expected.keys()
    for name, array in expected.items():
        np.testing.assert_array_equal(arrays[name], array, strict=True)


def test_our_file_round_trips_and_is_a_flat_dict_to_paddle(path):
    write_weights(path, ARRAYS, {"class_names": ["蚂蚁", "bee"], "epoch": 3})
    assert_holds(path, ARRAYS)
    assert read_metadata(path) == {"class_names": ["蚂蚁", "bee"], "epoch": 3}
    np.testing.assert_equal({name: value.numpy() for name, value in paddle.load(str(path)).items()}, ARRAYS)


def test_large_arrays_round_trip(path):
    arrays = {"big": np.arange(300_000, dtype="float32").reshape(300, -1).T}
    write_weights(path, arrays, None)
    assert_holds(path, arrays)


@pytest.mark.parametrize("protocol", [2, 3, 4])
@pytest.mark.parametrize("wrap", [lambda state: state, lambda state: {"state_dict": state, "epoch": 4}])
def test_reads_what_paddle_saves(path, protocol, wrap):
    paddle.save(wrap({name: paddle.to_tensor(array) for name, array in ARRAYS.items()}), str(path), protocol=protocol)
    assert_holds(path, ARRAYS)
    assert read_metadata(path) is None


@pytest.mark.parametrize("protocol", [2, 3, 4, 5])
def test_reads_any_array_layout(path, protocol):
    odd = {"fortran": np.asfortranarray(ARRAYS["conv.weight"]), "empty": np.zeros((0, 2), "float32")}
    path.write_bytes(pickle.dumps(OrderedDict(odd, big_endian=np.arange(3, dtype=">f4"), best=np.float32(1)), protocol))
    assert_holds(path, odd | {"big_endian": np.arange(3, dtype="float32")})


def test_reads_numpy_1_names_and_sliced_arrays(path):
    parts = {"w@@.0": np.arange(4.0), "w@@.1": np.arange(4.0, 6)}
    notes = {"UnpackBigParamInfor@@": {"w": {"OriginShape": (2, 3), "slices": list(parts)}}}
    path.write_bytes(pickle.dumps(parts | notes, 2).replace(b"numpy._core", b"numpy.core"))
    assert_holds(path, {"w": np.arange(6.0).reshape(2, 3)})


def test_reads_bfloat16_from_both_formats(path):
    expected = {"w": np.array([1.5, -2], "float32")}
    paddle.save({"w": paddle.to_tensor(expected["w"]).astype("bfloat16")}, str(path))
    assert_holds(path, expected)
    header = json.dumps({"w": {"dtype": "BF16", "shape": [2], "data_offsets": [0, 4]}}).encode()
    path.write_bytes(struct.pack("<Q", len(header)) + header + bytes.fromhex("c03f00c0"))
    assert_holds(path, expected)


def test_reads_safetensors_by_content(path):
    safetensors.numpy.save_file(ARRAYS, path)
    assert_holds(path, ARRAYS)


def test_an_optimizer_file_keeps_its_bookkeeping(path):
    content = {"w_velocity": np.ones(2), "LR_Scheduler": {"last_epoch": 3, "last_lr": np.float64(0.1)}}
    path.write_bytes(pickle.dumps(content))
    np.testing.assert_equal(read_pickle(path), content)


class Runs:
    def __init__(self, *call):
        self.call = call

    def __reduce__(self):
        return self.call


@pytest.mark.parametrize("protocol", [2, 4])
@pytest.mark.parametrize("through_eval", [False, True])
def test_loading_runs_no_code(path, protocol, through_eval):
    mark = str(path.with_name("ran"))
    code = Runs(eval, (f"__import__('os').mkdir({mark!r})",)) if through_eval else Runs(os.mkdir, (mark,))
    path.write_bytes(pickle.dumps({**ARRAYS, "w": code}, protocol))
    with pytest.raises(WeightsError, match="asks to run"):
        read_arrays(path)
    assert not os.path.exists(mark)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "damaged"),
        (b"PK\x03\x04 and so on", "PyTorch"),
        (b"<!DOCTYPE html>", "web page"),
        (b"version https://git-lfs.github.com/spec/v1", "git lfs pull"),
        (b"epochs: 3", "neither"),
        (pickle.dumps([1, 2]), "holds no weights"),
        (pickle.dumps({"w": np.array([None])}), "not of numbers"),
        (pickle.dumps({(1, 2): 3}), "not text"),
        (b"\x80\x04}r\xff\xff\xff\xff.", "holds no weights"),  # A memo index of four billion.
        (b"\x80\x04\x8e" + struct.pack("<Q", 2**50), "damaged"),  # A petabyte is announced.
        (b"\x80\x04)" + b"\x85" * 20_000 + b".", "holds no weights"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_says_what_is_wrong_with_a_file(path, content, message):
    path.write_bytes(content)
    with pytest.raises(WeightsError, match=f"model.pdparams.*{message}"):
        read_arrays(path)


def test_a_file_cannot_expand_by_repeating_itself(path):
    make, arguments, state = np.zeros(10_000).__reduce__()
    path.write_bytes(pickle.dumps({f"w{number}": Runs(make, arguments, state) for number in range(50)}))
    with pytest.raises(WeightsError, match="expands"):
        read_arrays(path)


def test_a_newer_format_asks_for_an_upgrade(path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(files, "FORMAT_VERSION", 3)
        write_weights(path, ARRAYS, {})
    with pytest.raises(files.NewerFormatError, match="Upgrade"):
        read_arrays(path)


def test_any_changed_byte_or_cut_in_our_file_is_noticed(path):
    write_weights(path, ARRAYS, {"epoch": 1})
    whole, bare_pickle = path.read_bytes(), len(pickle.dumps(ARRAYS, 4))
    for place in range(len(whole)):
        changed = whole[:place] + bytes([whole[place] ^ 0x10]) + whole[place + 1 :]
        for content in [changed] if place == bare_pickle else [changed, whole[:place]]:
            path.write_bytes(content)
            with pytest.raises(WeightsError):
                read_arrays(path)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("form", [2, 4, 5, "safetensors"])
def test_fuzzed_files_give_arrays_or_our_error(path, form):
    sliced = {"UnpackBigParamInfor@@": {"w": {"OriginShape": (2,), "slices": ["half"]}}}
    whole = safetensors.numpy.save(ARRAYS) if form == "safetensors" else pickle.dumps(ARRAYS | sliced, form)
    random, refused = np.random.default_rng(0), 0
    for _ in range(500):
        start, donor = random.integers(len(whole), size=2)
        patch = random.bytes(1) if random.random() < 0.5 else whole[donor : donor + random.integers(8)]
        path.write_bytes(whole[:start] + patch + whole[start + random.integers(3) :])
        try:
            read_metadata(path)
            assert all(isinstance(array, np.ndarray) for array in read_arrays(path).values())
        except WeightsError:
            refused += 1
    assert 250 < refused < 500


def test_reading_needs_no_paddle():
    code = "import sys, toolkit.modeling.weights.locate; sys.exit('paddle' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
