"""Says what was chosen where a file has no one right picture."""

import logging

logger = logging.getLogger(__name__)

_said: dict[str, object] = {}


def say_once(path: str, choice: str, example: str = "") -> None:
    """Warn of `choice` for the first file that needs it. `example` may differ between files, and `choice` may not."""
    first = object()
    if _said.setdefault(choice, first) is first:  # One step, since workers meet the same kind of file at once.
        logger.warning("%s: %s%s. Other such files are read in the same way.", path, choice, example)
