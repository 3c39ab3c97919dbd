"""How a row of probabilities becomes the answer that the command line, the server and Python give."""

from typing import Any

import numpy as np

from toolkit.errors import ConfigError
from toolkit.target import Target


def answer_of(target: Target, probabilities: np.ndarray, topk: int = 5) -> dict[str, Any]:
    """`top`, the likeliest classes. A model with thresholds adds `labels`: the names of all that reach theirs."""
    if topk < 1:
        raise ConfigError(f"topk is {topk}; ask for at least 1 class.")
    names, order = target.class_names, np.argsort(-probabilities, kind="stable")
    top = [{"id": id, "name": names[id], "score": round(float(probabilities[id]), 6)} for id in order[:topk].tolist()]
    if (raised := target.raised(probabilities)) is None:
        return {"top": top}
    return {"top": top, "labels": [names[id] for id in order[raised[order]]]}
