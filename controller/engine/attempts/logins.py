"""A host's own sign-in: lent to an attempt as a copy, and kept up to date if the host renews it."""

import json
import os
import re
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any
from uuid import uuid4

from sfg.catalog import limits
from sfg.catalog.hosts import Login

_RENEWED_KEY = re.compile(r"token|access|refresh|expir", re.IGNORECASE)
_SECRET_KEY = re.compile(r"(token|key)$|^(access|refresh)$", re.IGNORECASE)
_TOKEN = re.compile(r"[\w.~+/=:;@,-]+", re.ASCII)
_SHORTEST_TOKEN = 16
_SETTLE_SECONDS = 0.5


def folder(login: Login) -> Path:
    return Path(os.environ.get(login.folder_env or "") or login.folder).expanduser()


def is_present(login: Login) -> bool:
    return bool(document(folder(login) / login.files[0]))


def secrets(login: Login) -> Iterator[str]:
    for name in login.files:
        yield from _secrets_in(document(folder(login) / name))


def _secrets_in(value: object, key: str = "") -> Iterator[str]:
    if isinstance(value, dict):
        for name, item in value.items():
            yield from _secrets_in(item, name)
    elif isinstance(value, str) and _SECRET_KEY.search(key) and len(value) >= _SHORTEST_TOKEN:
        yield from filter(_TOKEN.fullmatch, [value])


@contextmanager
def lent(login: Login, to: Path, learn: Callable[[Iterable[str]], None]) -> Iterator[None]:
    """`learn` is told of each token that the copy comes to hold."""
    for name in login.files:
        if (source := folder(login) / name).is_file():
            (to / name).touch(0o600)
            (to / name).write_bytes(source.read_bytes())
    loan = _Loan((folder(login) / login.files[0]).resolve(), to / login.files[0], learn)
    ended = threading.Event()

    def keep_settling() -> None:
        while not ended.wait(_SETTLE_SECONDS):
            loan.settle()

    loan.settle()
    settling = threading.Thread(target=keep_settling, daemon=True)
    settling.start()
    try:
        yield
    finally:
        ended.set()
        settling.join()
        loan.settle()
        loan.close()


class _Loan:
    """A refresh token works once, so a renewal must soon reach the user and the other copies."""

    def __init__(self, original: Path, copy: Path, learn: Callable[[Iterable[str]], None]) -> None:
        self._original, self._copy, self._learn = original, copy, learn
        self._agreed = document(copy)
        # Held open, because the stage could put a link to any folder in its place.
        self._copys_folder = os.open(copy.parent, os.O_RDONLY)

    def settle(self) -> None:
        own = document(self._original)
        copy = document(self._copy) if os.path.realpath(self._copy) == str(self._copy) else {}
        self._learn([*_secrets_in(own), *_secrets_in(copy)])
        with suppress(OSError):
            if own and own != self._agreed:
                _replace(self._copy.name, own, self._copys_folder)
                self._agreed = own
            elif (renewed := _renewed(own, copy)) != own:
                _replace(str(self._original), renewed)
                self._agreed = renewed

    def close(self) -> None:
        os.close(self._copys_folder)


def _replace(name: str, content: object, inside: int | None = None) -> None:
    draft = f"{name}.{uuid4().hex}"
    created = os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600, dir_fd=inside)
    with os.fdopen(created, "w") as file:
        json.dump(content, file, indent=2)
    os.replace(draft, name, src_dir_fd=inside, dst_dir_fd=inside)


def _renewed(old: Any, new: Any, key: str = "") -> Any:
    """Only new tokens and times come back. The stage could write the copy, and hosts obey it."""
    if isinstance(old, dict) and isinstance(new, dict):
        return {name: _renewed(value, new.get(name), name) for name, value in old.items()}
    is_plain = isinstance(new, int | float) or (isinstance(new, str) and _TOKEN.fullmatch(new))
    return new if is_plain and _RENEWED_KEY.search(key) else old


def document(file: Path) -> dict[str, Any]:
    """A client's JSON file. One that is missing, or halfway written, counts as empty."""
    with suppress(OSError, ValueError, RecursionError):
        if file.is_file() and file.stat().st_size <= limits.FILE_BYTES:
            return found if isinstance(found := json.loads(file.read_bytes()), dict) else {}
    return {}
