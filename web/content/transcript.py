"""An agent's conversation, as what it said and the tools that it used in between."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from msgspec import Struct

from sfg.gitstore.codec import decode

_CALL = re.compile(r'→ (\S+) ([{\["].*|null)')
_FIRST_TEXT = re.compile(r'\{"\w+": "((?:[^"\\]|\\.)+)"')


class _Conversation(Struct):
    transcript: list[str] = []


class Turn(NamedTuple):
    """Words, or else calls. Calls made together are one turn: their results come in any order."""

    said: str
    calls: list[tuple[str, str]]
    results: list[str]

    @property
    def gist(self) -> str:
        """The first call's first text, which is mostly its path or its command."""
        arguments = self.calls[0][1]
        found = _FIRST_TEXT.match(arguments)
        return found[1] if found else arguments

    @property
    def failed(self) -> bool:
        return any(result.startswith("✗ ") for result in self.results)


def turns(conversation: bytes) -> list[Turn]:
    return _grouped(decode(conversation, _Conversation, "The conversation").transcript)


def _grouped(entries: Iterable[str]) -> list[Turn]:
    found: list[Turn] = []
    for entry in entries:
        unanswered = found[-1] if found and len(found[-1].calls) > len(found[-1].results) else None
        if call := _CALL.fullmatch(entry):
            if unanswered is None or unanswered.results:
                found.append(Turn("", [], []))
            found[-1].calls.append((call[1], call[2]))
        elif entry and not entry.startswith("  "):
            found.append(Turn(entry, [], []))
        elif latest := next((turn for turn in reversed(found) if turn.calls), None):
            latest.results.append("\n".join(line[2:] for line in entry.split("\n")))
    return found
