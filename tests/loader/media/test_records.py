import os
import pickle

import numpy as np
import pytest

from toolkit.errors import DataError
from toolkit.loader.media.array_files import read_array_file
from toolkit.loader.media.kinds import kind_of
from toolkit.loader.media.source import open_source
from toolkit.loader.pipeline.build import build_pipeline
from toolkit.loader.sources.build import build_reader

JOINTS = np.random.default_rng(0).normal(size=(2, 9, 5, 3)).astype("float32")


def saved(folder, array, name="sample.npy"):
    with open(folder / name, "wb") as file:
        np.save(file, array)
    return str(folder / name)


@pytest.mark.parametrize(
    ("array", "people"), [(JOINTS, 2), (JOINTS[0], 1), (JOINTS[:1].swapaxes(0, 3), 1), (JOINTS.swapaxes(0, 3)[None], 2)]
)
def test_every_layout_gives_people_frames_joints_coordinates(tmp_path, array, people):
    path = saved(tmp_path, array, "upload")
    assert kind_of(path) == "arrays"
    np.testing.assert_array_equal(open_source(path).joints, JOINTS[:people])


def test_padding_is_not_counted_and_a_missing_joint_is_not_drawn(tmp_path):
    joints = np.concatenate([JOINTS[0], np.zeros((4, 5, 3))])
    joints[1] = np.nan
    source = open_source(saved(tmp_path, joints))
    first, second = source.read([0, 1])
    assert len(source) == 9 and np.ptp(first) > 0 and np.ptp(second) == 0
    with pytest.raises(DataError, match=r"sample\.npy: joint 0 is NaN in frame 1"):
        source.require_complete()


@pytest.mark.parametrize(
    ("array", "fault"),
    [
        (np.zeros((0, 5, 3)), "is empty"),
        (np.zeros((9, 5, 3)), "is empty"),
        (np.full((9, 5, 3), np.nan), "is empty"),
        (np.full((9, 5, 3), np.inf), "infinite"),
        (np.ones((9, 15)), r"the shape \[9, 15\]"),
        (np.ones((9, 3, 25)), "Order the axes"),
        (np.full((9, 5, 3), "a"), "array of numbers"),
        (np.array([print]), "not a whole .npy file of numbers"),
        (np.ones((4, 3, 9, 5, 1)), r"holds 4 samples\. Name one"),
    ],
)
def test_a_bad_array_is_named(tmp_path, array, fault):
    with pytest.raises(DataError, match=rf"sample\.npy: .*{fault}"):
        open_source(saved(tmp_path, array))


def test_one_sample_of_a_mapped_file_is_named_in_brackets(tmp_path):
    path = saved(tmp_path, np.stack([JOINTS + 1, JOINTS]).swapaxes(1, 4))
    assert isinstance(read_array_file(path), np.memmap)
    np.testing.assert_array_equal(open_source(f"{path}[1] (its name)").joints, JOINTS)
    with pytest.raises(DataError, match="not this one"):
        open_source(f"{path}[2]")


@pytest.mark.parametrize("protocol", range(6))
def test_pickles_give_arrays_and_containers_and_never_run(tmp_path, protocol):
    class Code:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    path = tmp_path / "sample.pkl"
    path.write_bytes(pickle.dumps({b"a": (np.array(["x", "yz"]), np.int32(4), 0.5), 7: [JOINTS, None]}, protocol))
    content = read_array_file(str(path))
    assert content[b"a"][0].tolist() == ["x", "yz"] and content[b"a"][1:] == [4, 0.5]
    np.testing.assert_array_equal(content[7][0], JOINTS)
    path.write_bytes(pickle.dumps({"keypoint": Code()}, protocol))
    with pytest.raises(DataError, match=r"sample\.pkl: it is refused, because it asks to run"):
        open_source(path)
    assert not (tmp_path / "ran").exists()


def test_a_pickle_that_repeats_an_array_is_refused(tmp_path):
    (tmp_path / "sample.pkl").write_bytes(pickle.dumps([np.ones((100, 25, 3))] * 100_000))
    with pytest.raises(DataError, match="a list of over 128 MiB"):
        open_source(tmp_path / "sample.pkl")


def test_a_model_for_pictures_never_scores_the_drawing_of_a_skeleton(tmp_path):
    with pytest.raises(DataError, match=r"sample\.npy: it holds a skeleton sequence, and the model takes pictures"):
        build_pipeline({}).run(open_source(saved(tmp_path, JOINTS)), np.random.default_rng(0))


def test_a_pickle_that_only_names_a_function_is_refused(tmp_path):
    (file := tmp_path / "sample.pkl").write_bytes(pickle.dumps({"keypoint": np.ones(3), "later": eval}))
    with pytest.raises(DataError, match=r"sample\.pkl: it is refused.*'eval'"):
        read_array_file(str(file))


def test_too_long_a_list_of_features_is_refused_before_any_is_read(tmp_path):
    (listing := tmp_path / "train.list").write_text("absent.pkl\n" * 501)
    with pytest.raises(DataError, match=r"train\.list has 501 samples.*at most 500 "):
        build_reader({"format": "FeatureDataset", "file_path": listing, "num_classes": 1_000_000}, "DATASET.train")
