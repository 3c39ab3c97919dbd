"""--output: the lines of --predict as a table, subtitles, a page or a video. Each file is whole or absent."""

import csv
import html
import json
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from toolkit.inference.predictor import Predictor
from toolkit.report.captions import Caption, Line, captions_of
from toolkit.report.results import as_text
from toolkit.runtime.files import atomic_write
from toolkit.runtime.log import printable

_FIRST_COLUMNS = ("path", "start", "end", "name", "score")

# Takes an input's path, the seconds that were seen of it, and its captions.
Show = Callable[[str, float, Sequence[Caption]], None]


class Writer(NamedTuple):
    add: Callable[[Line], object]
    finish: Callable[[str, float], None] = lambda path, seconds: None
    """Ends an input."""


def open_output(path: Path, predictor: Predictor) -> AbstractContextManager[Writer]:
    match path.suffix.lower():
        case ".jsonl":
            return _json_lines(path)
        case ".csv":
            return _table(path)
        case ".vtt":
            return _captioned(_subtitles(path))
        case ".html":
            from toolkit.report.player import player_page

            return _captioned(player_page(path, predictor))
        case _:
            from toolkit.report.labelled_video import labelled_video

            return _captioned(labelled_video(path, predictor))


@contextmanager
def _json_lines(path: Path) -> Iterator[Writer]:
    with atomic_write(path, "w") as file:
        yield Writer(lambda line: file.write(f"{json.dumps(line)}\n"))


@contextmanager
def _table(path: Path) -> Iterator[Writer]:
    """The columns are known only at the end, so the rows wait in a scratch file."""
    columns: dict[str, object] = {}

    def add(line: Line) -> None:
        columns.update(row := _row(line))
        rows.write(f"{json.dumps(row)}\n")

    with atomic_write(path, "w") as file, tempfile.TemporaryFile("w+") as rows:
        yield Writer(add)
        timed = "start" in columns or not columns
        first = [name for name in _FIRST_COLUMNS if timed or name in columns]
        table = csv.DictWriter(file, list(dict.fromkeys([*first, *columns])))
        table.writeheader()
        rows.seek(0)
        table.writerows(map(json.loads, rows))


def _row(line: Line) -> dict[str, Any]:
    row = {key: value for key, value in line.items() if not isinstance(value, list | dict)}
    if "labels" in line:
        row["labels"] = ";".join(line["labels"])
    if "shares" in line:
        row["shares"] = ";".join(f"{name} {share:.1%}" for name, share in line["shares"].items())
    for place, entry in enumerate(line.get("top", ()), 1):
        suffix = f"_{place}" if place > 1 else ""
        row |= {f"name{suffix}": entry["name"], f"score{suffix}": entry["score"]}
    return {key: as_text(value) if isinstance(value, str) else value for key, value in row.items()}


@contextmanager
def _captioned(opening: AbstractContextManager[Show]) -> Iterator[Writer]:
    lines: list[Line] = []

    def finish(path: str, seconds: float) -> None:
        captions = captions_of(lines, seconds)
        lines.clear()
        show(path, seconds, captions)

    with opening as show:
        yield Writer(lines.append, finish)


@contextmanager
def _subtitles(path: Path) -> Iterator[Show]:
    def cue(caption: Caption) -> str:
        # Escaping ">" also keeps "-->" out of a cue's text, where it is not allowed.
        return f"\n{_stamp(caption.start)} --> {_stamp(caption.end)}\n{html.escape(printable(caption.text), False)}\n"

    with atomic_write(path, "w") as file:
        file.write("WEBVTT\n")
        yield lambda _path, _seconds, captions: file.writelines(map(cue, captions))


def _stamp(seconds: float) -> str:
    minutes, thousandths = divmod(round(1000 * seconds), 60_000)
    return f"{minutes // 60:02}:{minutes % 60:02}:{thousandths / 1000:06.3f}"
