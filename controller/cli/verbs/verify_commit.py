"""`sfg verify --commit`."""

from collections.abc import Iterator
from functools import partial

import typer

from sfg.catalog.errors import SfgError
from sfg.catalog.text import listing, one_line
from sfg.controller.cli.terminal import paint, say, say_json, table, warn
from sfg.controller.cli.verbs.verify_run import PROOFS
from sfg.controller.engine.machine.personal import sealing_keys
from sfg.controller.operations.fetching import fetch_all, fetch_run
from sfg.gitstore.provenance.results import Results
from sfg.gitstore.provenance.verdict import Account, Decision, Verdict, Verifier
from sfg.gitstore.store import Store

_MOST_CHECKS = 12


def results_in(store: Store) -> Results:
    """After a fetch: `git pull` brings a run's code, and not its record."""
    if store.remote:
        fetch_all(store, warn)
    return Results(store, partial(fetch_run, store, notice=warn, fresh=False))


def verify(
    store: Store, revision: str, run_id: str | None, *, require_signed: bool, as_json: bool
) -> None:
    results = results_in(store)
    if (commit := store.repo.resolve(revision)) is None:
        raise SfgError(f"There is no commit `{one_line(revision)}` in this clone. Fetch it first.")
    if run_id:
        results.load(run_id)
    verifier = Verifier(results, sealing_keys(), require_signed=require_signed)
    verdict = verifier.verify(commit, run_id)
    say_json(verdict) if as_json else say(*account(verdict, _watched(store), commit[:7]))
    if not verdict.ok:
        raise typer.Exit(1)


def _watched(store: Store) -> str:
    here = None if store.remote else store.repo.current_branch()
    return store.layout.branch or here or "the watched branch"


def account(verdict: Verdict, branch: str, name: str) -> Iterator[str]:
    yield f"{name}: {paint('verified', 'green') if verdict.ok else paint('not verified', 'red')}"
    lines = [*_matching(verdict, branch), *_about(verdict)]
    for earlier in _rounds(verdict):
        lines.append(f"It builds on {earlier.run}:")
        lines += (f"  {line}" for line in _about(earlier))
    yield from (f"  {line}" for line in lines)


def _rounds(later: Account) -> Iterator[Account]:
    for earlier in later.builds_on:
        yield earlier
        yield from _rounds(earlier)


def _matching(verdict: Verdict, branch: str) -> Iterator[str]:
    run = one_line(f"{verdict.run} (pipeline {verdict.pipeline})")
    branch = one_line(branch)
    if verdict.match == "result":
        yield f"It has exactly the result of {run}."
    elif verdict.match == "merge":
        yield f"It is the result of {run}, merged cleanly with {branch} at {str(verdict.onto)[:7]}."
        yield "No check or gate has seen the two together."
    else:
        yield f"It is no run's result, nor a clean merge of one with {branch}."
    if verdict.differs:
        yield f"The nearest is {run}. It differs in {_files(verdict.differs)}."
    if verdict.undoes:
        yield f"It undoes what {branch} has changed since in {_files(verdict.undoes)}."


def _about(run: Account) -> Iterator[str]:
    rows = [
        [
            one_line("/".join(filter(None, (check.stage, check.id))), 60),
            check.state,
            "on the result" if check.on_result else "on earlier code",
        ]
        for check in run.checks[-_MOST_CHECKS:]
    ]
    if more := len(run.checks) - len(rows):
        rows.insert(0, [f"{more} more", "", "--json lists them"])
    rows += ([one_line(d.gate), d.answer, _decision(d, run)] for d in run.decisions)
    yield from table(rows)
    yield from (paint(one_line(problem, 1000), "red") for problem in run.problems)
    yield from (paint(one_line(note, 1000), "yellow") for note in run.notes)


def _decision(said: Decision, run: Account) -> str:
    proof = "does not hold" if said.problem else PROOFS[said.proof]
    where = f" in {said.run}" * (said.run != run.run)
    code = "on earlier code" if said.changed_since else "on the result"
    code = "in advance" if said.in_advance else code
    return one_line(f"{code}, by {said.by or 'someone'}{where} ({proof})", 300)


def _files(paths: list[str]) -> str:
    return listing(one_line(path) for path in paths)
