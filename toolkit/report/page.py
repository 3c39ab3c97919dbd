"""HTML in which all that is not marked as markup stays text."""

import base64
import html
import logging
from collections.abc import Callable, Iterable, Sequence
from importlib.resources import files
from pathlib import Path

from toolkit.runtime.files import atomic_write
from toolkit.runtime.log import printable

log = logging.getLogger(__name__)

_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"


class Markup(str):
    """Finished HTML. Any other string is escaped on its way into a page."""


def tag(name: str, /, *children: object, **attributes: object) -> Markup:
    """An element. A trailing underscore is dropped from an attribute's name, as in `class_`."""
    opening = "".join(f' {key.rstrip("_")}="{_escaped(value)}"' for key, value in attributes.items())
    closing = "" if name in ("img", "meta") else f"</{name}>"
    return Markup(f"<{name}{opening}>{''.join(map(_escaped, children))}{closing}")


def picture(data: bytes, media_type: str, description: str) -> Markup:
    return tag("img", src=f"data:{media_type};base64,{base64.b64encode(data).decode()}", alt=description)


def table(header: Sequence[str], rows: Iterable[Sequence[object]], kind: str = "") -> Markup:
    head = tag("thead", tag("tr", *(tag("th", cell) for cell in header)))
    body = tag("tbody", *(tag("tr", *(tag("td", cell) for cell in row)) for row in rows))
    return tag("div", tag("table", head, body, class_=kind), class_="scroll")


def tile(label: str, value: str, note: str = "") -> Markup:
    return tag("div", tag("span", label), tag("strong", value), tag("small", note), class_="tile")


def section(title: str, note: str, *content: Markup) -> Markup:
    return tag("section", tag("h2", title), tag("p", note, class_="note"), *content)


def write_page(path: Path, title: str, subtitle: str, parts: Iterable[Callable[[], Markup | None]]) -> None:
    """Raises OSError if the page cannot be written. An earlier page goes first, since it is of another model."""
    path.unlink(missing_ok=True)
    head = tag(
        "head",
        tag("meta", charset="utf-8"),
        tag("meta", name="viewport", content="width=device-width, initial-scale=1"),
        tag("meta", **{"http-equiv": "Content-Security-Policy"}, content=_POLICY),
        tag("title", title),
        tag("style", Markup((files(__package__) / "style.css").read_text(encoding="utf-8"))),
    )
    header = tag("header", tag("h1", title), tag("p", subtitle, class_="note"))
    page = tag("html", head, tag("body", tag("main", header, *map(_drawn, parts))), lang="en")
    with atomic_write(path, "w", durable=False) as file:
        file.write(f"<!doctype html>\n{page}\n")


def _drawn(part: Callable[[], Markup | None]) -> Markup:
    try:
        return part() or Markup()
    except Exception as error:
        log.warning("A part of the report could not be drawn: %r", error, exc_info=log.isEnabledFor(logging.DEBUG))
        return tag("section", tag("p", f"This part could not be drawn: {error!r}", class_="note"))


def _escaped(value: object) -> str:
    return value if isinstance(value, Markup) else html.escape(printable(value))
