"""The signatures of a bounded number of a data set's samples."""

from contextlib import suppress
from typing import NamedTuple

import numpy as np

from toolkit.errors import DataError
from toolkit.inference.familiarity import Judge
from toolkit.inference.signature import Signature, read_signature
from toolkit.loader.dataset import Dataset
from toolkit.runs.calibration import Familiarity

# Large videos are slow to decode, so fewer of them are read. Time is no limit, since a result may not depend on it.
_PIXELS_FOR_EACH, _LEAST_SHARE, _FRAMES_BETWEEN_KEYS = 2 * 10**7, 0.2, 250
_MOST_TESTED, _MANY, _FEWEST_WORTH_SAYING = 100, 0.2, 3


class Signed(NamedTuple):
    indices: list[int]
    signatures: list[Signature]


def signatures_of(dataset: Dataset, indices: list[int], side: int) -> Signed:
    """Of as many of these as the limit on decoding allows. Unreadable ones are reported by whoever scores them."""
    signed, pixels = Signed([], []), 0
    for index in indices:
        if pixels > _PIXELS_FOR_EACH * len(indices) and len(signed.indices) >= max(_LEAST_SHARE * len(indices), 16):
            break
        with suppress(DataError), dataset.open(index) as source:
            signed.signatures.append(read_signature(source, side, still=dataset.pipeline.frames == 1))
            signed.indices.append(index)
            pixels += source.size[0] * source.size[1] * min(len(source), _FRAMES_BETWEEN_KEYS)
    return signed


def unfamiliar_cautions(record: Familiarity | None, dataset: Dataset) -> list[str]:
    """A sentence for --test, if many of its samples are unlike the training data."""
    if record is None:
        return []
    indices = np.random.default_rng(0).permutation(len(dataset))[:_MOST_TESTED].tolist()
    flags = list(map(Judge(record).is_unfamiliar, signatures_of(dataset, indices, record.side).signatures))
    if sum(flags) < max(_MANY * len(flags), _FEWEST_WORTH_SAYING):
        return []
    among = f"the {len(flags)} test samples" if len(flags) == len(dataset) else f"{len(flags)} random test samples"
    return [f"{sum(flags)} of {among} are unfamiliar: unlike the training data. Add such footage to the training set."]
