"""--predict: the answers, windows or events of each input that some paths stand for."""

import logging
import os
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, suppress
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path
from typing import Any, NamedTuple

from toolkit.errors import ConfigError, DataError
from toolkit.inference.camera import Status
from toolkit.inference.events import Scored
from toolkit.inference.long_video import caution_of, summary_of
from toolkit.inference.predictor import Predictor
from toolkit.inference.windows import duration_of
from toolkit.loader.media.addresses import is_address
from toolkit.loader.media.kinds import kind_of
from toolkit.loader.media.source import FrameSource
from toolkit.loader.media.stream import FrameStream
from toolkit.loader.media.streams import open_stream
from toolkit.loader.sources.walk import find_inputs
from toolkit.runtime.urls import without_secrets

log = logging.getLogger(__name__)

Line = dict[str, Any]


class Begun(NamedTuple):
    """An event that is still going on. It is not saved, since its full line follows."""

    line: Line


class Finished(NamedTuple):
    """Follows the last line of an input, of which `seconds` were seen."""

    path: str
    seconds: float


Item = Line | Begun | Finished | DataError


@dataclass(frozen=True)
class Question:
    topk: int = 5
    window: float | None = None
    stride: float | None = None
    events: bool = False
    ongoing: bool = False


def inputs_of(predictor: Predictor, paths: Iterable[str]) -> list[str | DataError]:
    inputs: list[str | DataError] = []
    reads = predictor.reads
    for path in map(str, paths):
        inputs += [path] if is_address(path) else find_inputs(path, predictor.takes_images, reads)
    return inputs


def predict_input(
    predictor: Predictor, found: str | DataError, question: Question, stopped: Callable[[], bool] = lambda: False
) -> Iterator[Item]:
    """Each line as soon as it is known. An input that cannot be read gives its error, so that the rest go on."""
    if isinstance(found, DataError):
        yield found
        return
    reading = _Reading(predictor, without_secrets(found) if is_address(found) else found, question, stopped)
    try:
        yield from reading.of_stream(found) if is_address(found) else reading.of_file()
    except DataError as error:
        if not (stopped() and is_address(found)):  # Then it was stopped before its first frame.
            yield error
        if not reading.seconds:
            return
    yield Finished(reading.path, reading.seconds)


@dataclass
class _Reading:
    predictor: Predictor
    path: str
    question: Question
    stopped: Callable[[], bool]
    seconds: float = 0.0

    def of_stream(self, address: str) -> Iterator[Line | Begun]:
        """A stream has no end to wait for, so without `events` it is given window by window."""
        with closing(open_stream(address, stopped=self.stopped)) as stream:
            yield from self._events(stream) if self.question.events else self._windows(stream)

    def of_file(self) -> Iterator[Line | Begun]:
        with self.predictor.open(self.path) as source:
            if self.question.events:
                yield from self._events(self._stoppable(source))
            elif self.question.window or self.question.stride:
                yield from takewhile(lambda _: not self.stopped(), self._windows(source))
            else:
                yield from self.whole(source)
            if not self.stopped():
                self.seconds = duration_of(source.times, source.fps)

    def whole(self, source: FrameSource) -> Iterator[Line]:
        line = {"path": self.path, **self.predictor.answer(source, self.question.topk)}
        seconds = duration_of(source.times, source.fps)
        if self.predictor.is_long(seconds):
            found = self.predictor.watch(self._stoppable(source))
            line |= {"caution": caution_of(self.predictor, seconds), **summary_of(found, seconds)}
            if self.stopped():
                return  # The shares would be those of a part.
        self.seconds = seconds
        yield line

    def _stoppable(self, source: FrameSource) -> FrameSource | FrameStream:
        return source if kind_of(self.path) == "arrays" else open_stream(source, stopped=self.stopped)

    def _windows(self, source: FrameSource | FrameStream) -> Iterator[Line]:
        asked = self.question
        for window in self.predictor.timeline(source, asked.window, asked.stride, asked.topk):
            self.seconds = window["end"]
            yield {"path": self.path, **window}

    def _events(self, stream: FrameSource | FrameStream) -> Iterator[Line | Begun]:
        for item in self.predictor.watch(stream, self.question.window, self.question.stride):
            self.seconds = max(self.seconds, item.start if isinstance(item, Status) else item.end)
            if isinstance(item, Scored):
                continue
            if isinstance(item, Status) or item.ended:
                yield {"path": self.path, **item.line()}
            elif self.question.ongoing:
                yield Begun({"path": self.path, **item.line(), "ongoing": True})


def saved(items: Iterable[Item], predictor: Predictor, output: Path) -> Iterator[Item]:
    """Passes the items on, and writes them to `output`, which appears once they have ended."""
    from toolkit.report.outputs import open_output

    written = False
    with open_output(output, predictor) as writer:
        for item in items:
            yield item
            try:
                if isinstance(item, dict):
                    writer.add(item)
                elif isinstance(item, Finished):
                    writer.finish(*item)
                    written = True
            except DataError as error:
                yield error
        _check_written(written, output)
    log.info("The results are in %s.", output)


def explained(predictor: Predictor, inputs: Iterable[str | DataError], topk: int, output: Path) -> Iterator[Item]:
    """One answer for each input, with its evidence drawn in `output`, a .html or .mp4 file."""
    from toolkit.report.evidence import find_evidence
    from toolkit.report.heat_maps import heat_page, heat_video

    writer, drawn = heat_video if output.suffix.lower() == ".mp4" else heat_page, False
    with writer(output, predictor.name, predictor.class_names) as draw:
        for found in inputs:
            try:
                if isinstance(found, DataError):
                    raise found
                with predictor.open(found) as source:
                    lines = list(_Reading(predictor, found, Question(topk), lambda: False).whole(source))
                    draw(source, find_evidence(predictor.probabilities, source))
                drawn = True
                yield from lines
                yield Finished(found, 0)
            except DataError as error:
                yield error
        _check_written(drawn, output)
    log.info("The heat maps are in %s.", output)


def check_output(output: Path, inputs: Iterable[str | DataError]) -> None:
    paths = [found for found in inputs if isinstance(found, str)]
    if output.is_dir():
        raise ConfigError(f"--output {output} is a folder. Name a file.")
    for path in paths:
        with suppress(OSError, ValueError):
            if os.path.samestat(output.stat(), os.fstat(sys.stdin.fileno()) if path == "-" else os.stat(path)):
                raise ConfigError(
                    f"--output {output} is one of the inputs, and would be overwritten. Choose another file."
                )
    if output.suffix.lower() == ".vtt" and len(paths) > 1:
        raise ConfigError(f"Subtitles belong to one video, and there are {len(paths)} inputs. Use .csv or .html.")


def _check_written(written: bool, output: Path) -> None:
    if not written:
        raise DataError(f"No input could be read, so {output} was not written.")
