"""The required check: a pull request that claims to be a run's must verify, and others pass.

Its commits are fetched and compared. They are never checked out, and no setting is read from them.
"""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from sfg.catalog.errors import SfgError
from sfg.catalog.text import listing, one_line
from sfg.controller.engine.machine.personal import sealing_keys
from sfg.controller.engine.remote.sync import Sync
from sfg.controller.github import delivery, reports
from sfg.controller.github.client import Client
from sfg.controller.github.resources import Pull
from sfg.gitstore import code
from sfg.gitstore.commits import commits
from sfg.gitstore.git import GitError
from sfg.gitstore.provenance.results import Results
from sfg.gitstore.provenance.trailers import claimed_by
from sfg.gitstore.provenance.verdict import Verdict, Verifier
from sfg.gitstore.store import Store

CONTEXT = "sfg/verify"
_LONGEST_DESCRIPTION = 140


class _Number(Struct):
    number: int


class _Event(Struct):
    pull_request: _Number | None = None


class Outcome(NamedTuple):
    pull: Pull
    verdict: Verdict | None
    """None for a person's own."""

    @property
    def passes(self) -> bool:
        return self.verdict is None or self.verdict.ok


def open_pulls(client: Client, store: Store) -> list[Pull]:
    """Only those into the watched branch. A status is a commit's, whatever it is merged into."""
    return [
        pull
        for pull in client.pages("pulls", Pull, state="open")
        if pull.base.ref
        == (store.layout.branch or (pull.base.repo and pull.base.repo.default_branch))
    ]


def of_the_event(pulls: list[Pull]) -> list[Pull]:
    """All of them, if the job was not started by one."""
    event = os.environ.get("GITHUB_EVENT_PATH")
    try:
        named = event and msgspec.json.decode(Path(event).read_bytes(), type=_Event).pull_request
    except (OSError, msgspec.MsgspecError, UnicodeDecodeError, RecursionError) as error:
        raise SfgError(
            f"GITHUB_EVENT_PATH names no event of GitHub's: {error}. Unset it to check every "
            "open pull request."
        ) from None
    heads = {pull.head.sha for pull in pulls if not named or pull.number == named.number}
    return [pull for pull in pulls if pull.head.sha in heads]


def of_runs(store: Store, pulls: list[Pull]) -> list[Pull]:
    heads = {pull.head.sha for pull in pulls if _owners(store, pull)}
    return [pull for pull in pulls if pull.head.sha in heads]


def _owners(store: Store, pull: Pull) -> list[str]:
    """The runs that put a result on its branch, the newest first."""
    if pull.is_fork:
        return []
    branch = pull.head.ref
    runs = store.with_folded(store.runs().records, [branch.removeprefix("sfg/")]).values()
    return [run.id for run in reversed(runs) if run.branch == branch and run.published]


def judge(
    store: Store, sync: Sync, pulls: Iterable[Pull], *, require_signed: bool
) -> Iterator[Outcome]:
    results = Results(store, sync.fetch_archived)
    verifier = Verifier(results, sealing_keys(), require_signed=require_signed)
    for pull in pulls:
        with sync.reaching() as mirror:
            # Or the watched branch's own past could be taken for the pull request's.
            mirror.deepen()
            head, watched = mirror.resolve(pull.head.sha), store.watched_tip()
        if head is None:
            raise SfgError(f"The head of pull request {pull.number} cannot be fetched.")
        brought = commits(store.repo, head, f"^{watched}")
        claimed = [*_owners(store, pull), *claimed_by(brought)] if brought else []
        yield Outcome(pull, _verdict(store, verifier, head, claimed[0]) if claimed else None)


def _verdict(store: Store, verifier: Verifier, head: str, claimed: str) -> Verdict:
    """Of what merging it would give. A result's tree on a later commit would undo that commit."""
    try:
        merged = code.merge(store.repo, [store.watched_tip(), head], "Try a merge")
        commit = head if merged.conflicts else merged.commit
    except GitError:
        commit = head
    verdict = verifier.verify(commit)
    verdict = verdict if verdict.run else verifier.verify(commit, claimed)
    return replace(verdict, ok=verdict.ok and not verdict.undoes)


def post(client: Client, outcomes: list[Outcome]) -> None:
    """Where two pull requests have one head, a failure stands."""
    worst = {o.pull.head.sha: o for o in sorted(outcomes, key=lambda o: not o.passes)}
    for head, outcome in worst.items():
        said = one_line(_description(outcome.verdict), _LONGEST_DESCRIPTION)
        status = reports.Status(CONTEXT, "success" if outcome.passes else "failure", said)
        delivery.set_statuses(client, head, [status])


def _description(verdict: Verdict | None) -> str:
    if verdict is None:
        return "A person's own: it claims no run"
    if not verdict.ok:
        files = listing(verdict.differs or verdict.undoes)
        return next(iter(verdict.problems), f"Not the result of {verdict.run}: see {files}")
    approvals = [d for d in verdict.decisions if d.approves]
    if final := [d for d in approvals if not d.changed_since and d.run == verdict.run]:
        names = (f"{d.by}{' (not verified)' * (d.proof == 'none')}" for d in final)
        return f"The result of {verdict.run}, approved by {listing(dict.fromkeys(names))}"
    return f"The result of {verdict.run}; " + (
        "its approvals were given earlier" if approvals else "nobody was asked to approve it"
    )
