"""`sfg update`: merge what has moved since a run succeeded."""

from pathlib import Path

from sfg.catalog.errors import SfgError
from sfg.controller.cli import driving
from sfg.controller.cli.terminal import say, say_json, warn
from sfg.controller.engine.admission.bases import Bases
from sfg.controller.engine.remote.sync import syncing
from sfg.controller.github import delivery
from sfg.controller.operations import inbox
from sfg.gitstore.inbox_records import OrderEntry, Upstream
from sfg.gitstore.store import Store, Stored
from sfg.reconcilers import updates


def update(store: Store, run_id: str, key: Path | None, *, go_on: bool, as_json: bool) -> None:
    stored = store.load(run_id)
    run = stored.state.run
    if not updates.can_update(run):
        raise SfgError(updates.refusal(run))
    result, upstream = updates.standing_result(run), _upstream(store, stored)
    heads = [head for head in (upstream.base, upstream.branch) if head]
    is_settled = run.state == "succeeded" and run.reason is None
    if is_settled and all(store.repo.contains(result, head) for head in heads):
        said = {"id": run_id, "recorded": None, "held": False}
        return say_json(said) if as_json else say(f"{run_id} is up to date.")
    order = OrderEntry(run=run_id, verb="update", upstream=upstream)
    inbox.check_order(store, order)
    return driving.submit(store, order, heads, go_on=go_on, as_json=as_json, key=key)


def _upstream(store: Store, stored: Stored) -> Upstream:
    run = stored.state.run
    named = (run.delivery and run.delivery.into) or delivery.named_base(store, stored)
    is_apart = run.home == "local" and store.remote is not None
    with syncing(store, warn) as sync:
        if run.home == "remote":
            with sync.reaching() as mirror:
                mirror.deepen()
        bases = Bases(store, sync, run.home, store.repo.head() if is_apart else store.watched_tip())
        if (base := bases.commit(named)) is None:
            raise SfgError(f"The base of {run.id}, `{named}`, is gone.")
        if run.branch is None or bases.is_fork(named, base):
            raise SfgError(f"{named} is a fork's code. `sfg rerun {run.id}` takes its new commits.")
        branch = bases.branch(run.branch)
    if branch and not run.branch_was:
        raise SfgError(f"{run.branch} was never this run's. Delete or rename it, and update again.")
    if branch and not store.repo.contains(branch, run.branch_was):
        raise SfgError(
            f"{run.branch} has been rewritten, and an update would bring the old commits back. "
            f"To build on it, make a request with `branch: {run.branch}`."
        )
    return Upstream(base=base, branch=branch)
