"""What an answer means at each kind of gate, or why it does not count. Pure.

The reconciler decides by this, and `sfg answer` and `sfg status` explain by it, so they agree.
"""

import json
import math
import re
import shlex
from typing import Any

from sfg.catalog.errors import SfgError
from sfg.catalog.text import listing, one_line, suggestion
from sfg.gitstore.inbox_records import DecisionEntry
from sfg.gitstore.records import Answer, Gate, Question, RunState

MOST_NOTE_CHARACTERS = 4_000
MOST_TEXT_CHARACTERS = 100_000
_YES = dict.fromkeys(("approve", "approved", "accept", "yes", "y", "true"), "approve")
_NO = dict.fromkeys(("reject", "rejected", "no", "n", "false"), "reject")
_CHOICES = {
    "recovery": {**_YES, **_NO, "retry": "approve", "recover": "approve", "stop": "reject"},
    "loop": {word: word for word in ("extend", "continue", "abandon")},
    "tool": {**_YES, **_NO, "deny": "reject"},
    "conflict": _NO,
    "manual": _NO,
}
_EXAMPLES = {
    "free_text": ("TEXT",),
    "recovery": ("retry", "stop"),
    "loop": ("extend", "continue", "abandon"),
    "conflict": ("COMMIT", "reject"),
    "manual": ("reject",),
}
EXPECTED = {
    **dict.fromkeys(("ask", "confirm", "artifact_backed"), "approve or reject"),
    **dict.fromkeys(("grant", "until", "tool"), "approve or reject"),
    "escalation": "your own ruling as text, approve (which takes the one proposed) or reject",
    "free_text": "text",
    "multi_question": "a mapping from each question's id to its answer",
    "recovery": "retry or stop",
    "loop": "extend, continue or abandon",
    "conflict": "the id of a commit that settles the conflict, or reject",
    "manual": "reject. To do the work instead, use `sfg stage open` and `sfg stage submit`",
    "budget": "a new limit, approve (which doubles it) or reject",
}


class RefusedAnswerError(SfgError):
    pass


class UnprovenError(RefusedAnswerError):
    """Not shown to be the word of someone who may give it. `docs/approvals.md` has the codes."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(f"({code}) {one_line(message, 600)}")


def examples(gate: Gate) -> list[str | dict[str, str]]:
    """The answers that the gate takes, the usual one first. Capitals are to be filled in."""
    if gate.question and gate.question.questions:
        parts = gate.question.questions
        return [{str(q.id): "approve" if q.kind == "confirm" else "TEXT" for q in parts}]
    if gate.kind == "escalation":
        return ["approve", "TEXT", "reject"] if _is_proposed(gate) else ["TEXT", "reject"]
    return [*_EXAMPLES.get(gate.kind, ("approve", "reject"))]


def as_typed(answer: str | dict[str, str]) -> str:
    return shlex.quote(answer if isinstance(answer, str) else json.dumps(answer))


def example(gate: Gate) -> str:
    """An answer as it would be typed in a shell."""
    return as_typed(examples(gate)[0])


def _is_proposed(gate: Gate) -> bool:
    return gate.ruling is not None and gate.ruling.cannot_decide is None


def command(run_id: str, gate: Gate) -> str:
    """What a person types to deal with the gate."""
    if gate.kind == "manual":
        return f"sfg stage open {run_id} {gate.stage}"
    if gate.kind == "tool":
        return f"sfg agents approve {run_id} --gate {gate.id}"
    return f"sfg answer {run_id} {gate.id} {example(gate)}"


def find_gate(state: RunState, gate_id: str) -> Gate:
    if (gate := state.gates.get(gate_id)) is None:
        open_now = [gate.id for gate in state.gates.values() if gate.state == "open"]
        hint = suggestion(gate_id, open_now) or (f" Open: {listing(open_now)}." if open_now else "")
        raise RefusedAnswerError(f"{state.run.id} has no gate `{one_line(gate_id)}`.{hint}")
    return gate


def judge(state: RunState, decision: DecisionEntry) -> Answer:
    """The answer, if it counts: for an open gate, about its commit, and in the form it asks."""
    return judge_at(find_gate(state, decision.gate), decision)


def judge_at(gate: Gate, decision: DecisionEntry) -> Answer:
    if gate.state == "expired":
        raise RefusedAnswerError(f"{gate.id} has expired: the run has moved on.")
    if gate.state == "answered":
        who = gate.decided and (gate.decided.author or gate.decided.path)
        raise RefusedAnswerError(f"{gate.id} has been answered already, by {who or 'someone'}.")
    if len(decision.subject) < 7 or not gate.subject.startswith(decision.subject.lower()):
        noun = "call" if gate.kind == "tool" else "commit"
        raise RefusedAnswerError(
            f"The answer is stale: it is about the {noun} {one_line(decision.subject, 40)}, "
            f"and {gate.id} is about {gate.subject[:12]}."
        )
    if len(decision.note or "") > MOST_NOTE_CHARACTERS:
        raise RefusedAnswerError(f"A note can have at most {MOST_NOTE_CHARACTERS:,} characters.")
    given = _unwrapped(decision.answer, gate.kind, gate.question)
    if gate.question and gate.kind == "multi_question":
        return _many(gate.question, given, decision.note)
    return _one(gate.kind, given, decision.note, gate)


def _unwrapped(given: Any, kind: str, question: Question | None) -> Any:
    """Stageflow's answers name their question and its kind. If they do, those must be right."""
    if not isinstance(given, dict) or (question and {"kind", "promptId"} & _ids(question)):
        return given
    for key, wanted in (("kind", kind), ("promptId", question.id if question else None)):
        if given.get(key, wanted) != wanted:
            raise RefusedAnswerError(f"The answer's `{key}` does not match: it must be {wanted}.")
    return {key: value for key, value in given.items() if key not in ("kind", "promptId")}


