"""How a row of probabilities becomes the answer that the command line, the server and Python give."""

from typing import Any

import numpy as np

from toolkit.errors import ConfigError
from toolkit.target import Target


def answer_of(
    target: Target, probabilities: np.ndarray, topk: int = 5, unfamiliar: bool | None = None
) -> dict[str, Any]:
    """`top`, the likeliest classes. A model with thresholds adds `labels`: the names of all that reach theirs."""
    if topk < 1:
        raise ConfigError(f"topk is {topk}; ask for at least 1 class.")
    names, order = target.class_names, np.argsort(-probabilities, kind="stable")
    top = [{"id": id, "name": names[id], "score": round(float(probabilities[id]), 6)} for id in order[:topk].tolist()]
    answer: dict[str, Any] = {"top": top}
    if (raised := target.raised(probabilities)) is not None:
        answer["labels"] = [names[id] for id in order[raised[order]]]
    return answer if unfamiliar is None else answer | {"unfamiliar": unfamiliar}
