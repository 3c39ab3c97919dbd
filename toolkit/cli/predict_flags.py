"""The flags of --predict that cannot be honoured together."""

from argparse import Namespace
from collections.abc import Iterator
from pathlib import PurePath

_OUTPUTS = (".csv", ".jsonl", ".vtt", ".html", ".mp4")


def faults_of_predict(flags: Namespace) -> Iterator[str]:
    from toolkit.loader.media.addresses import is_address

    suffix, live = PurePath(flags.output or "").suffix.lower(), any(map(is_address, flags.predict))
    if flags.stride and not (flags.window or flags.events or live):
        yield "--stride needs --window or --events"
    if flags.events and flags.topk:
        yield "an event has one class, so --events takes no --topk"
    if flags.explain and suffix not in (".html", ".mp4"):
        yield "--explain needs --output FILE.html or --output FILE.mp4"
    for flag in ("window", "events", "nproc") if flags.explain else ():
        if vars(flags)[flag]:
            yield f"--explain draws the evidence for one answer about each whole input in turn, so it takes no --{flag}"
    if flags.output is not None and suffix not in _OUTPUTS:
        yield f"the name after --output must end in one of {', '.join(_OUTPUTS)}"
    if live and suffix == ".mp4":
        yield "an .mp4 --output is drawn in a second pass, so it needs a file, not a stream"
    if live and flags.explain:
        yield "--explain needs a file, not a stream"
    if live and (flags.nproc or 1) > 1:
        yield "--nproc shares files among ranks, not streams. Run one command for each stream"
    if flags.predict.count("-") > 1:
        yield "standard input can be read only once, and - is given twice"