def _ids(question: Question) -> set[str]:
    return {str(part.id) for part in question.questions}


def _many(question: Question, given: Any, note: str | None) -> Answer:
    ids = _ids(question)
    if isinstance(given, dict) and isinstance(given.get("answers"), dict) and "answers" not in ids:
        given = given["answers"]
    if not isinstance(given, dict) or given.keys() != ids:
        raise RefusedAnswerError(
            f"Answer each of {listing(sorted(ids))}, and no other, in a mapping."
        )
    parts = {
        str(part.id): _one(part.kind, _unwrapped(given[part.id], part.kind, part), None, None)
        for part in question.questions
    }
    return Answer(parts=parts, text=note)


def _check_is_plain(gate: Gate, word: str, choice: str) -> None:
    """A bare "no" could answer the question, or refuse the ruling and so stop the run."""
    if not word.startswith(choice):
        raise RefusedAnswerError(f"`{word}` is ambiguous here. Give {EXPECTED['escalation']}.")
    if choice == "approve" and not _is_proposed(gate):
        raise RefusedAnswerError("No ruling is proposed. Give your own, as a sentence.")


def _one(kind: str, given: Any, note: str | None, gate: Gate | None) -> Answer:
    if isinstance(given, dict) and kind == "free_text" and given.keys() == {"text"}:
        given = given["text"]
    elif isinstance(given, dict) and given.keys() - {"text"} == {"decision"}:
        given, note = given["decision"], str(given.get("text") or note or "")[:MOST_NOTE_CHARACTERS]
    if not isinstance(given, str) or not (word := given.strip()):
        raise RefusedAnswerError(f"The answer must be {EXPECTED[kind]}.")
    choice = _CHOICES.get(kind, _YES | _NO).get(word.lower())
    if gate and kind == "escalation" and choice:
        _check_is_plain(gate, word.lower(), choice)
    if kind == "free_text" or (kind == "escalation" and not choice):
        if len(word) > MOST_TEXT_CHARACTERS:
            raise RefusedAnswerError(
                f"An answer can have at most {MOST_TEXT_CHARACTERS:,} characters."
            )
        return Answer(text=f"{word}\n\n{note}" if note else word)
    if choice:
        return Answer(choice=choice, text=note or None)
    if kind == "conflict" and re.fullmatch(r"[0-9a-fA-F]{7,40}", word):
        return Answer(choice="approve", commit=word.lower(), text=note)
    if gate and gate.overrun and re.fullmatch(r"\$?(\d{1,15}(\.\d+)?|\.\d+)", word):
        if (amount := float(word.removeprefix("$"))) <= gate.overrun.spent:
            spent = math.ceil(gate.overrun.spent * 1e4) / 1e4
            raise RefusedAnswerError(f"The new limit must be more than the {spent:.10g} spent.")
        return Answer(choice="approve", amount=amount, text=note)
    raise RefusedAnswerError(f"The answer must be {EXPECTED[kind]}, not `{one_line(word, 60)}`.")
