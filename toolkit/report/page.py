"""HTML in which all that is not marked as markup stays text."""

import base64
import hashlib
import html
import logging
from collections.abc import Callable, Iterable, Sequence
from importlib.resources import files
from pathlib import Path

from toolkit.runtime.files import atomic_write
from toolkit.runtime.log import printable

log = logging.getLogger(__name__)

_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
_OPEN_ROWS, _FEWEST_FOLDED, _MOST_ROWS = 12, 4, 2000


class Markup(str):
    """Finished HTML. Any other string is escaped on its way into a page."""


Part = Callable[[], Markup | None]


def tag(name: str, /, *children: object, **attributes: object) -> Markup:
    """An element. A trailing underscore is dropped from an attribute's name, as in `class_`."""
    opening = "".join(f' {key.rstrip("_")}="{_escaped(value)}"' for key, value in attributes.items())
    closing = "" if name in ("img", "meta") else f"</{name}>"
    return Markup(f"<{name}{opening}>{''.join(map(_escaped, children))}{closing}")


def picture(data: bytes, media_type: str, description: str) -> Markup:
    return tag("img", src=f"data:{media_type};base64,{base64.b64encode(data).decode()}", alt=description)


def table(header: Sequence[object], rows: Sequence[Sequence[object]], kind: str = "") -> Markup:
    """A long table shows its first rows, and a line that opens the rest."""

    def of(shown: Sequence[Sequence[object]]) -> Markup:
        head = tag("thead", tag("tr", *(tag("th", cell) for cell in header)))
        body = tag("tbody", *(tag("tr", *(tag("td", cell) for cell in row)) for row in shown))
        return tag("table", head, body, class_=f"list {kind}")

    if len(rows) <= _OPEN_ROWS + _FEWEST_FOLDED:
        return of(rows)
    folded = rows[_OPEN_ROWS:_MOST_ROWS]
    which = "other" if len(rows) <= _MOST_ROWS else "next"
    summary = tag("summary", f"Show the {which} {len(folded):,} of these {len(rows):,}")
    return tag("div", of(rows[:_OPEN_ROWS]), tag("details", summary, of(folded)))


def bar(share: float) -> Markup:
    return tag("div", tag("span", f"{share:.1%}"), tag("div", style=f"--share:{share:.1%}"), class_="share")


def two_lines(first: object, second: object) -> Markup:
    return tag("div", first, tag("small", second))


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" + ("" if count == 1 else "es" if noun.endswith("s") else "s")


def tile(label: str, value: str, note: str = "") -> Markup:
    return tag("div", tag("span", label), tag("strong", value), tag("small", note), class_="tile")


def section(title: str, text: str, *content: Markup) -> Markup:
    return tag("section", tag("h2", title), note(text), *content)


def note(text: str) -> Markup:
    return tag("p", text, class_="note")


def write_page(path: Path, title: str, subtitle: str, parts: Iterable[Part]) -> None:
    """Raises OSError if the page cannot be written. An earlier page goes first, since it is of another model."""
    path.unlink(missing_ok=True)
    text = document(title, subtitle, map(_drawn, parts))
    with atomic_write(path, "w", durable=False) as file:
        file.write(text)


def document(title: str, subtitle: str, content: Iterable[Markup], player: str = "") -> str:
    """Only a page with the script of a `player` may play video, and it may run no other script."""
    digest = base64.b64encode(hashlib.sha256(player.encode()).digest()).decode()
    policy = f"{_POLICY}; media-src data: file: 'self'; script-src 'sha256-{digest}'" if player else _POLICY
    script = [tag("script", Markup(player))] if player else []
    head = tag(
        "head",
        tag("meta", charset="utf-8"),
        tag("meta", name="viewport", content="width=device-width, initial-scale=1"),
        tag("meta", **{"http-equiv": "Content-Security-Policy"}, content=policy),
        tag("title", title),
        tag("style", Markup((files(__package__) / "style.css").read_text(encoding="utf-8"))),
    )
    header = tag("header", tag("h1", title), note(subtitle))
    page = tag("html", head, tag("body", tag("main", header, *content), *script), lang="en")
    return f"<!doctype html>\n{page}\n"


def _drawn(part: Part) -> Markup:
    try:
        return part() or Markup()
    except Exception as error:
        log.warning("A part of the report could not be drawn: %r", error, exc_info=log.isEnabledFor(logging.DEBUG))
        return tag("section", note(f"This part could not be drawn: {error!r}"))


def _escaped(value: object) -> str:
    return value if isinstance(value, Markup) else html.escape(printable(value))
