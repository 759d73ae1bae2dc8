"""What is said of a run on GitHub: at a gate, at its end, and for each of its checks."""

from collections.abc import Iterator
from typing import NamedTuple

from sfg.catalog.text import count, one_line
from sfg.controller.github import markdown
from sfg.controller.github.markdown import block, code, folded
from sfg.gitstore import views
from sfg.gitstore.answers import EXPECTED
from sfg.gitstore.changes import Change
from sfg.gitstore.records import Attempt, Gate, artifact_folder
from sfg.gitstore.store import Store, Stored
from sfg.gitstore.views import RunDetail, StageView

_MOST_ROWS = 100
_MOST_STATUSES = 50
_SHOWN_ARTIFACT_BYTES = 1_000_000
_MARKS = {"succeeded": "✓", "passed": "✓", "failed": "✗", "error": "✗", "waiting": "?"}
_COMMANDS = {
    "free_text": ("answer <text>",),
    "multi_question": ("answer {id: answer, …}",),
    "loop": ("answer extend", "answer continue", "answer abandon"),
    "conflict": ("answer <pushed branch, or full commit id>", "reject <note>"),
    "manual": ("reject <note>",),
    "escalation": ("answer <your ruling>", "approve", "reject <note>"),
    "budget": ("approve", "answer <new limit>", "reject"),
}


class Status(NamedTuple):
    context: str
    state: str
    description: str


def detail(store: Store, stored: Stored) -> RunDetail:
    return views.detail(stored.state, store.outline(stored), store.is_held(stored.state.run))


def cost(run: RunDetail) -> str:
    if run.cost_usd is None:
        return f"{count(run.tokens, 'token')} at an unknown price"
    return f"${run.cost_usd:.2f}" + f" for {count(run.tokens, 'token')}" * bool(run.tokens)


def _state(name: str) -> str:
    return f"{_MARKS.get(name, '')} {name}".strip()


def _stages(stages: list[StageView]) -> str:
    rows = [
        (
            code(s.id),
            _state(s.state),
            code(s.message or (s.envelope and s.envelope.summary) or "", 300),
        )
        for s in stages[:_MOST_ROWS]
    ]
    return markdown.table(("Stage", "State", "Summary"), *rows) if rows else ""


def at_gate(store: Store, stored: Stored, gate: Gate) -> str:
    run = detail(store, stored)
    asked = gate.question.questions if gate.question else ()
    question = "\n".join(f"{q.id}: {q.message} ({EXPECTED[q.kind]})" for q in asked) or gate.message
    ways = _COMMANDS.get(gate.kind, ("approve", "reject <note>"))
    how = (
        f"Reply with {' or '.join(f'`/sfg {way}`' for way in ways)}. If other gates are open "
        f"here, name this one: `/sfg {run.id}/{gate.id} {ways[0]}`. From a terminal: "
        f"{code(str(views.gate_view(run.id, gate).command), 400)}."
    )
    parts = [
        f"### {code(run.id)} waits at {code(gate.id)}",
        block(question, 6_000),
        how,
        f"Under review: commit {gate.subject}. Cost so far: {cost(run)}.",
        _stages([stage for stage in run.stages if stage.attempts and stage.state != "waiting"]),
        *_artifacts(store, stored, gate, run),
        *_evidence(run, only_misses=True),
        *_changes(store, str(run.base), gate.subject),
    ]
    return markdown.within(parts)


def _artifacts(store: Store, stored: Stored, gate: Gate, run: RunDetail) -> Iterator[str]:
    """Those that the question names, or else those of the stages just before the gate."""
    named = gate.question.artifacts if gate.question else ()
    parents = next((stage.parents for stage in run.stages if stage.id == gate.stage), ())
    for stage in stored.state.stages.values():
        for attempt in stage.attempts if named else stage.attempts[-1:] * (stage.id in parents):
            for name, text in _texts_of(store, attempt):
                if not named or f"{artifact_folder(stage.id, attempt.number)}/{name}" in named:
                    yield f"{code(name)}, from {code(stage.id)}:\n\n{block(text, 20_000)}"


def _texts_of(store: Store, attempt: Attempt) -> Iterator[tuple[str, str]]:
    found = list(store.objects.walk(attempt.artifacts)) if attempt.artifacts else []
    for name, entry in found[:_MOST_ROWS]:
        is_small = (size := store.objects.size(entry.id)) <= _SHOWN_ARTIFACT_BYTES
        content = store.objects.read(entry.id) if is_small else b"\0"
        is_text = b"\0" not in content
        yield name, content.decode(errors="replace") if is_text else f"[{count(size, 'byte')}]"


def _changes(store: Store, old: str, new: str) -> Iterator[str]:
    change = Change(store.repo, old, new)
    if stat := change.output("--stat=80").decode(errors="replace"):
        yield block(stat, 4_000)
        patch = change.output("--patch").decode(errors="replace")
        yield folded("The changes", block(patch, 25_000, "diff"))


def _evidence(run: RunDetail, *, only_misses: bool) -> Iterator[str]:
    for stage in run.stages:
        for check in stage.verify.checks if stage.verify else ():
            if not (only_misses and check.state == "passed"):
                line = f"{_state(check.state)}: {code(check.id)} of {code(stage.id)}"
                shown = folded("Evidence", block(check.evidence[-2_000:], 2_000))
                yield f"{line}. {code(check.message)}" + f"\n\n{shown}" * bool(check.evidence)


def at_end(run: RunDetail, most: int = markdown.LONGEST_BODY) -> str:
    decided = [gate for gate in run.gates if gate.state == "answered"][:_MOST_ROWS]
    answers = [
        map(
            code,
            (g.id, (g.answer and g.answer.choice) or "text", g.decided_by or "", g.subject[:7]),
        )
        for g in decided
    ]
    sign_offs = {gate.stage for gate in run.gates if gate.kind == "ask"}
    done = (s for s in run.stages if s.state == "succeeded" and s.id not in sign_offs)
    envelopes = [stage.envelope for stage in done if stage.envelope]
    gist = views.release_note(envelopes) or (envelopes[-1].summary if envelopes else None)
    where = f" The result is on {code(run.branch)}." if run.branch else ""
    parts = [
        f"### {code(run.id)} {run.state}",
        f"Pipeline {code(str(run.pipeline))}. Cost: {cost(run)}.{where}",
        *([block(run.message or run.reason, 2_000), run.advice or ""] if run.reason else []),
        block(gist, 20_000) if gist and not run.reason else "",
        _stages(run.stages),
        markdown.table(("Gate", "Answer", "By", "About"), *answers) if answers else "",
        *_evidence(run, only_misses=False),
    ]
    return markdown.within(parts, most)


def statuses(stored: Stored) -> list[Status]:
    """A check ran on its stage's code, which later stages may have changed, so that is named."""
    found = [Status("sfg", "success", f"{stored.state.run.id} succeeded")]
    for stage in stored.state.stages.values():
        last = stage.last if stage.state == "succeeded" else None
        for check in last.verify.checks if last and last.verify else ():
            state = "success" if check.state == "passed" else "failure"
            said = f"{check.state.capitalize()} on {str(last and last.snapshot)[:7]}"
            found.append(Status(one_line(f"sfg/{stage.id}/{check.id}", 200), state, said))
    return found[:_MOST_STATUSES]
