"""The tools that clear finished runs away. They fold them into the archive, and erase nothing."""

from datetime import UTC, datetime
from typing import Any

from pydantic import Field

from sfg.catalog.errors import SfgError
from sfg.catalog.manifest import Retention
from sfg.controller.agents.caller import Caller
from sfg.controller.engine.folding import fold_here, fold_on_remote
from sfg.controller.engine.remote.sync import syncing
from sfg.controller.operations import calling, retention
from sfg.controller.operations.operation import operation
from sfg.controller.operations.proposals import catalog_at
from sfg.controller.tools.tool import Arguments
from sfg.gitstore.records import RunRecord
from sfg.gitstore.views import day_of

_FOLDED = (
    "Moved into the archive, and so out of `sfg status`. Nothing was erased: records, logs and "
    "branches can still be read, and the request will not start again."
)


class Collect(Arguments):
    keep: int | None = Field(
        None, ge=1, description="How many finished runs stay. Default: the project's `keep_runs`."
    )
    dry_run: bool = Field(False, description="Only tell which would go.")


@operation(calling.OfRun)
def delete_run(caller: Caller, args: calling.OfRun) -> dict[str, Any]:
    """Move a finished run into the archive. It is not erased, and its id stays taken."""
    store, now = caller.store, datetime.now(UTC)
    calling.refresh(caller, args.run_id)
    run = store.record(args.run_id) or store.load(args.run_id).state.run
    if store.live_tip(run.id) is None:
        return {"archived": [], "note": f"{run.id} is in the archive already."}
    _check_can_go(run, now)
    with syncing(store, calling.Notices().notice) as sync:
        if store.on_remote(store.run_ref(run.id)):
            sync.fetch()
            if sync.may_work() and store.is_marked():
                fold_on_remote(store, sync, [run.id], now)
        elif run.home == "local":
            fold_here(store, sync, [run], now)
    if store.live_tip(run.id):
        raise SfgError(f"{run.id} is not the same here as on the remote. Run `sfg sync` first.")
    return {"archived": [run.id], "note": _FOLDED}


def _check_can_go(run: RunRecord, now: datetime) -> None:
    if not run.ended:
        raise SfgError(f"{run.id} is {run.state}. Cancel it first, or wait for its end.")
    if run.awaits_delivery:
        raise SfgError(f"{run.id} has yet to be delivered to GitHub. `sfg reconcile` does that.")
    if str(day_of(now)) in run.totals.by_day:
        raise SfgError(f"{run.id} counts towards today's budget. It can go tomorrow, by UTC.")


@operation(Collect)
def gc_runs(caller: Caller, args: Collect) -> dict[str, Any]:
    """Move all finished runs but the newest into the archive. None is erased. Those that count
    towards today's budget, or have yet to be delivered, stay."""
    store = caller.store
    with syncing(store, calling.Notices().notice) as sync:
        if store.remote:
            sync.fetch()
        keep = args.keep or catalog_at(caller, store.watched_tip()).manifest.keep_runs
        # With no policy: what an agent may call must not erase.
        done = retention.collect(store, sync, keep, Retention(), dry_run=args.dry_run)
    if args.dry_run:
        return {"archived": [], "would_archive": done.folded, "note": "Nothing was changed."}
    return {
        "archived": done.folded,
        "could_not_archive": done.not_folded,
        "note": _FOLDED if done.folded else "Nothing was changed.",
    }
