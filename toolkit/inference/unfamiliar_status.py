"""Turns the verdicts on single windows into a state that does not flicker."""

from toolkit.inference.events import Event, Scored
from toolkit.inference.picture_check import OK
from toolkit.loader.media.excerpt import SLACK

UNFAMILIAR = "unfamiliar"

# It takes longer than a blank picture needs to be called so. Someone who passes the lens changes nothing.
_SECONDS_TO_LEAVE = 3.0
# A picture that is only just familiar must stay so for longer.
_SECONDS_TO_RETURN, _SECONDS_ON_THE_BORDER, _BORDER = 5.0, 30.0, 0.9


class LookCheck:
    """Goes by appearance alone: a still room is no fault, and a frozen picture has a state of its own."""

    def __init__(self) -> None:
        self.status, self.since = OK, 0.0
        self._first: Scored | None = None
        self._doubting: Scored | None = None
        """The first of the latest windows, which all speak against `status`."""

    def add(self, window: Scored) -> bool:
        """Whether the state has changed."""
        if window.novelty is None:
            return False
        self._first = self._first or window
        if (seen := UNFAMILIAR if window.novelty > 1 else OK) == self.status:
            self._doubting = None
            return False
        self._doubting = self._doubting or window
        to_return = _SECONDS_TO_RETURN if window.novelty < _BORDER else _SECONDS_ON_THE_BORDER
        if window.end - self._doubting.end < (to_return if seen == OK else _SECONDS_TO_LEAVE) - SLACK:
            return False
        self.status, self.since, self._doubting = seen, self._start(self._doubting), None
        return True

    def interrupt(self) -> None:
        """The windows just before a dead picture were partly dead themselves."""
        self._doubting = None

    def finish(self) -> bool:
        """Whether it was unfamiliar from start to end, and too short for that to be said."""
        if self.status != OK or self._doubting is None or self._doubting is not self._first:
            return False
        self.status, self.since = UNFAMILIAR, self._doubting.start
        return True

    def marked(self, event: Event) -> Event:
        """An event is never held back for this: a real fall may look odd."""
        odd = self._doubting
        suspect = odd is not None and (odd.start <= event.start or odd.end <= event.end)
        return event._replace(unfamiliar=self.status == UNFAMILIAR or suspect or event.start < self.since)

    def _start(self, window: Scored) -> float:
        """A window is unfamiliar once a part of it is, and familiar only when all of it is."""
        return window.start if window is self._first or self.status != OK else (window.start + window.end) / 2
