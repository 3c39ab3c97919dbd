"""--predict: the classes of each input that some paths stand for."""

from collections.abc import Iterable, Iterator
from typing import Any

from toolkit.errors import DataError
from toolkit.inference.predictor import Predictor
from toolkit.loader.sources.unlabelled import find_inputs

Answer = dict[str, Any]


def predict_paths(
    predictor: Predictor, paths: Iterable[str], topk: int, window: float | None = None, stride: float | None = None
) -> Iterator[Answer | DataError]:
    """Each answer as soon as it is known. An input that cannot be read gives its error, and the rest go on."""
    for found in (found for path in paths for found in find_inputs(str(path), predictor.takes_images)):
        try:
            if isinstance(found, DataError):
                raise found
            answers = (
                predictor.timeline(found, window, stride, topk) if window else [{"top": predictor.predict(found, topk)}]
            )
            yield from ({"path": found, **answer} for answer in answers)
        except DataError as error:
            yield error
