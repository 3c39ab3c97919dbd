"""Flags to one task. The only place that turns an error into an exit status."""

import io
import os
import sys
import traceback
from collections.abc import Sequence

from toolkit.cli.flags import parse_flags
from toolkit.errors import JobError, ReelkitError


def main(argv: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if argv is None else argv)
    flags = parse_flags(words)

    from toolkit.cli.commands import run
    from toolkit.runtime.log import printable_lines, start_logging

    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # A file name need not fit the terminal's encoding.
    start_logging()
    try:
        return run(flags, words)
    except BrokenPipeError:
        # The reader has gone, as under `| head`; Python would complain again when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except (ReelkitError, JobError, OSError, KeyboardInterrupt) as error:
        if flags.debug:
            traceback.print_exc()
        print(f"error: {printable_lines(str(error) or 'interrupted')}", file=sys.stderr)
        return 2 if isinstance(error, ReelkitError) else 1
