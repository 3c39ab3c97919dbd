"""Keeps a dead camera's picture from the model, and says when its state changes."""

from collections import deque
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from toolkit.inference.events import Event, Scored, clock_of
from toolkit.inference.picture_check import OK, PictureCheck
from toolkit.inference.unfamiliar_status import LookCheck
from toolkit.loader.media.live import LiveStream
from toolkit.loader.media.stream import Frame, FrameStream


class Status(NamedTuple):
    """The camera's state from `start` on. A stream begins as "ok" without saying so."""

    start: float
    status: str
    clock: float | None = None

    def line(self) -> dict[str, Any]:
        return {"start": self.start, "status": self.status, **clock_of(self.clock)}


def watching(
    stream: FrameStream, watch: Callable[[FrameStream], Iterator[Scored | Event]], window: float
) -> Iterator[Scored | Event | Status]:
    """What `watch` finds in each stretch in which the camera works, and the changes of state between them.

    An unfamiliar picture is read off the `Scored` windows. It is a state too, but the model goes on watching.
    """
    camera, look, resumed, latest = _Camera(stream), LookCheck(), False, 0.0

    def change_of_look(window: Scored) -> Status:
        since = max(look.since, latest)
        return Status(round(since, 3), look.status, window.clock and window.clock + since - window.start)

    scored: Scored | None = None
    while True:
        for item in _confirmed(watch(camera), camera.check, window):
            if isinstance(item, Event):
                yield look.marked(item)
                continue
            scored, resumed = item._replace(after_gap=item.after_gap or resumed), False
            yield scored
            if look.add(scored):
                yield (change := change_of_look(scored))
                latest = change.start
        for change in camera.changes():
            look.interrupt()
            latest = max(change.start, latest)
            yield change._replace(start=latest, status=look.status if change.status == OK else change.status)
        if camera.ended:
            if scored and look.finish():
                yield change_of_look(scored)
            return
        resumed = True


def _confirmed(items: Iterator[Scored | Event], check: PictureCheck, window: float) -> Iterator[Scored | Event]:
    """It takes seconds to be sure that a picture is dead. Events that rest on those seconds wait for the verdict."""
    waiting: deque[Event] = deque()
    told: set[tuple[int, float]] = set()

    def rests_on(event: Event, since: float) -> bool:
        """A window that is half dead already may begin an event."""
        return event.start >= since - window / 2 and (event.label, event.start) not in told

    def release() -> Iterator[Event]:
        while waiting:
            event, doubt = waiting[0], check.doubt
            if doubt is not None and (rests_on(event, doubt) or (event.ended and event.end > doubt)):
                return
            waiting.popleft()
            if check.status != OK:
                if rests_on(event, check.since):
                    continue
                event = event._replace(end=max(min(event.end, round(check.since, 3)), event.start))
            (told.discard if event.ended else told.add)((event.label, event.start))
            yield event

    try:
        for item in items:
            if isinstance(item, Event):
                waiting.append(item)
            elif check.status == OK:
                yield item
            yield from release()
    except (Exception, KeyboardInterrupt):
        check.finish()
        yield from release()
        raise
    yield from release()


class _Camera:
    """A stream whose frames end when the picture dies, and can be asked for again once it is back."""

    def __init__(self, stream: FrameStream) -> None:
        self._stream, self.path, self.size, self.fps = stream, stream.path, stream.size, stream.fps
        self.check, self.ended = PictureCheck(), False
        self._frames: Iterator[Frame | None] | None = None
        self._latest: Frame | None = None

    def frames(self, size: tuple[int, int], rate: float | None = None) -> Iterator[Frame]:
        if self._frames is None:
            stream = self._stream
            self._frames = (stream.frames_or_silence if isinstance(stream, LiveStream) else stream.frames)(size, rate)
            self._advance()
        while self._latest and self.check.status == OK and not self.ended:
            yield self._latest
            self._advance()

    def changes(self) -> Iterator[Status]:
        """From the end of a stretch to the start of the next."""
        said, check = OK, self.check
        while True:
            if check.status != said and (frame := self._latest):
                said, clock = check.status, frame.clock and frame.clock + check.since - frame.time
                yield Status(round(check.since, 3), said, clock)
            if said == OK or self.ended:
                return
            self._advance()

    def backlog(self) -> float:
        return self._stream.backlog()

    def close(self) -> None:
        return

    def _advance(self) -> None:
        assert self._frames
        for frame in self._frames:
            if frame is None:
                self.check.lose_signal()
            else:
                self._latest = frame
                self.check.add(frame)
            return
        self.ended = True
        self.check.finish()
