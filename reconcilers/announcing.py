"""What there is to announce, and whether it is a receiver's turn to hear it."""

import hashlib
from collections.abc import Iterable, Iterator, Mapping
from datetime import datetime, timedelta
from typing import Literal, NamedTuple

from sfg.catalog.notify import Receiver
from sfg.catalog.reasons import advice_for
from sfg.gitstore import answers
from sfg.gitstore.announcement_records import Announced, Announcement
from sfg.gitstore.records import Gate, Home, RunRecord

FRESH = timedelta(days=1)
"""Nothing older is announced, and so the record of what was can stay small."""
_PAUSES = (5, 30, 300, 1_800, 7_200)


class News(NamedTuple):
    occasion: str
    key: str
    """Identifies this piece of news, in the same way on every machine."""
    at: datetime
    home: Home
    title: str
    message: str
    command: str
    """What a person types next."""
    facts: dict[str, str | None]
    """For programs."""


class Outcome(NamedTuple):
    """Of a sending that is not known to have arrived."""

    fate: Literal["failed", "unknown", "unsent"]
    problem: str | None = None
    pause: float = 0
    """In seconds, as the receiver has asked."""


def of_run(run: RunRecord, gates: Iterable[Gate]) -> Iterator[News]:
    facts = {"run": run.id, "pipeline": run.pipeline, "state": run.state, "reason": run.reason}
    for gate in (gate for gate in gates if gate.state == "open"):
        yield _of_gate("gate", run.id, gate, run.home, facts)
    if run.ended and run.ended_at:
        branch = run.branch if run.state == "succeeded" and run.published else None
        said = [run.message, advice_for(run.reason), branch and f"The result is on {branch}."]
        # A rejected request is judged again at each commit, and mostly with the same result.
        which = run.message if run.state == "rejected" else run.ended_at.isoformat()
        yield News(
            occasion=run.state,
            key=f"{run.id} {run.state} {which}",
            at=run.ended_at,
            home=run.home,
            title=f"{run.id} {'was ' * (run.state in ('cancelled', 'rejected'))}{run.state}",
            message=" ".join(filter(None, said)),
            command=f"sfg {'diff' if branch else 'status'} {run.id}",
            facts=facts | {"branch": branch},
        )


def of_approval(session_id: str, gate: Gate) -> News:
    return _of_gate("approval", session_id, gate, "local", {"session": session_id})


def _of_gate(
    occasion: str, owner: str, gate: Gate, home: Home, facts: Mapping[str, str | None]
) -> News:
    return News(
        occasion=occasion,
        key=f"{owner} {gate.id} {gate.opened_at.isoformat()}",
        at=gate.opened_at,
        home=home,
        title=f"{owner} waits at {gate.id}",
        message=gate.message,
        command=answers.command(owner, gate),
        facts={**facts, "gate": gate.id, "kind": gate.kind, "subject": gate.subject},
    )


def id_of(news: News, receiver: Receiver) -> str:
    return hashlib.sha256(ascii((receiver.label, news.key)).encode()).hexdigest()[:24]


def is_due(news: News, receiver: Receiver, announced: Announced, now: datetime) -> bool:
    if news.occasion not in receiver.events or now - news.at >= FRESH:
        return False
    known = announced.entries.get(id_of(news, receiver))
    return known is None or (known.again_at is not None and known.again_at <= now)


def claimed(announced: Announced, ids: Iterable[str], now: datetime) -> Announced:
    # Twice as long, for a machine whose clock is behind.
    entries = {name: e for name, e in announced.entries.items() if now - e.at < 2 * FRESH}
    for name in ids:
        entries[name] = Announcement(
            at=now, tries=entries[name].tries + 1 if name in entries else 1
        )
    return Announced(entries=entries)


def settled(announced: Announced, outcomes: Mapping[str, Outcome], now: datetime) -> Announced:
    entries = dict(announced.entries)
    for name, (fate, problem, pause) in outcomes.items():
        tries, again_at = entries[name].tries if name in entries else 1, None
        if fate == "unsent":
            tries, again_at = tries - 1, now
        elif fate == "failed" and tries <= len(_PAUSES):
            again_at = now + timedelta(seconds=max(_PAUSES[tries - 1], min(pause, _PAUSES[-1])))
        entries[name] = Announcement(at=now, tries=tries, again_at=again_at, problem=problem)
    return Announced(entries=entries)
