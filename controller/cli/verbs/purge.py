"""`sfg purge`: remove one run's content, and say what remains."""

import shlex
import sys
from collections.abc import Iterator

from sfg.catalog.errors import SfgError
from sfg.catalog.text import listing, printable
from sfg.controller.cli.terminal import say, say_json, warn
from sfg.controller.cli.verbs.gc import PRUNE
from sfg.controller.engine.erasing import is_shared
from sfg.controller.engine.remote.sync import syncing
from sfg.controller.operations import purging
from sfg.gitstore.store import Store


def purge(
    store: Store, run_id: str, *, branch: bool, undelivered: bool, yes: bool, as_json: bool
) -> None:
    store.repo.git.check_version()
    with syncing(store, warn) as sync:
        run = purging.find(store, sync, run_id, undelivered=undelivered)
        if not yes and sys.stdin.isatty() and run.reason != "purged":
            _confirm(run.id, store.remote if is_shared(store, run) else None)
        done = purging.purge(store, sync, run, branch=branch, undelivered=undelivered)
    if as_json:
        say_json(done)
        return
    where = f"in this clone and on {done.remote}" if done.remote else "in this clone"
    first = f"{run.id} was purged already" if done.already else f"Purged {run.id} {where}"
    lines = [f"{first}. Only its summary is kept, and its request will not start again."]
    lines += [f"Deleted {listing(done.deleted_branches)}."] * bool(done.deleted_branches)
    lines += ["", "What remains:", *(f"  - {line}" for line in _remains(store, done))]
    lines += [
        "",
        "If a secret has leaked, rotate it now: what has been read cannot be called back.",
    ]
    say(*map(printable, lines))


def _confirm(run_id: str, remote: str | None) -> None:
    where = f"here, on {remote} and in every clone that syncs" if remote else "in this clone"
    warn(f"This removes the request, logs, envelopes, artifacts and code of {run_id}, {where}.")
    print(f"It cannot be undone. Purge {run_id}? (yes/no): ", end="", file=sys.stderr, flush=True)
    if sys.stdin.readline().strip().lower() not in ("y", "yes"):
        raise SfgError("Nothing is purged.")


def _remains(store: Store, done: purging.Purged) -> Iterator[str]:
    left = done.remains
    if name := left.branch:
        yield f"Its result, on your branch {name}: git branch -D {shlex.quote(name)}"
    if name := left.remote_branch:
        delete = f"git push {done.remote} --delete {shlex.quote(name)}"
        yield f"Its result, on {name} on {done.remote}: {delete}"
    tracking = f"refs/remotes/{done.remote}/{left.remote_branch}"
    names = {f"{store.mirror}watched": f"the watched branch on {store.remote}"}
    if refs := [names.get(r, r.removeprefix("refs/heads/")) for r in left.refs if r != tracking]:
        yield f"Its commits, in the history of {listing(refs)}."
    yield "Whatever has been squashed, rebased or copied from its result."
    if left.request_file:
        yield f"Its request, {left.request_file}, and any decision files, in your history."
    if left.runs:
        yield f"Its work, in the runs that took it over: {listing(left.runs, 100)}. Purge each."
    yield f"Its objects, until git prunes them. To do that now, {PRUNE}"
    if done.remote:
        yield "Other clones' copies, until they run `sfg sync` or a controller, and git prunes."
        yield (
            f"What {done.remote} keeps by itself: unreachable objects, caches, backups, forks and "
            "pull requests. Ask its host to remove those."
        )
