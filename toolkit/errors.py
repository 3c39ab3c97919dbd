"""The errors that reach a user as one message."""

from collections.abc import Iterable
from difflib import get_close_matches
from unicodedata import normalize

_MOST_CHOICES_LISTED = 20


class ReelkitError(Exception):
    """The user's input is wrong. The message names the file, line or key, and the remedy."""


class ConfigError(ReelkitError):
    """A config, an override or a flag is wrong.

    Args:
        message: Names the key, with its file and line, and the remedy.

    Example:
        >>> get_config("quickstart", ["epoch=3"])
        ConfigError: -o epoch=3: epoch is not a known key. Did you mean 'epochs'?
    """


class DataError(ReelkitError):
    """A list, a folder or a sample is wrong.

    Args:
        message: Names the file or line, and the remedy.

    Example:
        >>> raise DataError(f"{path} has no frames.")  # In a dataset of your own.
    """


class UnknownClass(DataError):
    """A sample has a label that is not one of the classes."""


class DataProblems(DataError):
    """A check of the data has found problems, which `report` lists."""

    def __init__(self, message: str, report: str = "") -> None:
        super().__init__(message)
        self.report = report


class WeightsError(ReelkitError):
    """A weight file is missing, damaged or made for another model.

    Args:
        message: Names the file, and lists the weights that do not fit.

    Example:
        >>> load_weights(model, "absent.pdparams")
        WeightsError: There is no weight file at absent.pdparams. ...
    """


class JobError(Exception):
    """The input was right and the job failed, for a reason that the message states in full."""


class Stopped(JobError):
    """A signal asked the run to stop, and it saved first.

    Args:
        message: Names the signal, and says how to go on.

    Example:
        >>> with contextlib.suppress(Stopped):
        ...     train_model(cfg)
    """


def nearest(word: object, choices: Iterable[str]) -> str | None:
    """The choice that `word` most likely misspells."""
    by_lower_case = {choice.lower(): choice for choice in choices}
    matches = get_close_matches(normalize("NFKC", str(word)).lower(), by_lower_case, n=1)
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
