"""What is kept of an agent's work, so that any machine can go on with it."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Self

import msgspec
from msgspec import Raw, Struct

from sfg.catalog.tree import resolve

_RECAP_CHARACTERS = 60_000


class Conversation(Struct, kw_only=True):
    host: str
    session: str | None = None
    files: dict[str, list[Raw]] = {}
    """The host's own JSON-lines files. As values, and not as text, so that redaction sees in."""
    transcript: list[str] = []
    """For a host whose files cannot move, or no longer serve."""

    @classmethod
    def load(cls, file: Path, host: str) -> Self:
        if not file.exists():
            return cls(host=host)
        kept = msgspec.json.decode(file.read_bytes(), type=cls)
        return kept if kept.host == host else cls(host=host, transcript=kept.transcript)

    def restore(self, home: Path) -> str | None:
        """Put the host's files back, and give the session if there is one to resume."""
        for name, records in self.files.items():
            if resolve(name) is not None:
                (home / name).parent.mkdir(parents=True, exist_ok=True)
                (home / name).write_bytes(b"".join(bytes(record) + b"\n" for record in records))
        return self.session if any(self.files.values()) else None

    def save(self, file: Path, home: Path, pattern: str | None, session: str | None) -> None:
        found = sorted(home.glob(pattern)) if pattern else []
        self.session = session
        self.files = {f.relative_to(home).as_posix(): list(_records(f)) for f in found}
        draft = file.parent.with_name(file.name)  # Outside the logs, all of which are stored.
        draft.write_bytes(msgspec.json.encode(self))
        draft.replace(file)

    def recap(self) -> str:
        text = "\n".join(self.transcript)
        if len(text) > _RECAP_CHARACTERS:
            text = f"[The start is left out.]\n{text[-_RECAP_CHARACTERS:]}"
        return f"# Your work so far\n\nFrom an earlier session. `→` marks a tool call.\n\n{text}"


def _records(file: Path) -> Iterator[Raw]:
    for line in file.read_bytes().splitlines():
        with suppress(msgspec.DecodeError):  # The client may be in the middle of writing it.
            yield msgspec.json.decode(line, type=Raw)
