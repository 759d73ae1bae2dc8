"""What a model is reminded of when its session is rebuilt from the transcript."""

from collections.abc import Iterable
from itertools import islice
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from sfg.catalog.text import one_line
from sfg.gitstore.sessions.records import Call, ModelStep, Turn

CHARACTERS = 60_000
_TOOL_CHARACTERS = 2_000
_DIGEST_WIDTH = 160
_DIGEST_TURNS = 100


class Line(Struct, frozen=True):
    role: Literal["user", "assistant", "tool"]
    text: str
    call: Call | None = None


def lines(backwards: Iterable[Turn], *, digest: bool) -> list[Line]:
    """The first turn is the present one, and stays whole. Only what is needed is read."""
    turns = iter(backwards)
    kept, room = [_lines_of(next(turns))], CHARACTERS
    for turn in turns:
        told = [_shortened(line) for line in _lines_of(turn)]
        if _size(told) > room // 2:  # What was said matters more than how it was found out.
            told = [line for line in told if line.call is None]
        if (room := room - _size(told)) < 0:
            if digest:
                kept.append([_digest([turn, *islice(turns, _DIGEST_TURNS - 1)][::-1])])
            break
        kept.append(told)
    return [line for told in reversed(kept) for line in told]


def _lines_of(turn: Turn) -> list[Line]:
    told = [Line("user", turn.message)]
    for step in turn.steps:
        if isinstance(step, ModelStep):
            told += [Line("assistant", step.text)] * bool(step.text.strip())
        else:
            told.append(Line("tool", "Error: " * step.failed + step.result, step.call))
    if turn.ended and not turn.reply:
        told.append(Line("assistant", f"[No reply: {turn.code or turn.state}.]"))
    return told


def _shortened(line: Line) -> Line:
    if line.call is None:
        return line
    given = line.call.arguments
    arguments = {name: _cut(v) if isinstance(v, str) else v for name, v in given.items()}
    return Line("tool", _cut(line.text), replace(line.call, arguments=arguments))


def _cut(text: str) -> str:
    return text[:_TOOL_CHARACTERS] + "\n[The rest is left out.]" * (len(text) > _TOOL_CHARACTERS)


def _size(told: list[Line]) -> int:
    return sum(len(line.text) + len(str(line.call.arguments if line.call else "")) for line in told)


def _digest(turns: list[Turn]) -> Line:
    said = ((f"User: {turn.message}", f"You: {turn.reply or '[No reply.]'}") for turn in turns)
    listed = "\n".join(one_line(text, _DIGEST_WIDTH) for pair in said for text in pair)
    return Line("user", f"Earlier in this conversation, in short:\n{listed}")
