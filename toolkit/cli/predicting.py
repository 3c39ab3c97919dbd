"""--predict: from its flags to the task, and from the task's lines to the terminal and the webhook."""

import json
import logging
from argparse import Namespace
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, closing
from functools import cache, partial
from itertools import chain, takewhile
from pathlib import Path

from toolkit.cli.answer_table import rows_of
from toolkit.errors import DataError, Stopped
from toolkit.inference.predictor import Predictor
from toolkit.loader.media.addresses import is_address
from toolkit.runtime.log import printable
from toolkit.runtime.signals import StopRequest, handling_stop_signals
from toolkit.tasks import predict as task
from toolkit.tasks.predict import Begun, Finished, Item, Line, Question

log = logging.getLogger(__name__)

_Model = tuple[str, str | None, tuple[str, ...], bool]


def predict(flags: Namespace, overrides: list[str]) -> int:
    with ExitStack() as stack:
        post = _poster(flags.webhook, stack)
        model = flags.weights, flags.config, tuple(overrides), flags.trust_imports
        predictor = Predictor(*model)
        question = Question(flags.topk or 5, flags.window, flags.stride, bool(flags.events), bool(flags.ongoing))
        inputs = task.inputs_of(predictor, flags.predict)
        if output := flags.output and Path(flags.output).expanduser():
            task.check_output(output, inputs)
        if flags.explain:
            return 2 if _show(task.explained(predictor, inputs, question.topk, output), flags.json, post) else 0

        stack.enter_context(handling_stop_signals(stop := StopRequest()))
        items = _items(predictor, model, inputs, question, flags.nproc or 1, lambda: stop.signal is not None)
        bad = _show(task.saved(items, predictor, output) if output else items, flags.json, post)
    # A signal is how a live source ends, but of files some part is missing.
    if stop.signal and not all(map(is_address, inputs)):
        raise Stopped("Stopped before the end. The results cover only what was read until then.")
    return 2 if bad else 0


def _poster(url: str | None, stack: ExitStack) -> Callable[[Line], None]:
    if not url:
        return lambda line: None
    from toolkit.runtime.webhook import Webhook

    return stack.enter_context(closing(Webhook(url))).post


def _items(
    predictor: Predictor,
    model: _Model,
    inputs: list[str | DataError],
    question: Question,
    ranks: int,
    stopped: Callable[[], bool],
) -> Iterator[Item]:
    if (ranks := min(ranks, len(inputs))) > 1:
        from toolkit.runtime.pool import shared

        return chain.from_iterable(shared(partial(_on_rank, model, question), inputs, ranks, stopped))
    if len(inputs) > 1 and any(map(is_address, inputs[:-1])):
        log.warning("Inputs are read in turn, so those after a live source wait. Run one command for each camera.")
    remaining = takewhile(lambda _: not stopped(), inputs)
    return (item for found in remaining for item in task.predict_input(predictor, found, question, stopped))


_ranks_predictor = cache(Predictor)


def _on_rank(model: _Model, question: Question, found: str | DataError) -> list[Item]:
    return list(task.predict_input(_ranks_predictor(*model), found, question))


def _show(items: Iterable[Item], as_json: bool, post: Callable[[Line], None]) -> int:
    """Returns the number of inputs that could not be read."""
    read, bad, heading = 0, 0, None
    for item in items:
        if isinstance(item, DataError):
            bad += 1
            log.error("%s", printable(item))
        elif isinstance(item, Finished):
            if heading is None and not as_json:
                log.info("%s: no events.", printable(item.path))
            read, heading = read + 1, None
        else:
            post(line := item.line if isinstance(item, Begun) else item)
            if not as_json:
                print(
                    *([] if heading == line["path"] else [printable(line["path"])]),
                    *rows_of(line),
                    sep="\n",
                    flush=True,
                )
            else:
                if "caution" in line:
                    log.warning("%s: %s", printable(line["path"]), line["caution"])
                print(json.dumps(line), flush=True)
            heading = line["path"]
    if bad and read + bad > 1:
        log.error("%d of %d inputs could not be read.", bad, read + bad)
    return bad
