"""`sfg stage open`, `submit` and `close`: a person does a stage's work, with any tool."""

import os
import shlex
from pathlib import Path

from sfg.catalog.errors import SfgError
from sfg.catalog.text import printable
from sfg.controller.cli import driving
from sfg.controller.cli.terminal import say, say_json, warn
from sfg.controller.engine.attempts.host import AttemptError
from sfg.controller.hosts.workbench import Workbench
from sfg.controller.operations import inbox
from sfg.controller.operations.fetching import fetch_run
from sfg.gitstore.inbox_records import InboxEntry, OrderEntry
from sfg.gitstore.repository import Repository
from sfg.gitstore.store import Store


def open_stage(
    store: Store, run_id: str, name: str, attempt: int | None, *, fresh: bool, as_json: bool
) -> None:
    bench = Workbench(_home_store(store), run_id, name)
    try:
        kept = bench.open(attempt, fresh=fresh)
    except AttemptError as error:
        raise SfgError(error.message) from None
    places = {name: str(path) for name, path in bench.places._asdict().items()}
    if as_json:
        say_json({"id": run_id, "stage": name, "kept": kept, **places})
        return
    quoted = {name: printable(shlex.quote(path)) for name, path in places.items()}
    say(
        printable(f"{name} is open{', with your files as you left them' * kept}."),
        f"  cd {quoted['worktree']}",
        f"  . {quoted['environment']}",
        f"  cat {quoted['prompt']}",
        "Work there with any tool. Then hand it in: sfg stage submit --continue",
    )


def submit(
    store: Store,
    run_id: str | None,
    name: str | None,
    summary: str | None,
    key: Path | None,
    *,
    failure: bool,
    go_on: bool,
    as_json: bool,
) -> None:
    inbox.check_encoding(summary or "")
    key = key and key.expanduser().absolute()  # Finding the bench may change the folder.
    bench = _find(store, run_id, name)
    if bench.store.remote:
        fetch_run(bench.store, bench.run_id, warn, fresh=True)
    given = {"summary": summary} if summary else {}
    work = bench.pack(given | ({"status": "failure"} if failure else {}))
    entry: InboxEntry
    if (gate := bench.conflict) is not None:
        entry, code = inbox.decision(bench.store, bench.run_id, gate, work.code, summary, None)
    else:
        entry = OrderEntry(run=bench.run_id, verb="submit", stage=bench.name, handiwork=work)
        inbox.check_order(bench.store, entry)
        code = [work.parcel]
    bench.note_submitted(work.code)
    driving.submit(bench.store, entry, code, go_on=go_on, as_json=as_json, key=key)


def close(
    store: Store, run_id: str | None, name: str | None, *, force: bool, as_json: bool
) -> None:
    bench = _find(store, run_id, name)
    bench.close(force=force)
    if as_json:
        say_json({"id": bench.run_id, "stage": bench.name, "closed": True})
    else:
        say(printable(f"Removed {bench.places.worktree}"))


def _home_store(store: Store) -> Store:
    """In an opened worktree: the checkout that it was opened from, which has the real branch."""
    if (ticket := Workbench.ticket_beside(store.repo)) is None:
        return store
    os.chdir(ticket.opened_from)
    return Store(Repository(Path(ticket.opened_from)))


def _find(store: Store, run_id: str | None, name: str | None) -> Workbench:
    if run_id is None and (ticket := Workbench.ticket_beside(store.repo)):
        run_id, name = ticket.run, ticket.name
    if run_id is None or name is None:
        raise SfgError("Name the run and the stage, or do this in the worktree that was opened.")
    bench = Workbench(_home_store(store), run_id, name)
    if bench.ticket is None:
        raise SfgError(f"{name} is not open here. Start with: sfg stage open {run_id} {name}")
    return bench
