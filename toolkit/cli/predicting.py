"""--predict: print the classes of each input, and go on past a bad one."""

import json
import logging
from collections.abc import Iterable, Iterator
from typing import Any

from toolkit.errors import DataError
from toolkit.inference.predictor import Predictor
from toolkit.inference.windows import check_window
from toolkit.loader.sources.unlabelled import find_inputs
from toolkit.runtime.log import printable

log = logging.getLogger(__name__)

_BAR_WIDTH = 20


def predict_paths(
    predictor: Predictor,
    paths: Iterable[str],
    *,
    topk: int = 5,
    as_json: bool = False,
    window: float | None = None,
    stride: float | None = None,
) -> int:
    """Print each result as soon as it is known, and return the number of inputs that could not be read."""
    check_window(window, stride)
    total = bad = 0
    for found in (found for path in paths for found in find_inputs(str(path), predictor.takes_images)):
        total += 1
        try:
            if isinstance(found, DataError):
                raise found
            results = (
                predictor.timeline(found, window, stride, topk) if window else [{"top": predictor.predict(found, topk)}]
            )
            for line in _json_lines(found, results) if as_json else _table(found, results):
                print(line, flush=True)
        except DataError as error:
            bad += 1
            log.error("%s", printable(error))
    if bad and total > 1:
        log.error("%d of %d inputs could not be read.", bad, total)
    return bad


def _json_lines(path: str, results: Iterable[dict[str, Any]]) -> Iterator[str]:
    return (json.dumps({"path": path, **result}) for result in results)


def _table(path: str, results: Iterable[dict[str, Any]]) -> Iterator[str]:
    for number, result in enumerate(results):
        if not number:
            yield printable(path)
        scores = [(entry["score"], printable(entry["name"])) for entry in result["top"]]
        if "start" in result:
            classes = "  ".join(f"{score:6.1%} {name}" for score, name in scores)
            yield f"  {result['start']:8.2f} - {result['end']:8.2f} s  {classes}"
        else:
            yield from (
                f"  {score:6.1%}  {'#' * round(score * _BAR_WIDTH):{_BAR_WIDTH}}  {name}" for score, name in scores
            )
