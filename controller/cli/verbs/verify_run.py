"""`sfg verify RUN` and `sfg seal RUN`."""

from collections.abc import Iterator
from datetime import UTC, datetime

import typer

from sfg.catalog.errors import SfgError
from sfg.catalog.names import SIGNING_SECRET
from sfg.catalog.text import count, listing, one_line
from sfg.controller.cli.terminal import paint, say, say_json, table, warn
from sfg.controller.engine.machine.personal import sealing_keys
from sfg.controller.engine.remote.sync import syncing
from sfg.gitstore.signing.audit import Audit, Fault, audit, commit_to_restore, commit_to_seal
from sfg.gitstore.signing.seal import key_id
from sfg.gitstore.signing.signoffs import Signoff
from sfg.gitstore.store import Store
from sfg.gitstore.writer import Writer

PROOFS = {
    "signature": "signed",
    "forge": "the forge vouched for the login",
    "request": "granted in the request",
    "none": "not verified",
}
_MOST_FILES = 8


def verify(store: Store, run_id: str, *, require_signed: bool, as_json: bool) -> None:
    found = audit(store, run_id, sealing_keys(), require_signed=require_signed)
    say_json(found) if as_json else say(*_account(found))
    if not found.ok:
        raise typer.Exit(1)


def _account(found: Audit) -> Iterator[str]:
    commits = count(found.commits, "commit")
    if not found.ok:
        yield f"{found.run}: {paint('not verified', 'red')}"
    elif found.sealed:
        yield f"{found.run}: {paint('verified', 'green')}"
        yield f"  {commits}, sealed with {listing(found.keys)}."
        if found.unsealed_commits:
            yield f"  {found.unsealed_commits} had no seal, and were vouched for afterwards."
    else:
        yield f"{found.run}: {paint('whole, but not sealed', 'yellow')}"
        yield f"  {commits}, which anyone who can write to the ref could have made."
    if found.first_bad:
        yield from _about(found.run, found.first_bad)
    yield from table([_row(said) for said in found.decisions], "  ")
    for problem in found.problems[bool(found.first_bad) :]:
        yield f"  {one_line(problem, 1000)}"


def _about(run_id: str, fault: Fault) -> Iterator[str]:
    yield f"  {fault.message}"
    if fault.subject:
        yield f"  Its subject: {fault.subject}"
    if fault.changes:
        named, more = fault.changes[:_MOST_FILES], len(fault.changes[_MOST_FILES:])
        yield f"  It writes {listing([*named, f'{more} more'] if more else named)}."
    if fault.kind == "broken" and fault.last_good:
        yield f"  `sfg seal {run_id} --restore` goes back to the last sealed commit."


def _row(said: Signoff) -> list[str]:
    proof = "does not hold" if said.problem else PROOFS[said.proof]
    proof += f", in {one_line(said.given_in)}: no approval of this run" if said.given_in else ""
    return [*(one_line(text, 80) for text in (said.gate, said.answer, said.by or "")), proof]


def seal(store: Store, run_id: str, *, restore: bool = False, as_json: bool) -> None:
    keys = sealing_keys()
    if keys.current is None:
        raise SfgError(f"There is no secret to seal with. Run `sfg secrets set {SIGNING_SECRET}`.")
    found, key = audit(store, run_id, keys), key_id(keys.current)
    is_due = restore or not found.sealed or found.keys[-1] != key
    if is_due:
        commit = commit_to_restore(store, found, keys) if restore else commit_to_seal(found)
        good = store.load(run_id, commit)
        if not restore and store.is_held(good.state.run):
            raise SfgError(f"A controller holds {run_id}. Stop it, or wait for the run.")
        if store.is_published(good.state.run):
            raise SfgError(f"{run_id} is published, and so is final.")
        with syncing(store, warn) as sync:
            sync.record(
                [Writer(store, keys).vouch(good, found.tip, datetime.now(UTC))], durable=True
            )
    if as_json:
        say_json({"run": run_id, "key": key, "changed": is_due})
    elif restore:
        say(f"{run_id} is back at {good.tip[:12]}. See `sfg status {run_id}`.")
    else:
        say(f"{run_id} is {'now' if is_due else 'already'} sealed with {key}.")
