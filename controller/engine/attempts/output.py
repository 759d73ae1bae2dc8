"""A program's output, in bounded memory and on bounded disk however much of it there is."""

import contextlib
from collections.abc import Iterable, Iterator
from io import FileIO
from pathlib import Path

from sfg.catalog import limits
from sfg.catalog.text import one_line
from sfg.gitstore.redaction import Redactor

_LIVE_BYTES = 16 * limits.MIB
_RECENT_BYTES = 4 * limits.KIB


class Excerpt:
    """The head and the tail of a stream."""

    def __init__(
        self, head: int = limits.LOG_HEAD_BYTES, tail: int = limits.LOG_TAIL_BYTES
    ) -> None:
        self._head_size, self._tail_size = head, tail
        self._head, self._tail = bytearray(), bytearray()
        self._total = 0

    def write(self, chunk: bytes) -> None:
        self._total += len(chunk)
        room = self._head_size - len(self._head)
        self._head += chunk[:room]
        self._tail += chunk[room:]
        del self._tail[: -self._tail_size]

    def content(self) -> bytes:
        omitted = self._total - len(self._head) - len(self._tail)
        gap = f"\n[sfg: {omitted:,} bytes left out]\n".encode() if omitted else b""
        return bytes(self._head + gap + self._tail)


class Log:
    """An attempt's log: redacted as it comes, kept as an excerpt, and copied to a live file."""

    def __init__(self, live: Path, redactor: Redactor) -> None:
        self.redactor = redactor
        self._held = b""
        self._live_path = live
        self._live: FileIO | None = None
        self._excerpt = Excerpt()
        self._recent = b""
        self._copy: Excerpt | None = None

    def learn(self, secrets: Iterable[str]) -> None:
        """Of secrets that came into being during the attempt."""
        if new := set(secrets) - self.redactor.secrets:
            self.redactor = self.redactor.plus(new)

    def write(self, chunk: bytes) -> None:
        safe, self._held = self.redactor.split(self._held + chunk)
        self._append(safe)

    def line(self, text: str) -> None:
        fresh = b"" if (self._recent + self._held)[-1:] in (b"", b"\n") else b"\n"
        self.write(fresh + text.encode(errors="backslashreplace") + b"\n")

    def flush(self) -> None:
        """At the end of a program's output, when no secret can still be on its way."""
        held, self._held = self._held, b""
        self._append(self.redactor.data(held))

    def _append(self, safe: bytes) -> None:
        if not safe:
            return
        self._excerpt.write(safe)
        if self._copy is not None:
            self._copy.write(safe)
        self._recent = (self._recent + safe[-_RECENT_BYTES:])[-_RECENT_BYTES:]
        # The live copy is a convenience: a full disk must not end the stage through it.
        with contextlib.suppress(OSError):
            self._live = self._live or self._live_path.open("wb", buffering=0)
            if self._live.tell() > _LIVE_BYTES:
                self._live.truncate(0)
                self._live.seek(0)
            self._live.write(safe)

    @contextlib.contextmanager
    def copied_to(self, copy: Excerpt) -> Iterator[None]:
        self.flush()
        self._copy = copy
        try:
            yield
        finally:
            self.flush()
            self._copy = None

    def mark(self) -> None:
        """What came before this is not for `last_line`."""
        self.flush()
        self._recent = b""

    def last_line(self) -> str:
        lines = self._recent.decode(errors="replace").strip().splitlines()
        return one_line(lines[-1]) if lines else ""

    def close(self) -> bytes:
        self.flush()
        if self._live is not None:
            self._live.close()
        return self._excerpt.content()
