"""Log lines on standard error, kept clear of progress bars."""

import logging
import os
import re
import shlex
import sys
from functools import lru_cache
from typing import TextIO

from toolkit.runtime.ranks import rank

_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: object) -> str:
    """One line in which a path or a class name cannot steer the terminal or forge another line."""
    return _CONTROL.sub(lambda match: ascii(match.group())[1:-1], str(text))


@lru_cache(maxsize=256)
def say_once(message: str, level: int = logging.WARNING) -> None:
    """A command opens its data and its model several times."""
    logging.getLogger(__name__).log(level, "%s", message)


def printable_lines(text: object) -> str:
    return "\n".join(map(printable, str(text).split("\n")))


def for_shell(*words: str) -> str:
    """Words to paste into this platform's shell. Windows's cmd.exe would keep single quotes as part of the word."""
    if sys.platform != "win32":
        return shlex.join(words)
    return " ".join(
        word if re.fullmatch(r"[\w./:\\-]+", word) else '"' + word.replace('"', '""') + '"' for word in words
    )


def say(text: str, stream: TextIO) -> None:
    """Show lines to whoever still reads. A reader that has gone, as under `| head`, must not cost the work."""
    from tqdm import tqdm  # Late, since a prediction may have nothing to say.

    try:
        tqdm.write(printable_lines(text), file=stream)
        stream.flush()
    except BrokenPipeError:
        discard(stream)


def discard(stream: TextIO) -> None:
    """Send the rest of a stream nowhere. Python would complain of a broken pipe again when it flushes at exit."""
    with open(os.devnull, "wb") as nowhere:
        os.dup2(nowhere.fileno(), stream.fileno())


class _Handler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        prefix = "" if record.levelno < logging.WARNING else f"{record.levelname.lower()}: "
        if rank() > 0:
            prefix = f"rank {rank()}: {prefix}"
        say(prefix + self.format(record), sys.stderr)


def start_logging(level: str = "INFO") -> None:
    """Show the toolkit's log, unless the calling program has set up logging of its own."""
    logger = logging.getLogger("toolkit")
    logger.setLevel(level if rank() == 0 else "WARNING")
    if not logger.handlers and all(map(_is_paddles, logging.getLogger().handlers)):
        logger.addHandler(_Handler())
        logger.propagate = False


def _is_paddles(handler: logging.Handler) -> bool:
    """Importing Paddle puts a handler on the root logger, which would show no INFO line or each one twice."""
    return "paddle" in sys.modules and type(handler) is logging.StreamHandler and handler.stream is sys.stderr
