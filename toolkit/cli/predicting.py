"""Prints predictions as they come, as a table or as JSON lines."""

import json
import logging
from collections.abc import Iterable, Iterator

from toolkit.errors import DataError
from toolkit.runtime.log import printable
from toolkit.tasks.predict import Answer

log = logging.getLogger(__name__)

_BAR_WIDTH = 20


def print_answers(answers: Iterable[Answer | DataError], as_json: bool) -> int:
    """Returns the number of inputs that could not be read."""
    read = bad = 0
    for answer in answers:
        if isinstance(answer, DataError):
            bad += 1
            log.error("%s", printable(answer))
            continue
        read += not answer.get("start")
        print(json.dumps(answer) if as_json else "\n".join(_table(answer)), flush=True)
    if bad and read + bad > 1:
        log.error("%d of %d inputs could not be read.", bad, read + bad)
    return bad


def _table(answer: Answer) -> Iterator[str]:
    if not answer.get("start"):  # It is an input's only answer, or its first window.
        yield printable(answer["path"])
    scores = [(entry["score"], printable(entry["name"])) for entry in answer["top"]]
    if "start" in answer:
        classes = "  ".join(f"{score:6.1%} {name}" for score, name in scores)
        yield f"  {answer['start']:8.2f} - {answer['end']:8.2f} s  {classes}"
    else:
        yield from (f"  {score:6.1%}  {'#' * round(score * _BAR_WIDTH):{_BAR_WIDTH}}  {name}" for score, name in scores)
