"""The errors that reach a user as one message."""

from collections.abc import Iterable
from difflib import get_close_matches

_MOST_CHOICES_LISTED = 20


class ReelkitError(Exception):
    """The user's input is wrong. The message names the file, line or key, and the remedy."""


class ConfigError(ReelkitError):
    """A config, an override or a flag is wrong."""


class DataError(ReelkitError):
    """A list, a folder or a sample is wrong."""


class DataProblems(DataError):
    """A check of the data has found problems, which `report` lists."""

    def __init__(self, message: str, report: str = "") -> None:
        super().__init__(message)
        self.report = report


class WeightsError(ReelkitError):
    """A weight file is missing, damaged or made for another model."""


class JobError(Exception):
    """The input was right and the job failed, for a reason that the message states in full."""


class Stopped(JobError):
    """A signal asked the run to stop, and it saved first."""


def nearest(word: object, choices: Iterable[str]) -> str | None:
    """The choice that `word` most likely misspells."""
    by_lower_case = {choice.lower(): choice for choice in choices}
    matches = get_close_matches(str(word).lower(), by_lower_case, n=1)
    return by_lower_case[matches[0]] if matches else None


def suggest(word: object, choices: Iterable[str]) -> str:
    """A sentence that offers the nearest valid choice, or lists them where none is near."""
    valid = sorted(choices)
    if match := nearest(word, valid):
        return f"Did you mean '{match}'?"
    if not valid:
        return "It takes none."
    more = ", ..." if len(valid) > _MOST_CHOICES_LISTED else ""
    return f"Valid: {', '.join(valid[:_MOST_CHOICES_LISTED])}{more}."
