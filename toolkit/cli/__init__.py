"""Flags to one task. The only place that turns an error into an exit status."""

import atexit
import gc
import io
import sys
import traceback
from collections.abc import Sequence
from contextlib import nullcontext

from toolkit.cli.flags import parse_flags
from toolkit.errors import JobError, ReelkitError

_OBJECTS_BETWEEN_COLLECTIONS = 50_000
_NO_MEMORY = "Memory has run out. Lower DATASET.batch_size, the clip's size or the model's."


def _collect_less() -> None:
    """For a process of our own. Searching the objects that imports make costs a short command a tenth of its time."""
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    atexit.register(gc.freeze)


def main(argv: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if argv is None else argv)
    if argv is None:
        _collect_less()
    flags = parse_flags(words)

    from toolkit.cli.commands import run
    from toolkit.runtime.lifeline import tell_parent
    from toolkit.runtime.log import discard, say, start_logging
    from toolkit.runtime.signals import handling_stop_signals, interrupt

    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # A file name need not fit the terminal's encoding.
    start_logging()
    with nullcontext() if flags.mode == "serve" else handling_stop_signals(interrupt):  # The server has its own.
        try:
            return run(flags, words)
        except BrokenPipeError:
            discard(sys.stdout)
            return 1
        except (ReelkitError, JobError, OSError, MemoryError, KeyboardInterrupt) as error:
            trace = traceback.format_exc() if flags.debug else ""
            message = f"{_NO_MEMORY} {error}" if isinstance(error, MemoryError) else str(error) or "interrupted"
            status = 2 if isinstance(error, ReelkitError) else 1
            if not tell_parent(status, f"{message}\n{trace}".strip()):
                say(f"{trace}error: {message}", sys.stderr)
            return status
