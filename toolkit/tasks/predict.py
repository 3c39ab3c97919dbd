"""--predict: the classes of each input that some paths stand for."""

import logging
import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from toolkit.errors import ConfigError, DataError
from toolkit.inference.predictor import Predictor
from toolkit.loader.sources.walk import find_inputs

log = logging.getLogger(__name__)

Answer = dict[str, Any]


def predict_paths(
    predictor: Predictor, paths: Iterable[str], topk: int, window: float | None = None, stride: float | None = None
) -> Iterator[Answer | DataError]:
    """Each answer as soon as it is known. An input that cannot be read gives its error, and the rest go on."""
    for found in _inputs(predictor, paths):
        try:
            if isinstance(found, DataError):
                raise found
            answers = (
                predictor.timeline(found, window, stride, topk) if window else [{"top": predictor.predict(found, topk)}]
            )
            yield from ({"path": found, **answer} for answer in answers)
        except DataError as error:
            yield error


def explain_paths(predictor: Predictor, paths: Iterable[str], topk: int, output: Path) -> Iterator[Answer | DataError]:
    """As `predict_paths`, and draws the evidence for each answer in `output`, a .html or .mp4 file."""
    from toolkit.report.evidence import find_evidence
    from toolkit.report.heat_maps import heat_page, heat_video

    inputs, drawn = list(_inputs(predictor, paths)), False
    _check_output(output, [found for found in inputs if isinstance(found, str)])
    writer = heat_video if output.suffix.lower() == ".mp4" else heat_page
    with writer(output, predictor.name, predictor.class_names) as draw:
        for found in inputs:
            try:
                if isinstance(found, DataError):
                    raise found
                with predictor.open(found) as source:
                    top = predictor.predict(source, topk)
                    draw(source, find_evidence(predictor.probabilities, source))
                drawn = True
                yield {"path": found, "top": top}
            except DataError as error:
                yield error
        if not drawn:
            raise DataError(f"No input could be read, so {output} was not written.")
    log.info("The heat maps are in %s.", output)


def _inputs(predictor: Predictor, paths: Iterable[str]) -> Iterator[str | DataError]:
    return (found for path in paths for found in find_inputs(str(path), predictor.takes_images))


def _check_output(output: Path, inputs: Iterable[str]) -> None:
    if output.is_dir():
        raise ConfigError(f"--output {output} is a folder. Name a file.")
    if output.exists() and any(os.path.exists(path) and output.samefile(path) for path in inputs):
        raise ConfigError(f"--output {output} is one of the inputs, and would be overwritten. Choose another file.")
