"""The manual's links lead somewhere, and its lists are complete."""

import ast
import dataclasses
import re
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest
from markdown_it import MarkdownIt

import toolkit
from toolkit.runs.result import Result
from toolkit.serving.limits import Limits

ROOT = Path(__file__).resolve().parents[1]
README, DOCS = ROOT / "README.md", ROOT / "docs"


def tokens(page):
    return MarkdownIt().enable("table").parse(page.read_text(encoding="utf-8"))


def links(page):
    """Each relative link or picture, as its file and its anchor."""
    inline = [child for token in tokens(page) for child in token.children or []]
    targets = [urlsplit(target) for token in inline if (target := token.attrGet("href") or token.attrGet("src"))]
    relative = [target for target in targets if not target.scheme]
    return [((page.parent / (unquote(to.path) or page.name)).resolve(), unquote(to.fragment)) for to in relative]


def anchors(page):
    """As GitHub makes them from the headings."""
    found = tokens(page)
    titles = [found[at + 1].content for at, token in enumerate(found) if token.type == "heading_open"]
    return {re.sub(r"[^\w\- ]", "", title.lower()).replace(" ", "-") for title in titles}


@pytest.mark.parametrize("page", [README, *sorted(DOCS.glob("*.md"))], ids=lambda page: page.name)
def test_links_resolve(page):
    broken = [(file, at) for file, at in links(page) if not file.exists() or (at and at not in anchors(file))]
    assert [f"{file.name}#{at}" for file, at in broken] == []


def test_the_readme_leads_to_every_page():
    assert set(DOCS.glob("*.md")) <= {file for file, _ in links(README)}


@pytest.mark.parametrize(
    ("page", "names"),
    [
        ("python.md", [*toolkit.__all__, *(field.name for field in dataclasses.fields(Result))]),
        ("serve.md", [f"REELKIT_MAX_{name.upper()}" for name in Limits.model_fields]),
    ],
)
def test_a_reference_names_everything(page, names):
    assert set(names) <= set(re.findall(r"`(\w+)", (DOCS / page).read_text(encoding="utf-8")))


def test_troubleshooting_quotes_real_messages():
    nodes = (node for file in (ROOT / "toolkit").rglob("*.py") for node in ast.walk(ast.parse(file.read_bytes())))
    texts = "\n".join(node.value for node in nodes if isinstance(node, ast.Constant) and isinstance(node.value, str))
    quotes = re.findall(r' "([^".][^"]*)"[ ,]', (DOCS / "troubleshooting.md").read_text(encoding="utf-8"))
    assert quotes
    assert [quote for quote in quotes if quote not in texts] == []
