import shutil
from types import SimpleNamespace

import numpy as np
import pytest

from toolkit.loader.media.source import ArraySource
from toolkit.loader.sources.class_folders import FolderDataset
from toolkit.loader.sources.fingerprints import concealed, fingerprints, revealed
from toolkit.loader.sources.samples import UsersReader

from support.media import moving_frames, write_frames


def folder_of(root, **contents):
    (root / "a").mkdir(parents=True)
    for name, content in contents.items():
        (root / "a" / f"{name}.mp4").write_bytes(content)
    return FolderDataset(root)


def test_stored_fingerprints_keep_their_meaning(tmp_path):
    large = bytes(range(251)) * 4000
    assert fingerprints(folder_of(tmp_path, large=large, small=b"clip"), [0, 1]) == [
        "9cceadb35663fc7b",
        "a351005fa24b5a51",
    ]


def test_every_byte_of_a_small_file_counts(tmp_path):
    content = np.random.default_rng(0).bytes(100_000)
    changed = {f"at{at}": content[:at] + b"change" + content[at + 6 :] for at in range(0, 100_000, 3333)}
    assert len(set(fingerprints(folder_of(tmp_path, **changed), range(len(changed))))) == len(changed)


def test_a_folder_of_frames_is_known_under_another_name(tmp_path):
    for seed in (0, 1):
        write_frames(tmp_path / "a" / str(seed), moving_frames(6, seed=seed))
    shutil.copytree(tmp_path / "a/0", tmp_path / "a/copy")
    first, second, copy = fingerprints(FolderDataset(tmp_path), range(3))
    assert first == copy != second


@pytest.mark.parametrize("wrap", [np.asarray, ArraySource, lambda frames: {"data": frames}, np.ndarray.tobytes])
def test_samples_that_are_no_files_are_known_too(wrap):
    dataset = SimpleNamespace(labels=[0] * 3, load=lambda index: wrap(np.array(moving_frames(4, seed=index % 2))))
    first, second, again = fingerprints(UsersReader(dataset, "DATASET.train"), range(3))
    assert first == again != second


def test_a_stand_in_finds_its_own_file_before_a_copy_and_follows_a_renamed_one(tmp_path):
    reader = folder_of(tmp_path / "then", ann=b"1", bob=b"2", twin=b"1")
    hidden = concealed(reader, ["a/ann.mp4", "a/bob.mp4"])
    assert revealed(reader, hidden) == ["a/ann.mp4", "a/bob.mp4"]
    assert revealed(folder_of(tmp_path / "now", ann=b"1", renamed=b"2"), hidden) == ["a/ann.mp4", "a/renamed.mp4"]
