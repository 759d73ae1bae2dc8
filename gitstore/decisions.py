"""Decisions on their way in: which count now, and why the others do not."""

import contextlib
import textwrap
from collections import defaultdict
from typing import NamedTuple

from msgspec.structs import replace

from sfg.catalog.errors import SfgError
from sfg.catalog.findings import Report
from sfg.catalog.layout import Layout
from sfg.catalog.names import slug
from sfg.catalog.text import one_line
from sfg.gitstore import answers, quorum
from sfg.gitstore.answers import RefusedAnswerError, UnprovenError
from sfg.gitstore.commits import first_commit
from sfg.gitstore.conflicts import why_unsettled
from sfg.gitstore.inbox_records import DecisionEntry
from sfg.gitstore.intents import Committed
from sfg.gitstore.records import Answer, Gate, Origin, RunRecord, RunState
from sfg.gitstore.repository import Repository
from sfg.gitstore.signing import approvers, signatures, statements
from sfg.gitstore.signing.approvers import Roster
from sfg.gitstore.signing.statements import Claims
from sfg.gitstore.store import Store, Stored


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


def claims_of(store: Store, stored: Stored, decision: DecisionEntry) -> Claims:
    """What its signature is of."""
    answer = vet(store.repo, stored.state, decision)[1]
    return _occasion(store, stored, decision) | statements.of_answer(answer)


def _occasion(store: Store, stored: Stored, decision: DecisionEntry) -> Claims:
    gate = answers.find_gate(stored.state, decision.gate)
    return statements.at_gate(decision.run, first_commit(store.objects, stored.tip), gate)


class Counted(NamedTuple):
    decision: DecisionEntry
    answer: Answer
    by: Origin


def count(store: Store, stored: Stored, decision: DecisionEntry, by: Origin) -> Counted:
    """As `vet`, and it must be the word of someone who may give it."""
    gate = answers.find_gate(stored.state, decision.gate)
    roster = approvers.roster(store, decision.run) if gate.state == "open" else None
    if roster and decision.signature and (text := signatures.split(decision.signature)[0]):
        # First, or a copy from another run would only be called stale.
        statements.check_occasion(text, _occasion(store, stored, decision))
    vetted, answer = vet(store.repo, stored.state, decision)
    if roster and by.route == "github":
        by = roster.vouch(by)
    elif roster:
        wanted = claims_of(store, stored, vetted)
        signed = approvers.intact(decision.signature, wanted)
        statements.check(signatures.split(signed)[0], wanted)
        if (proven := roster.identify(signed, by)) is None:
            raise _why_unlisted(store, stored, gate, roster, signed)
        by = proven
    elif decision.signature:
        message = "sfg cannot check its `signature`: the watched branch has no `approvers`."
        raise UnprovenError("no_approvers", message)
    quorum.check(gate, by, answer)
    return Counted(vetted, answer, by)


def _why_unlisted(
    store: Store, stored: Stored, gate: Gate, roster: Roster, signed: str
) -> UnprovenError:
    def lists(commit: str | None) -> bool:
        with contextlib.suppress(SfgError):
            there = approvers.roster_at(store.repo, commit) if commit else None
            if there and there.signers != roster.signers:
                return there.identify(signed, Origin(route="inbox")) is not None
        return False

    if lists(stored.state.run.catalog_commit):
        return UnprovenError("removed_key", f"Its key has left {roster.path} since the run began.")
    if lists(gate.subject):
        message = "Its key is listed only in the run's own code, and not on the watched branch."
        return UnprovenError("unmerged_key", message)
    return roster.stranger(signed)


def as_file(layout: Layout, entry: DecisionEntry, person: str | None = None) -> tuple[str, str]:
    """The path and the content of the file that says the same."""
    import yaml

    fields = {key: getattr(entry, key) for key in ("run", "gate", "subject", "answer", "note")}
    given = {key: value for key, value in fields.items() if value is not None}
    name = "-".join([entry.run, *map(slug, filter(None, [entry.gate, person]))])
    content = yaml.safe_dump(given, sort_keys=False, allow_unicode=True)
    if entry.signature:
        content += "signature: |\n" + textwrap.indent(entry.signature, "  ")
    return f"{layout.runs[0]}/{name}.decision.yaml", content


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
    review = Review({}, [], [])
    by_gate: dict[tuple[str, str], dict[str, Counted]] = defaultdict(dict)
    votes: dict[str, Counted] = {}
    for path in committed.decisions:
        if committed.blobs[path] in used:
            continue
        decision = None
        try:
            decision = _read(committed, path)
            stored = store.load(decision.run)
            gate = answers.find_gate(stored.state, decision.gate)
            if not _has_counted(gate, path, decision):
                counted = count(store, stored, decision, Origin(route="file"))
                (votes if gate.quorum else by_gate[decision.run, gate.id])[path] = counted
        except SfgError as error:
            if isinstance(error, UnknownCommitError):
                review.lacking.append(error.commit)
            review.refused.append(
                (decision.run if decision else None, f"{path} does not count. {error}")
            )
    # Files that arrive together have no order, and a rejection must not come too late.
    for path in sorted(votes, key=lambda path: not quorum.holds_back(votes[path].answer)):
        review.counting[path] = votes[path].decision
    for (run_id, gate_id), files in by_gate.items():
        (path, first), *others = files.items()
        if all(other.answer == first.answer for _, other in others):
            review.counting[path] = first.decision
        else:
            said = f"{' and '.join(files)} answer {gate_id} differently, so neither counts."
            review.refused.append((run_id, f"{said} Delete one."))
    return review


def _has_counted(gate: Gate, path: str, decision: DecisionEntry) -> bool:
    """Whether the file still says what was recorded from it, so that it was only reformatted."""
    said = [(gate.decided, gate.answer), *((vote.by, vote.answer) for vote in gate.votes)]
    recorded = [answer for by, answer in said if by and by.path == path]
    return bool(recorded) and answers.judge_at(replace(gate, state="open"), decision) in recorded


def _read(committed: Committed, path: str) -> DecisionEntry:
    from sfg.catalog.document import load
    from sfg.catalog.model import bind
    from sfg.catalog.request import DecisionFile

    report = Report()
    node = load(committed.tree, path, report, "decision.load_error")
    file = bind(DecisionFile, node, report, "decision.invalid_shape") if node else None
    if node is None or file is None or report.errors:
        raise SfgError(" ".join(f"Line {e.line}: {one_line(e.message)}" for e in report.errors[:3]))
    return DecisionEntry(**dict(file) | {"answer": node.at("answer").words()})
