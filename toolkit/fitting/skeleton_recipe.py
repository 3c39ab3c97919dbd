"""The recipe for skeletons, with what the data says of their form."""

from collections import Counter
from contextlib import suppress

import numpy as np

from toolkit.config.data_keys import SPLITS
from toolkit.config.node import Config, copied
from toolkit.config.resolve import checked
from toolkit.errors import DataError
from toolkit.fitting.describe import read_sample
from toolkit.fitting.descriptors.base import build_descriptors
from toolkit.fitting.descriptors.of_poses import MOST_DESCRIBED
from toolkit.fitting.descriptors.skeletons import Positions
from toolkit.loader.batch import Failure
from toolkit.loader.dataset import Dataset
from toolkit.loader.media.body import Body, found_joints
from toolkit.loader.media.record import uncut
from toolkit.loader.media.skeleton import SkeletonSource
from toolkit.loader.splits import check_unreadable, open_split
from toolkit.solver.ridge import in_turns

_LOOKED_AT, _MOST_FRAMES_KEPT = 400, 64
_IN_PIXELS = 10  # With x and y this much larger than the third column, that could hardly be a depth.


def with_form_of_skeletons(cfg: Config) -> Config:
    """Fills in `auto/skeleton_descriptors` from most of the training samples. Any other recipe stays as it is."""
    if cfg.MODEL.backbone.get("descriptors") != [{"name": "Positions"}]:
        return cfg
    if not (sequences := _some_sequences(open_split(cfg, "train"))):
        return cfg
    (((joints, columns), _),) = Counter(each.shape[2:] for each in sequences).most_common(1)
    body = Body([each for each in sequences if each.shape[2:] == (joints, columns)])
    counts = [np.isfinite(found_joints(each, body.axes)[..., 0]).any(axis=(1, 2)).sum() for each in body.sequences]
    # A pose estimator sees a passer-by now and then. That should not double every vector.
    people = int(np.clip(np.quantile(counts, 0.98, method="lower"), 1, MOST_DESCRIBED))
    forms = [Positions(joints, columns, axes, Body(body.sequences, axes).up, people) for axes in _axes(body)]
    changed, sections = copied(cfg), [form.section() for form in forms]
    changed.MODEL.backbone.descriptors = sections
    changed.PIPELINE = Config({split: {"transform": [{"Describe": {"descriptors": sections}}]} for split in SPLITS})
    return checked(changed)


def check_validation(cfg: Config, valid: Dataset) -> None:
    """Validation comes last, so a bad sequence would otherwise cost the whole fit."""
    descriptors, failures = build_descriptors(cfg.MODEL.backbone.descriptors, "MODEL.backbone.descriptors"), []
    for index in range(len(valid)):
        try:
            with valid.open(index) as source:
                read_sample(source, descriptors, still=False)
        except DataError as error:
            failures.append(Failure.of(index, valid.path(index), error))
    check_unreadable(cfg, failures, len(valid), "valid")


def _some_sequences(train: Dataset) -> list[np.ndarray]:
    sequences = []
    for index in in_turns(train.labels, np.random.default_rng(0))[:_LOOKED_AT].tolist():
        with suppress(DataError), train.open(index) as source:
            if isinstance(sequence := uncut(source), SkeletonSource):
                sequences.append(sequence.joints[:, :: len(sequence) // _MOST_FRAMES_KEPT + 1].copy())
    return sequences


def _axes(body: Body) -> list[int]:
    """A third column that may be a confidence or a depth is tried as both, and cross-validation weighs them."""
    if body.axes == min(body.sequences[0].shape[3], 3):
        return [body.axes]
    x, y, third = np.max([np.nan_to_num(np.abs(each[..., :3])).max(axis=(0, 1, 2)) for each in body.sequences], axis=0)
    return [2] if max(x, y) > _IN_PIXELS * third else [2, 3]
