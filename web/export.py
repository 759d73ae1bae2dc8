"""The dashboard as a static site: every page that a link leads to, with the links made relative."""

import asyncio
import hashlib
import posixpath
import re
import shutil
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

import httpx2

from sfg.catalog.errors import SfgError
from sfg.catalog.names import slug
from sfg.web.app import create_app
from sfg.web.content.artifacts import PICTURES
from sfg.web.content.highlight import language_of
from sfg.web.reader import Reader
from sfg.web.visit import Site

_MARK = ".sfg-export"
_FOLDERS = ("runs", "triggers", "agents", "catalog", "insights", "static")
_PLAIN = re.compile(r"[a-z0-9_][a-z0-9_~-]{0,79}(\.[0-9]{1,9})?")
_RAW = re.compile(r"(/runs/[^/]+/stages/[^/]+/attempts/\d+/raw)/(.+)")


class Exported(NamedTuple):
    files: int
    failed: list[str]
    """The addresses whose pages say why they could not be read."""


def export(reader: Reader, folder: Path) -> Exported:
    _clear(folder)
    return asyncio.run(_Crawler(reader, folder).crawl())


def _clear(folder: Path) -> None:
    """Hidden files are left alone, so the folder can be the checkout of a branch for Pages."""
    folder.mkdir(parents=True, exist_ok=True)
    if not (folder / _MARK).exists() and any(folder.glob("[!.]*")):
        raise SfgError(
            f"{folder} has files that are no export of sfg's. Name a new or empty folder."
        )
    for name in _FOLDERS:
        shutil.rmtree(folder / name, ignore_errors=True)
    for page in folder.glob("index*.html"):
        page.unlink()
    for name in (_MARK, ".nojekyll"):
        (folder / name).touch()


def file_for(address: str) -> str:
    """A name that is safe on any file system, and that no web server would take for a program."""
    path, _, query = address.partition("?")
    if path.startswith("/static/"):
        return path[1:]
    if raw := _RAW.fullmatch(path):
        kind = language_of(raw[2])
        return f"{_folder_for(raw[1])}/{_hashed(raw[2])}.{kind if kind in PICTURES else 'bin'}"
    return posixpath.join(
        _folder_for(path), f"index-{_hashed(query)}.html" if query else "index.html"
    )


def _folder_for(path: str) -> str:
    return "/".join(s if _PLAIN.fullmatch(s) else _hashed(s) for s in path.split("/") if s)


def _hashed(text: str) -> str:
    return f"{slug(unquote(text))[:60]}-{hashlib.sha256(text.encode()).hexdigest()[:8]}"


class _Crawler:
    def __init__(self, reader: Reader, folder: Path) -> None:
        self._site, self._folder = Site(reader, exported=self._link), folder
        self._files, self._unvisited, self._here = {"/": file_for("/")}, ["/"], ""

    def _link(self, address: str) -> str:
        if address not in self._files:
            self._files[address] = file_for(address)
            self._unvisited.append(address)
        return posixpath.relpath(f"/{self._files[address]}", posixpath.dirname(f"/{self._here}"))

    async def crawl(self) -> Exported:
        failed = []
        transport = httpx2.ASGITransport(create_app(self._site), raise_app_exceptions=False)
        async with httpx2.AsyncClient(transport=transport, base_url="http://localhost") as client:
            while self._unvisited:
                address = self._unvisited.pop()
                self._here = self._files[address]
                response = await client.get(address)
                failed += [address] * response.is_error
                (file := self._folder / self._here).parent.mkdir(parents=True, exist_ok=True)
                file.write_bytes(response.content)
        return Exported(len(self._files), sorted(failed))
