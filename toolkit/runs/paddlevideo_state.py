"""A checkpoint of PaddleVideo's: a .pdparams file, and a .pdopt file that is keyed by generated parameter names."""

import re
from pathlib import Path

import numpy as np

from toolkit.errors import WeightsError
from toolkit.modeling.weights.files import read_arrays, read_pickle

_NAME_TABLE = "StructuredToParameterName@@"
_SLOT = re.compile(
    r"(?P<parameter>.+?)(_fp32_master_\d+)?"
    r"_(?P<slot>velocity|moment[12]|beta[12]_pow_acc|momentum|mean_square|mean_grad)_\d+"
)


def read_paddlevideo_state(weights: Path, optimizer: Path) -> tuple[dict[str, np.ndarray], dict[str, np.ndarray]]:
    """The weights by state key, and the optimizer's arrays as `<state key>/<slot>`."""
    # An LSTM's weights have two keys each, and the optimizer knows them by the first.
    state_keys = {generated: key for key, generated in reversed(read_pickle(weights).get(_NAME_TABLE, {}).items())}
    slots = {}
    for name, value in read_pickle(optimizer).items():
        if not (match := _SLOT.fullmatch(name)):
            continue
        if match["parameter"] not in state_keys:
            raise WeightsError(
                f"{optimizer} has state for '{match['parameter']}', which {weights.name} does not name, so the two "
                "were not saved together. Start a new run from the weights with -w."
            )
        slots[f"{state_keys[match['parameter']]}/{match['slot']}"] = value
    return read_arrays(weights), slots
