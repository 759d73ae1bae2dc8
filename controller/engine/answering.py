"""From what a person has typed, at a terminal or in a comment, to a decision that counts now."""

from typing import Any

from msgspec.structs import replace

from sfg.catalog.catalog import Catalog
from sfg.catalog.document import parse
from sfg.catalog.findings import Report
from sfg.controller.engine.attempts.environment import known_secrets
from sfg.gitstore import answers, decisions
from sfg.gitstore.inbox_records import DecisionEntry
from sfg.gitstore.records import Answer, Gate
from sfg.gitstore.store import Store, Stored
from sfg.gitstore.trees import CommitTree


def as_decision(
    store: Store, stored: Stored, gate_id: str, typed: str, note: str | None, subject: str | None
) -> tuple[DecisionEntry, Answer]:
    """Known secrets are taken out of it. It raises `RefusedAnswerError` if it would not count."""
    gate, run = answers.find_gate(stored.state, gate_id), stored.state.run
    entry = DecisionEntry(
        run=run.id,
        gate=gate.id,
        subject=subject or gate.subject,
        answer=_understood(store, gate, typed),
        note=note,
    )
    entry, answer = decisions.vet(store.repo, stored.state, entry)
    manifest = Catalog(CommitTree(store.repo, run.catalog_commit)).manifest
    redact = known_secrets(store.repo, manifest, store.plan(stored)).value
    return replace(entry, answer=redact(entry.answer), note=redact(entry.note)), answer


def _understood(store: Store, gate: Gate, typed: str) -> Any:
    if gate.kind == "conflict" and typed.lower() not in ("reject", "no"):
        return store.repo.resolve(typed) or typed
    is_mapping = typed.lstrip().startswith("{")
    node = parse("(answer)", typed.encode(), Report(), "") if is_mapping else None
    # Free text may well look like a mapping. Only Stageflow's own form is taken for one.
    if node and (gate.kind != "free_text" or node.at("kind").spelling == "free_text"):
        return node.words()
    return typed
