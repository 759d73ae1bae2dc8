"""Conversations written straight from records, for tests that need no model."""

import contextlib
from datetime import UTC, datetime, timedelta

from msgspec.structs import replace

from sfg.gitstore.records import Answer, Gate, Origin, Usage
from sfg.gitstore.refs import Refs
from sfg.gitstore.repository import Repository
from sfg.gitstore.sessions.reader import StoredSession
from sfg.gitstore.sessions.records import (
    Call,
    ModelStep,
    Score,
    Session,
    SessionState,
    ToolStep,
    Turn,
)
from sfg.gitstore.sessions.writer import SessionWriter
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
            id="call-1",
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


SLUG = "unguessable0slug0chat"
HELPER = {
    "id": "helper",
    "name": "Release helper",
    "description": "Looks into failed runs, and mends what it can.",
    "enabled": True,
    "instructions": "Find out **why** a run failed.\n\n- Read before you write.\n- Keep it short.",
    "tools": {
        "builtin": ["read", "write", "shell"],
        "mcp": {"pager": ["*"]},
        "sfg": {"tools": ["get_run", "cancel_run"]},
    },
    "approvals": {"ask_first": ["edit", "pager.page", "stageflow.cancel_run"]},
    "sub_agents": ["finder"],
    "web_chat": {"slug": SLUG},
    "schedule": {"cron": "0 9 * * 1-5", "timezone": "Europe/Oslo"},
}


def waiting(command):
    asked = called(2, "bash", {"command": command}, asked="open")
    rest = {
        "state": "waiting",
        "ended_at": None,
        "expires_at": datetime.now(UTC) + timedelta(minutes=30),
    }
    return turn("Now run the tests.", None, thought(0), asked, **rest)


def build(project):
    """Three agents, of which two have a broken file, and conversations with all that can happen."""
    finder = {"id": "finder", "name": "Finder", "instructions": "Find it."}
    first = HELPER | {"instructions": "Say hello."}
    project.commit({"sfg.yaml": {"model": "anthropic/claude-sonnet-4-5"}})
    project.commit({"agents/helper.agent.yaml": first, "agents/finder.agent.yaml": finder})
    project.commit({"agents/helper.agent.yaml": HELPER, "agents/draft.agent.yaml": "id: [\n"})
    head = project.commit({"agents/finder.agent.yaml": finder | {"colour": "red"}})
    reply = "The test `test_fold` failed on **é**. I have mended `slug.py`."
    refusal = {"outcome": "refused", "code": "agent.path_forbidden", "failed": True}
    Talk(project, revision=2, code=head, published=head).add(
        turn(
            "Why did the nightly run fail?",
            reply,
            thought(0, "I will look at the run first."),
            called(2, "sfg.get_run", {"run_id": "nightly"}, result='{"state": "failed"}'),
            called(3, "agent:finder", {"message": "Where is it?"}, child="finder-c3"),
            called(4, "edit", {"path": "slug.py", "new": "fold(\n  text)"}, asked="approve"),
            called(9, "write", {"path": "agents/helper.agent.yaml"}, result="No.", **refusal),
            called(10, "pager.page", {"team": "release"}, asked="reject"),
            thought(15, reply),
            guarded=True,
            groundedness=Score(value=0.75, started_at=at(17), ended_at=at(18)),
        ),
        turn(
            "What is the key?",
            None,
            thought(0),
            state="failed",
            code="agent.guardrail_blocked",
            problem="The reply matched a guardrail.",
            blocked_by="sk-\\w+",
        ),
        waiting("make test\nmake lint"),
    )
    child = Talk(project, "finder-c3", source="agent", parent="helper-a1", capture="off")
    child.add(turn("Where is it?", "In `slug.py`.", thought(0, "In `slug.py`.")))
    Talk(project, "helper-b2").add(*(turn(f"Question {n}.", f"Answer {n}.") for n in range(1, 24)))
