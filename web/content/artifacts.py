"""An attempt's artifacts. None is ever served as something that a browser would run."""

import base64
import posixpath
from collections.abc import Callable
from itertools import islice
from typing import Literal, NamedTuple
from urllib.parse import unquote

from markupsafe import Markup

from sfg.catalog.errors import NotFoundError
from sfg.catalog.limits import KIB
from sfg.catalog.text import one_line, printable
from sfg.gitstore.objects import Objects
from sfg.gitstore.records import Attempt
from sfg.web.content import paging, prose
from sfg.web.content.highlight import Highlighter, language_of

PICTURES = {
    **{kind: f"image/{kind}" for kind in ("png", "gif", "webp", "avif", "jpeg")},
    "jpg": "image/jpeg",
}
_LARGEST_SVG = 512 * KIB
_MOST_SVG_ON_A_PAGE = 4 * _LARGEST_SVG


class Preview(NamedTuple):
    name: str
    size: int
    kind: Literal["image", "markdown", "text", "binary"]
    shown: str | paging.Page[Markup] | None = None
    """An image's address, HTML, or lines."""


class Artifacts:
    def __init__(self, objects: Objects, attempt: Attempt, link: Callable[[str, str], str]) -> None:
        self._objects, self.link = objects, link
        found = objects.walk(attempt.artifacts) if attempt.artifacts else ()
        self._blobs = {addressable(name): entry.id for name, entry in found}
        self.sizes = {name: objects.size(blob) for name, blob in self._blobs.items()}
        self._room = _MOST_SVG_ON_A_PAGE

    def read(self, name: str) -> bytes:
        if name not in self._blobs:
            raise NotFoundError(f"This attempt has no artifact `{one_line(name)}`.")
        return self._objects.read(self._blobs[name])

    def preview(self, name: str, number: int = 1) -> Preview:
        content, language = self.read(name), language_of(name)
        if source := self._image(name):
            return Preview(name, len(content), "image", source)
        if b"\0" in content[: 8 * KIB]:
            return Preview(name, len(content), "binary")
        if language in ("md", "markdown") and len(content) <= prose.LARGEST:
            return Preview(name, len(content), "markdown", self._markdown(name, content))
        page = paging.page_of_text(content, number)
        lines = Highlighter().lines(list(page.items), language)
        return Preview(name, len(content), "text", paging.Page(lines, *page[1:]))

    def previews(self, names: list[str], most: int) -> list[Preview]:
        """Of the first few that are worth showing without being asked for."""
        known = (name for name in names if name in self.sizes)
        fit = (n for n in known if self.sizes[n] <= prose.LARGEST or language_of(n) in PICTURES)
        found = map(self.preview, fit)
        return list(islice((preview for preview in found if preview.kind != "binary"), most))

    def _image(self, name: str) -> str | None:
        """An SVG may hold a script. As data in an `img`, it has no origin and runs none."""
        size, kind = self.sizes.get(name), language_of(name)
        if size is not None and kind in PICTURES:
            return self.link("raw", name)
        if size is not None and kind == "svg" and size <= min(_LARGEST_SVG, self._room):
            self._room -= size
            return "data:image/svg+xml;base64," + base64.b64encode(self.read(name)).decode()
        return None

    def _markdown(self, name: str, content: bytes) -> Markup:
        def beside(address: str) -> str:
            path = unquote(address.partition("#")[0])
            return posixpath.normpath(posixpath.join(posixpath.dirname(name), path))

        return prose.render(
            content.decode(errors="replace"),
            page=lambda to: (
                self.link("artifacts", beside(to)) if beside(to) in self.sizes else None
            ),
            image=lambda to: self._image(beside(to)),
        )


def addressable(name: str) -> str:
    """The name as it stands in a page and in an address."""
    return printable(name).replace("\n", r"\n")
