import re
from pathlib import Path

import numpy as np
import pytest

from toolkit import DATASETS, ConfigError, DataError, build_dataloader

from support.data_sets import dataset_of, stages


def test_the_example_in_the_docs(tmp_path):
    page = (Path(__file__).parents[2] / "docs" / "data.md").read_text(encoding="utf-8")
    exec(re.search(r"```python\n(# my_data.py.*?)```", page, re.DOTALL)[1], {"__name__": "my_data"})
    for name, grey in {"walk_1": 255, "run_1": 0}.items():
        np.save(tmp_path / f"{name}.npy", np.full((4, 16, 16, 3), grey, np.uint8))
    (tmp_path / "run_2.npy").write_bytes(b"")
    dataset = dataset_of("NumpyClips", folder=str(tmp_path), seed=3, cache="auto")
    (batch,) = build_dataloader(dataset, 3, 2)
    assert (dataset.class_names, batch.labels.tolist()) == (["run", "walk"], [0, 1])
    assert batch.pixels.mean(axis=(1, 2, 3, 4, 5)).tolist() == [0, 255]
    assert [failure.path for failure in batch.failures] == [str(tmp_path / "run_2.npy")]


def test_a_dataset_without_the_protocol_is_refused():
    DATASETS.register(type("NoProtocol", (), {"labels": [0]}))
    with pytest.raises(ConfigError, match="NoProtocol needs a `labels` attribute and a `load"):
        dataset_of("NoProtocol")


def test_a_users_labels_are_checked_too():
    DATASETS.register(type("TooHigh", (), {"labels": np.array([0, 9]), "load": lambda self, index: b""}))
    with pytest.raises(DataError, match=r"DATASET\.train, sample 1: label 9 is outside 0-2"):
        dataset_of("TooHigh", num_classes=3)


def test_synthetic_samples_follow_the_class_count():
    dataset = dataset_of("SyntheticDataset", stages(), samples=5, frames=4, height=8, width=12, num_classes=3)
    assert dataset.labels.tolist() == [0, 1, 2, 0, 1]
    assert [(part.shape, part.dtype) for part in dataset[-1]] == [((2, 3, 8, 12), np.float32), ((1,), np.int64)]
