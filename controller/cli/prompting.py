"""Asking the person at the terminal, when the run that they are driving waits."""

import json
from pathlib import Path

from msgspec.structs import replace

from sfg.catalog.errors import SfgError
from sfg.catalog.text import one_line
from sfg.controller.cli import posting, signing
from sfg.controller.cli.terminal import say, warn
from sfg.controller.operations import inbox
from sfg.gitstore import quorum
from sfg.gitstore.answers import EXPECTED
from sfg.gitstore.records import Gate
from sfg.gitstore.store import Store


def ask_about_gates(store: Store, run_id: str, key: Path | None) -> bool:
    """True if an answer is now in the inbox. An empty one leaves its gate open."""
    gates = store.load(run_id).state.gates.values()
    # A gate that has a vote waits for someone else, who is not at this terminal.
    if not (
        asked := [g for g in gates if g.state == "open" and g.kind != "manual" and not g.votes]
    ):
        return False
    say("Answer here, or press Enter to leave it for later.")
    answered = False
    try:
        for gate in asked:
            answered |= _ask(store, run_id, gate, key)
    except (EOFError, KeyboardInterrupt):
        say("")
        return False
    return answered


def _ask(store: Store, run_id: str, gate: Gate, key: Path | None) -> bool:
    if wanted := quorum.needs(gate):
        say(one_line(wanted, 600))
    while typed := _read(gate):
        # A choice can be followed by a note: `reject the tests are missing`.
        is_choice = gate.kind not in ("free_text", "multi_question")
        if gate.kind == "escalation" and typed.split()[0].lower() not in ("approve", "reject"):
            is_choice = False
        typed, _, note = typed.partition(" ") if is_choice else (typed, "", "")
        try:
            entry, code = inbox.decision(
                store, run_id, gate.id, typed, note.strip() or None, gate.subject
            )
            entry = signing.as_needed(store, replace(entry, prompted=True), None, key)
            inbox.sender(store, entry, "local")
        except SfgError as error:
            warn(str(error))
            if store.load(run_id).state.gates[gate.id].state != "open":
                return False
        else:
            posting.post(store, entry, code)
            return True
    return False


def _read(gate: Gate) -> str:
    if gate.question is None or not gate.question.questions:
        return input(f"{one_line(gate.id)} ({EXPECTED[gate.kind]}): ").strip()
    parts = {}
    for part in gate.question.questions:
        parts[part.id] = input(f"{one_line(part.message, 500)} ({EXPECTED[part.kind]}): ").strip()
        if not parts[part.id]:
            return ""
    return json.dumps(parts, ensure_ascii=False)
