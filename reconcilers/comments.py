"""Which comment on a forge answers which gate. A comment counts for what its author could see."""

import re
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from typing import NamedTuple

from sfg.gitstore.answers import RefusedAnswerError
from sfg.gitstore.records import Gate

GATE_MARK = "<!-- sfg gate "
_POSTING = re.compile(rf"{GATE_MARK}(\S+) (\S+) (\w+) (open|closed) -->")
_COMMAND = re.compile(r"\s*/sfg(?:\s+(.*))?", re.DOTALL | re.IGNORECASE)
_GATE_NAME = re.compile(r"[\w.-]+/[\w.~-]+-[0-9]+")
_MAILED_QUOTE = re.compile(r"\nOn [^>]{1,200}(?:>[^>]{0,9})? ?wrote:\s*\n>.*", re.DOTALL)
_VERBS = ("approve", "reject", "answer")
_USAGE = "Write `/sfg approve`, `/sfg reject <note>` or `/sfg answer <text>`."


class Comment(NamedTuple):
    id: int
    url: str
    login: str
    is_bot: bool
    """Written by a program, even if in a person's name."""
    is_app: bool
    body: str
    created_at: datetime
    updated_at: datetime

    @property
    def is_edited(self) -> bool:
        """Then anyone who may edit it could have changed it, and at any time."""
        return self.updated_at != self.created_at


class Posting(NamedTuple):
    """A gate, as sfg has put it up."""

    comment: Comment
    run: str
    gate: str
    subject: str
    is_open: bool

    @property
    def name(self) -> str:
        return f"{self.run}/{self.gate}"

    def is_called(self, name: str) -> bool:
        return name.lower() in (self.name.lower(), self.gate.lower())


class Command(NamedTuple):
    comment: Comment
    target: str | None
    verb: str
    text: str

    @property
    def answer(self) -> tuple[str, str | None] | None:
        """With its note. None if the command is not one."""
        if self.verb in ("approve", "reject"):
            return self.verb, self.text or None
        return (self.text, None) if self.verb == "answer" and self.text else None


def gate_mark(run_id: str, gate: Gate) -> str:
    return f"{GATE_MARK}{run_id} {gate.id} {gate.subject[:12]} open -->"


def reply_mark(command: Command) -> str:
    return f"<!-- sfg reply {command.comment.id} -->"


def postings(own: Iterable[Comment]) -> list[Posting]:
    found = ((comment, _POSTING.match(comment.body)) for comment in own)
    return [Posting(c, mark[1], mark[2], mark[3], mark[4] == "open") for c, mark in found if mark]


def commands(comments: Iterable[Comment], posted: Sequence[Posting]) -> Iterator[Command]:
    for comment in comments:
        if not comment.is_bot and (found := _COMMAND.fullmatch(comment.body)):
            text = _MAILED_QUOTE.sub("", (found[1] or "").replace("\r\n", "\n"))
            yield _read(comment, text, posted)


def _read(comment: Comment, text: str, posted: Sequence[Posting]) -> Command:
    """A gate's name may stand before or after the verb. Taken for a note, it would pick another."""
    first, rest = _next_word(text)
    second, after = _next_word(rest)
    if first not in _VERBS and second in _VERBS:
        return Command(comment, first, second, after)
    is_known = any(posting.is_called(second) for posting in posted)
    if is_known or (first != "answer" and _GATE_NAME.fullmatch(second)):
        return Command(comment, second, first, after)
    return Command(comment, None, first, rest)


def _next_word(text: str) -> tuple[str, str]:
    word, rest, *_ = *text.split(maxsplit=1), "", ""
    return word.lower().strip("`").rstrip(".,:!"), rest.strip()


def shown_to(command: Command, posted: Sequence[Posting]) -> list[Posting]:
    """The gates that stood open above the comment when it was written."""
    said = command.comment
    return [
        posting
        for posting in posted
        if posting.comment.id < said.id and posting.comment.created_at <= said.created_at
        if posting.is_open or posting.comment.updated_at > said.created_at
    ]


def gate_for(command: Command, shown: Sequence[Posting]) -> Posting:
    """The one that it answers. The error is for its author."""
    if command.comment.is_edited:
        raise RefusedAnswerError("An edited comment decides nothing. Write a new one.")
    if command.answer is None:
        raise RefusedAnswerError(_USAGE)
    meant = [p for p in shown if command.target is None or p.is_called(command.target)]
    if len(meant) != 1:
        why = "Several gates were open" if meant else f"No open gate was called {command.target}"
        ways = "\n".join(f"/sfg {posting.name} {command.verb}" for posting in shown)
        raise RefusedAnswerError(f"{why}. Name one:\n{ways}")
    return meant[0]
