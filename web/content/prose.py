"""Markdown with no raw HTML, and no link or image but to the web or to an artifact."""

import re
from collections.abc import Callable, Sequence

from markdown_it import MarkdownIt
from markdown_it.token import Token
from markupsafe import Markup

from sfg.catalog.limits import KIB
from sfg.catalog.text import printable
from sfg.web.content.highlight import Highlighter

LARGEST = 128 * KIB
_WEB = re.compile(r"https?://|mailto:", re.IGNORECASE)
Find = Callable[[str], str | None]
"""From a relative address to the dashboard's own for it, if it has one."""


def _nothing(_: str) -> None:
    return None


def render(text: str, page: Find = _nothing, image: Find = _nothing) -> Markup:
    if len(text) > LARGEST:
        return Markup("<pre>{}\n…</pre>").format(printable(text[:LARGEST]))
    colours = Highlighter()
    options = {
        "html": False,
        "highlight": lambda code, language, _: str(colours.block(code, language)),
    }
    parser = MarkdownIt("commonmark", options).enable(["table", "strikethrough"])
    tokens = parser.parse(printable(text.removeprefix("\ufeff")))
    for token in tokens:
        if token.type.startswith("heading"):
            # The page has its own outline.
            token.attrs, token.tag = {"class": token.tag} if token.nesting > 0 else {}, "div"
        elif style := token.attrs.pop("style", None):
            token.attrs["class"] = str(style).removeprefix("text-align:")
        _confine(token.children or (), page, image)
    html = parser.renderer.render(tokens, parser.options, {})
    return Markup(
        html.replace("<pre>", '<pre tabindex="0">').replace("<table>", '<table tabindex="0">')
    )


def _confine(tokens: Sequence[Token], page: Find, image: Find) -> None:
    for token in tokens:
        address = str(token.attrs.get("href") or token.attrs.get("src") or "")
        if token.type == "link_open":
            token.attrs = {}
            if target := address if _WEB.match(address) else page(address):
                token.attrs = {"href": target, "rel": "nofollow noreferrer"}
        elif token.type == "image" and (source := image(address)):
            token.attrs["src"] = source
        elif token.type == "image":
            token.type, token.content = "text", f"[image: {token.content or 'untitled'}, {address}]"
