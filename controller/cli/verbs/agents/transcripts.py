"""Conversations as text: the list of them, one of them, and what they wait for."""

import json
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any

from sfg.catalog.agent_codes import AgentError, Code
from sfg.catalog.errors import SfgError
from sfg.catalog.text import count, dollars, one_line, printable, spelled_out
from sfg.controller.cli.terminal import paint, say, say_json, table, warn
from sfg.gitstore.sessions import views as session_views
from sfg.gitstore.sessions.reader import Sessions
from sfg.gitstore.sessions.records import ModelStep, ToolStep, Turn, agent_of
from sfg.gitstore.store import Store


def session_in(names: Sequence[str]) -> str:
    """Stageflow's verbs name the agent first. Here a session's id says whose it is."""
    if len(names) > 2:
        raise SfgError("Name one session.")
    if len(names) == 2 and agent_of(names[1]) != names[0]:
        message = f"{one_line(names[0])} has no session `{one_line(names[1])}`."
        raise AgentError(Code.SESSION_NOT_FOUND, message)
    return names[-1]


def call_line(step: ToolStep) -> str:
    arguments = one_line(json.dumps(step.call.arguments, ensure_ascii=False), 120)
    fate = step.code or ("failed" if step.outcome == "ran" and step.failed else step.outcome)
    if (gate := step.gate) and gate.decided and gate.answer:
        verb = "approved" if gate.answer.choice == "approve" else "denied"
        by = f"{verb} by {gate.decided.author}"
        fate = by if fate in (verb, "ran", None) else f"{by}, {fate}"
    where = f" in {step.child}" if step.child else ""
    return one_line(f"→ {step.call.grant} {arguments}: {fate or step.state}{where}", 400)


def question(approval: dict[str, Any]) -> list[str]:
    """The whole call, since that is what an approval is for."""
    gate = approval["gate"]
    title = f"{gate.id} {approval['agent']} asks to call {one_line(approval['tool'])}"
    lines = [f"{paint('?', 'yellow')} {title}"]
    for name, value in approval["arguments"].items():
        text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
        first, *rest = spelled_out(text).split("\n")
        lines += [f"    {json.dumps(name)[1:-1]}: {first}", *(f"      │ {line}" for line in rest)]
    until = f"{approval['expires_at'].astimezone():%Y-%m-%d %H:%M}"
    return [*lines, f"    {one_line(gate.command)}  # or deny; until {until}"]


def owed_line(session_id: str, turn: Turn) -> str:
    """For a turn whose reply has not reached its channel."""
    assert turn.delivery is not None
    state, why = turn.delivery.state, turn.delivery.problem or ""
    fix = "`sfg watch` or `sfg reconcile` sends it."
    if state in ("failed", "unknown"):
        fix = f"Run: sfg agents resend {session_id} --turn {turn.number}  # or delivered"
    return one_line(f"Delivery of turn {turn.number}: {state}. {why}", 400) + f" {fix}"


def listing(store: Store, agent: str | None, status: str | None, *, as_json: bool) -> None:
    sessions = Sessions(store)
    found, unreadable = sessions.listed(agent)
    every = (session_views.summary(session, sessions.is_held(session)) for session in found)
    shown = [summary for summary in every if status in (None, summary["state"])]
    waiting = (sessions.load(s["id"]).state for s in shown if s["state"] == "waiting")
    awaited = filter(None, map(sessions.awaited_by, waiting))
    approvals = list({asked["session"]: asked for asked in awaited}.values())
    for problem in unreadable:
        warn(problem)
    if as_json:
        return say_json({"sessions": shown, "approvals": approvals})
    if not shown:
        lack = "No conversation fits that." if agent or status else "No conversations yet."
        return say(f"{lack} `sfg agents chat AGENT` starts one.")
    rows = [["SESSION", "STATE", "TURNS", "COST", "SOURCE", "LAST", "TITLE"]]
    rows += (
        [
            *(s["id"], s["state"], str(s["turns"]), _cost(s), one_line(s["source"])),
            f"{s['updated_at'].astimezone():%Y-%m-%d %H:%M}",
            one_line(s["title"]),
        ]
        for s in shown
    )
    say(*table(rows), *(line for asked in approvals for line in ("", *question(asked))))
    owing = {summary["id"] for summary in shown if summary["undelivered"]}
    for session, turn in sessions.undelivered() if owing else ():
        if session.id in owing:
            say("", f"{paint('!', 'red')} {session.id}: {owed_line(session.id, turn)}")
    return None


def _cost(summary: dict[str, Any]) -> str:
    usd = summary["cost_usd"]
    return count(summary["tokens"], "token") if usd is None else dollars(usd)


def show(store: Store, names: Sequence[str], last: int | None, *, as_json: bool) -> None:
    sessions = Sessions(store)
    stored = sessions.load(session_in(names))
    if as_json:
        return say_json(sessions.detail(stored, last))
    session = stored.state.session
    summary = session_views.summary(session, sessions.is_held(session))
    facts = [f"revision {session.revision}", session.model, _cost(summary), summary["branch"]]
    about = one_line(" · ".join(filter(None, facts)))
    say(f"{paint(session.id, 'bold')} {summary['state']}  {about}")
    for turn in reversed(list(islice(sessions.turns_backwards(stored), last))):
        say("", *_lines_of(turn))
        if turn.number in session.owed:
            say(paint(owed_line(session.id, turn), "yellow"))
    if session.queue:
        say("", f"Queued: {count(len(session.queue), 'message')}.")
    asked = sessions.awaited_by(stored.state)
    return say("", *question(asked)) if asked else None


def _lines_of(turn: Turn) -> Iterator[str]:
    yield from (paint(f"> {line}", "cyan") for line in printable(turn.message).splitlines())
    for step in turn.steps:
        if isinstance(step, ModelStep):
            yield from printable(step.text).splitlines()
        else:
            yield paint(call_line(step), "dim")
    if turn.groundedness:
        yield paint(f"Groundedness: {turn.groundedness.value:.2f}", "dim")
    if turn.state in ("failed", "cancelled"):
        yield paint(one_line(ending(turn), 1200), "red")


def ending(turn: Turn) -> str:
    return f"{turn.problem} [{turn.code}]" if turn.code else f"The turn is {turn.state}."
