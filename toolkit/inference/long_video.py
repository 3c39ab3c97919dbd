"""What is said of a video that is too long for one answer, on the command line and by the server alike."""

from collections.abc import Iterable
from typing import Any

from toolkit.inference.camera import Status
from toolkit.inference.events import Event, Scored, time_shares
from toolkit.inference.predictor import Predictor


def summary_of(found: Iterable[Scored | Event | Status], seconds: float) -> dict[str, Any]:
    """The `events`, each class's share of the time, and the camera's `statuses` if it was ever dead or unfamiliar."""
    events, statuses = [], []
    for item in found:
        if isinstance(item, Status):
            statuses.append(item.line())
        elif isinstance(item, Event) and item.ended:
            events.append(item.line())
    events.sort(key=lambda event: event["start"])
    summary = {"seconds": round(seconds, 3), "events": events, "shares": time_shares(events, seconds)}
    return summary | ({"statuses": statuses} if statuses else {})


def caution_of(predictor: Predictor, seconds: float) -> str:
    clips = f"the model's clips of {predictor.window:.3g} s" if predictor.window else "the clips that models learn from"
    return (
        f"This video lasts {seconds:.0f} s, much longer than {clips}. "
        "One answer for all of it would mislead, so go by its events."
    )
