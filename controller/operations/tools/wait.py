"""`wait_run`, which starts a controller for the run if it needs one and has none."""

import time
from datetime import UTC, datetime, timedelta
from typing import Any, Literal

from pydantic import Field

from sfg.controller.agents.caller import Caller
from sfg.controller.engine.remote.sync import syncing
from sfg.controller.operations import background, calling, inbox
from sfg.controller.operations.operation import operation
from sfg.controller.operations.proposals import author_of, catalog_at
from sfg.gitstore import queries
from sfg.gitstore.records import RunRecord
from sfg.gitstore.store import Letter, Store
from sfg.reconcilers.run import wants_a_controller

_POLL_SECONDS = 0.2


class Wait(calling.OfRun):
    until: Literal["any", "waiting", "terminal"] = Field(
        "any", description="`terminal` waits on through gates. The others return at one."
    )
    timeout_ms: int = Field(60_000, ge=0, le=240_000)


@operation(Wait)
def wait_run(caller: Caller, args: Wait) -> dict[str, Any]:
    """Wait until a run ends or needs a person, and show it. `reason` is terminal, waiting,
    timeout (call again: the run goes on), stopped, or stalled (see `note`). If no controller is
    acting on what you asked for, one is started for this run."""
    store, began = caller.store, time.monotonic()
    if not inbox.letters_about(store, args.run_id):
        calling.load(caller, args.run_id)
    reason, note = _wait(caller, args, began + args.timeout_ms / 1000)
    run = queries.run_detail(store, args.run_id) if store.tip(args.run_id) else None
    if reason == "timeout" and not inbox.is_held(store, args.run_id):
        note = "No controller holds it yet. `sfg reconcile` or `sfg watch` would."
    return {
        "reason": reason,
        "elapsed_ms": round((time.monotonic() - began) * 1000),
        "note": note,
        "run": run,
    }


def _wait(caller: Caller, args: Wait, deadline: float) -> tuple[str, str | None]:
    store, controller = caller.store, None
    with syncing(store, calling.Notices().notice) as sync:
        sync.heed(catalog_at(caller, store.repo.head()).manifest.sync)
        while not caller.stop.is_set():
            # In this order, since a letter leaves the inbox as the run's record takes it in.
            has_left = controller is not None and controller.done()
            sync.fetch_if_due()
            letters = inbox.letters_about(store, args.run_id)
            run = store.record(args.run_id)
            if run and not letters and (reason := _reached(store, run, args.until)):
                return reason, None
            if _needs_a_controller(store, run, letters):
                if controller and has_left:
                    said = controller.result()
                    return "stalled", f"A controller here could not move it. {said}".strip()
                if controller is None and _may_set_going(caller, run, letters):
                    controller = background.controller_for(store, args.run_id)
            elif has_left:
                controller = None
            if (left := deadline - time.monotonic()) <= 0:
                return "timeout", None
            caller.stop.wait(min(left, _POLL_SECONDS))
    return "stopped", None


def _reached(store: Store, run: RunRecord, until: str) -> str | None:
    if run.ended:
        return "terminal"
    gates = store.gates(run.id, str(store.tip(run.id))).values() if until != "terminal" else ()
    return "waiting" if any(gate.state == "open" for gate in gates) else None


def _needs_a_controller(store: Store, run: RunRecord | None, letters: list[Letter]) -> bool:
    if run is None:
        return True
    can_move = bool(letters) or wants_a_controller(run, datetime.now(UTC), timedelta.max)
    return can_move and not store.is_held(run)


def _may_set_going(caller: Caller, run: RunRecord | None, letters: list[Letter]) -> bool:
    """An agent that may only read must not start other people's work by waiting for it."""
    authors = [run and run.origin.author, *(letter.origin.author for letter in letters)]
    own = [author_of(caller), *([caller.store.repo.user()] if caller.client else [])]
    is_entitled = calling.is_person(caller) or any(str(identity) in authors for identity in own)
    return is_entitled and not caller.is_watched()
