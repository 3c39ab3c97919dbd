"""A page with a player and a timeline for each input."""

import base64
import json
import os
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from importlib.resources import files
from pathlib import Path
from urllib.parse import quote

from PIL import Image

from toolkit.inference.events import time_shares
from toolkit.inference.predictor import Predictor
from toolkit.loader.media.addresses import is_address
from toolkit.loader.media.kinds import kind_of
from toolkit.report.captions import Caption
from toolkit.report.film import fitted, open_film
from toolkit.report.labelled_video import timed_pictures
from toolkit.report.page import Markup, bar, document, note, section, table, tag
from toolkit.report.strips import jpeg
from toolkit.runtime.files import atomic_write

_MOST_SECONDS_EMBEDDED = 600
_BOX, _SMALL_BOX, _QUALITY = (480, 480), (240, 240), 28
_STYLE = """video, .view img { display: block; width: 100%; max-height: 50vh; object-fit: contain; background: #000; }
video[hidden] { display: none; } .now { font-weight: 600; } .view { margin-bottom: 16px; }"""
_CANNOT_DECODE = "This browser cannot play H.264 video. Open the page in another."
_CANNOT_OPEN = (
    "The video cannot be played. It was too long to copy into this page, and either the file has moved or this browser "
    "cannot read its format. --output FILE.mp4 gives a video that plays anywhere."
)


@contextmanager
def player_page(path: Path, predictor: Predictor) -> Iterator[Callable[[str, float, Sequence[Caption]], None]]:
    sections, players = list[Markup](), _Players(path, predictor)

    def show(video: str, seconds: float, captions: Sequence[Caption]) -> None:
        seconds = max([seconds, *(caption.end for caption in captions)])
        data = json.dumps({"seconds": seconds, "captions": [[*caption, caption.text] for caption in captions]})
        parts = *players.of(video, seconds), tag("p", class_="now"), tag("div", class_="chart")
        view = tag("div", *parts, class_="view", **{"data-timeline": data})
        sections.append(section(video, "" if captions else "Nothing was found.", view, *_tables(captions, seconds)))

    with atomic_write(path, "w") as file:
        yield show
        content = tag("style", Markup(_asset("timeline.css") + _STYLE)), *sections
        script = _asset("timeline.js") + _asset("player.js")
        file.write(document(predictor.name, "Click a timeline to go to that moment.", content, script))


class _Players:
    """The first minutes of video are copied into the page, which then plays wherever it is sent. The rest is linked."""

    def __init__(self, page: Path, predictor: Predictor) -> None:
        self._page, self._predictor, self._room = page, predictor, float(_MOST_SECONDS_EMBEDDED)

    def of(self, path: str, seconds: float) -> list[Markup]:
        if is_address(path) or kind_of(path) == "arrays":
            return [note("There is no video to play: a stream is not recorded, and arrays hold no pictures.")]
        if seconds > self._room and kind_of(path) == "video":
            link = os.path.relpath(os.path.abspath(path), self._page.absolute().parent).replace(os.sep, "/")
            return _video(f"./{quote(os.fsencode(link))}", _CANNOT_OPEN)
        with self._predictor.open(path) as source, tempfile.TemporaryDirectory(prefix="reelkit-") as scratch:
            size = fitted(source.size, _BOX if max(source.size) > _SMALL_BOX[0] else _SMALL_BOX)
            pictures = timed_pictures(source, size, seconds)
            if len(source) == 1:
                return [jpeg(Image.fromarray(next(pictures)[2]), path)]
            with open_film(copy := Path(scratch, "copy.mp4"), "", _QUALITY) as film:
                for _, duration, pixels in pictures:
                    film.add(pixels, duration)
            self._room -= seconds
            return _video(f"data:video/mp4;base64,{base64.b64encode(copy.read_bytes()).decode()}", _CANNOT_DECODE)


def _video(source: str, fault: str) -> list[Markup]:
    video = tag("video", src=source, controls="", playsinline="", preload="metadata")
    return [video, tag("p", fault, class_="wrong", hidden="")]


def _tables(captions: Sequence[Caption], seconds: float) -> Iterator[Markup]:
    if len(captions) > 1:
        shares = time_shares([caption._asdict() for caption in captions], seconds)
        yield table(["Class", "Share of the time"], [(name, bar(share)) for name, share in shares.items()], "plain")
    if captions:
        rows = [
            (name, f"{start:.2f}", f"{end:.2f}", f"{score:.1%}" if score else "")
            for start, end, name, score in captions
        ]
        yield table(["Class", "Start, s", "End, s", "Score"], rows)


def _asset(name: str) -> str:
    return (files("toolkit.report") / name).read_text(encoding="utf-8")
