"""How ranks have ended, and which of their messages the user sees."""

from collections.abc import Iterable
from typing import NamedTuple

from toolkit.errors import JobError, ReelkitError


class Ending(NamedTuple):
    """Of one rank or several. A rank that `died` was killed, and could not say anything."""

    status: int
    message: str = ""
    died: bool = False

    def check(self) -> None:
        if self.status:
            raise (ReelkitError if self.status == 2 else JobError)(self.message)


def clearest(endings: Iterable[Ending]) -> Ending:
    """Of endings in rank order, the first that gives a cause. The launcher stops the others once one has failed."""
    return min(endings, key=lambda end: (not end.status, end.status != 2, not end.message, "Stopped by" in end.message))
