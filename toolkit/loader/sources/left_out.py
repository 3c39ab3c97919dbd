"""What was found and is not used, and telling the user so."""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from toolkit.runtime.log import say_once as say_once

_MOST_NAMED = 3


class LeftOut(NamedTuple):
    """A file or a row. `why` describes any number of them, as in "neither images nor videos"."""

    place: str
    why: str


def reasons(left_out: Iterable[LeftOut]) -> list[str]:
    """A sentence for each reason, with the count and the first few places."""
    places = defaultdict(list)
    for place, why in left_out:
        places[why].append(place)
    return [f"{len(own)} left out ({why}): {some(own)}" for why, own in places.items()]


def some(names: list[str]) -> str:
    more = f" and {len(names) - _MOST_NAMED} more" if len(names) > _MOST_NAMED else ""
    return ", ".join(names[:_MOST_NAMED]) + more
