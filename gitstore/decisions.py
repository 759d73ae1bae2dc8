"""Decisions on their way in: which count now, and why the others do not."""

from collections import defaultdict
from typing import NamedTuple

from msgspec.structs import replace

from sfg.catalog.errors import SfgError
from sfg.catalog.findings import Report
from sfg.catalog.layout import Layout
from sfg.catalog.names import slug
from sfg.catalog.text import one_line
from sfg.gitstore import answers
from sfg.gitstore.answers import RefusedAnswerError
from sfg.gitstore.conflicts import why_unsettled
from sfg.gitstore.intents import Committed
from sfg.gitstore.records import Answer, DecisionEntry, RunRecord, RunState
from sfg.gitstore.repository import Repository
from sfg.gitstore.store import Store


class UnknownCommitError(RefusedAnswerError):
    def __init__(self, commit: str) -> None:
        super().__init__(f"This clone has no commit {commit}. Push or fetch it.")
        self.commit = commit


def vet(repo: Repository, state: RunState, decision: DecisionEntry) -> tuple[DecisionEntry, Answer]:
    """As `answers.judge`, and a commit given as the answer is looked at and named in full."""
    answer = answers.judge(state, decision)
    if answer.commit is None:
        return decision, answer
    if (commit := repo.resolve(answer.commit)) is None:
        raise UnknownCommitError(answer.commit)
    if problem := why_unsettled(repo, state.gates[decision.gate], commit):
        raise RefusedAnswerError(problem)
    return replace(decision, answer=commit, note=answer.text), replace(answer, commit=commit)


def as_file(layout: Layout, entry: DecisionEntry) -> tuple[str, str]:
    """The path and the content of the file that says the same."""
    import yaml

    fields = {key: getattr(entry, key) for key in ("run", "gate", "subject", "answer", "note")}
    given = {key: value for key, value in fields.items() if value is not None}
    path = f"{layout.runs[0]}/{entry.run}-{slug(entry.gate)}.decision.yaml"
    return path, yaml.safe_dump(given, sort_keys=False, allow_unicode=True)


class Review(NamedTuple):
    counting: dict[str, DecisionEntry]
    """By the file's path."""
    refused: list[tuple[str | None, str]]
    """The run, if the file names one, and what is wrong."""
    lacking: list[str]
    """Commits that are given as answers, and that this clone does not have."""


def review_files(store: Store, committed: Committed, runs: dict[str, RunRecord]) -> Review:
    """Judge the committed decisions. One that has counted, and is unchanged, is not read."""
    used = {blob for run in runs.values() for blob in run.decisions}
    review, folded = Review({}, [], []), store.settled()
    by_gate: dict[tuple[str, str], dict[str, tuple[DecisionEntry, Answer]]] = defaultdict(dict)
    for path in committed.decisions:
        if committed.blobs[path] in used or committed.blobs[path] in folded:
            continue
        decision = None
        try:
            decision = _read(committed, path)
            state = store.load(decision.run).state
            gate = state.gates.get(decision.gate)
            if not (
                gate and gate.decided and gate.decided.path == path and _agrees(state, decision)
            ):
                by_gate[decision.run, decision.gate][path] = vet(store.repo, state, decision)
        except SfgError as error:
            if isinstance(error, UnknownCommitError):
                review.lacking.append(error.commit)
            review.refused.append(
                (decision.run if decision else None, f"{path} does not count. {error}")
            )
    for (run_id, gate_id), files in by_gate.items():
        (path, (decision, answer)), *others = files.items()
        if all(other == answer for _, (_, other) in others):
            review.counting[path] = decision
        else:
            said = f"{' and '.join(files)} answer {gate_id} differently, so neither counts."
            review.refused.append((run_id, f"{said} Delete one."))
    return review


def _agrees(state: RunState, decision: DecisionEntry) -> bool:
    """Whether the file still says what was recorded from it, so that it was only reformatted."""
    gate = state.gates[decision.gate]
    reopened = RunState(state.run, gates={gate.id: replace(gate, state="open")})
    return answers.judge(reopened, decision) == gate.answer


def _read(committed: Committed, path: str) -> DecisionEntry:
    from sfg.catalog.document import load
    from sfg.catalog.model import bind
    from sfg.catalog.request import DecisionFile

    report = Report()
    node = load(committed.tree, path, report, "decision.load_error")
    file = bind(DecisionFile, node, report, "decision.invalid_shape") if node else None
    if node is None or file is None or report.errors:
        raise SfgError(" ".join(f"Line {e.line}: {one_line(e.message)}" for e in report.errors[:3]))
    answer = node.at("answer").words()
    return DecisionEntry(
        run=file.run, gate=file.gate, subject=file.subject, answer=answer, note=file.note
    )
