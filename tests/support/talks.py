"""Conversations written straight from records, for tests that need no model."""

import contextlib
from datetime import UTC, datetime, timedelta

from msgspec.structs import replace

from sfg.gitstore.records import Answer, Gate, Origin, Usage
from sfg.gitstore.refs import Refs
from sfg.gitstore.repository import Repository
from sfg.gitstore.session_records import Call, ModelStep, Session, SessionState, ToolStep, Turn
from sfg.gitstore.session_writer import SessionWriter
from sfg.gitstore.sessions import StoredSession
from sfg.gitstore.store import Store

BEGAN = datetime.now(UTC) - timedelta(minutes=5)
PERSON = "Test User <user@example.com>"
USAGE = Usage(calls=1, input_tokens=1200, output_tokens=80, priced_usd=0.004)


def at(seconds):
    return BEGAN + timedelta(seconds=seconds)


def thought(start, text=""):
    return ModelStep(started_at=at(start), ended_at=at(start + 2), text=text, usage=USAGE)


def called(start, grant, arguments=None, *, asked=None, **fields):
    """`asked` is what became of its gate: open, approve, reject or expired."""
    call = Call(name=grant, grant=grant, arguments=arguments or {})
    step = {"state": "done", "outcome": "ran", "ended_at": at(start + 1)}
    if asked:
        gate = Gate(
            id="tool-1",
            stage=None,
            kind="tool",
            state=asked if asked in ("open", "expired") else "answered",
            subject=call.digest,
            message=f"Call {grant}?",
            opened_at=at(start),
        )
        if gate.state == "answered":
            by = Origin(route="cli", author=PERSON)
            gate = replace(gate, answer=Answer(choice=asked), decided=by, decided_at=at(start + 4))
        step |= {"gate": gate, "ended_at": at(start + 5)}
        step |= {
            "open": {"state": "asking", "outcome": None, "ended_at": None},
            "reject": {"outcome": "denied"},
            "expired": {"outcome": "skipped"},
        }.get(asked, {})
    return ToolStep(call=call, started_at=at(start), **step | fields)


def turn(message, reply=None, *steps, **fields):
    end = max([at(1), *(step.ended_at for step in steps if step.ended_at)])
    usage = sum((step.usage for step in steps if isinstance(step, ModelStep)), Usage())
    usual = {"number": 1, "state": "succeeded", "author": PERSON, "ended_at": end, "usage": usage}
    return Turn(message=message, reply=reply, steps=steps, started_at=at(0), **usual | fields)


def session(name="helper-a1", **fields):
    usual = {
        "agent": name.partition("-")[0],
        "revision": 1,
        "revision_commit": None,
        "catalog_commit": "0" * 40,
        "source": "cli",
        "author": PERSON,
        "model": "local/scripted",
        "created_at": BEGAN,
        "updated_at": BEGAN,
    }
    return Session(id=name, **usual | fields)


class Talk:
    def __init__(self, project, name="helper-a1", **fields):
        self.id, self.store, self.stored = name, Store(Repository(project.path)), None
        begun = session(name, catalog_commit=self.store.repo.head(), **fields)
        self._save(SessionState(begun), b'{"id": "helper", "name": "H", "instructions": "Help."}')

    def add(self, *turns):
        for each in turns:
            self._save(self.after(each))
        return self

    def after(self, turn, *, again=False):
        """The state with one more turn, or with `again` another state of the last."""
        was = self.stored.state.session
        number = was.turns + (not again)
        now = replace(
            was,
            turns=number,
            state="open" if turn.ended else turn.state,
            title=was.title or turn.message[:80],
            usage=was.usage + turn.usage,
        )
        return SessionState(now, replace(turn, number=number))

    def amend(self, turn):
        self._save(self.after(turn, again=True))

    def _save(self, state, definition=None):
        move = SessionWriter(self.store).save(self.stored, state, "Talk", BEGAN, definition)
        with contextlib.closing(Refs(self.store.repo)) as refs:
            refs.update([move])
        self.stored = StoredSession(move.new, state)
