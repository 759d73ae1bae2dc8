"""The tools that give an order about a run, as `sfg retry` and its kin do."""

from typing import Any

from pydantic import Field

from sfg.catalog.agent_codes import AgentError, Code
from sfg.controller.agents.caller import Caller
from sfg.controller.operations import calling, inbox
from sfg.controller.operations.calling import OfRun, OfRunOrStage, OfStage
from sfg.controller.operations.operation import operation
from sfg.gitstore.inbox_records import OrderEntry
from sfg.gitstore.store import Store


class Retry(OfRunOrStage):
    failed_clones: bool = Field(False, description="Only the clones that failed.")


class Recover(OfRunOrStage):
    guidance: str | None = Field(None, description="What the next attempt is told.")


@operation(Retry)
def retry_stage(caller: Caller, args: Retry) -> dict[str, Any]:
    """Run a stage that has ended again, and all the stages after it. With no stageId, those that
    failed. Follow it with wait_run."""
    return _order(
        caller,
        OrderEntry(
            verb="retry", run=args.run_id, stage=args.stage_id, failed_clones=args.failed_clones
        ),
    )


@operation(OfStage)
def resume_stage(caller: Caller, args: OfStage) -> dict[str, Any]:
    """Let an agent stage that timed out or was interrupted go on where it was."""
    return _order(caller, OrderEntry(verb="resume", run=args.run_id, stage=args.stage_id))


@operation(OfStage)
def abandon_stage(caller: Caller, args: OfStage) -> dict[str, Any]:
    """Stop a running stage, and mark it failed."""
    return _order(caller, OrderEntry(verb="abandon", run=args.run_id, stage=args.stage_id))


@operation(OfRun)
def cancel_run(caller: Caller, args: OfRun) -> dict[str, Any]:
    """Stop a run that has not ended. What its stages have done so far is kept."""
    return _order(caller, OrderEntry(verb="cancel", run=args.run_id))


@operation(Recover)
def recover_manual_stage(caller: Caller, args: Recover) -> dict[str, Any]:
    """Give another attempt to a stage that waits for recovery after a failed check. The check
    must still pass. This answers no other kind of gate."""
    return _recover(caller, args, "retry", args.guidance)


@operation(OfRunOrStage)
def stop_manual_recovery(caller: Caller, args: OfRunOrStage) -> dict[str, Any]:
    """Give up on a stage that waits for recovery. The run fails, and cannot be retried."""
    return _recover(caller, args, "stop", None)


def _order(caller: Caller, order: OrderEntry) -> dict[str, Any]:
    calling.refresh(caller, order.run)
    inbox.check_order(caller.store, order)
    if order.verb in ("retry", "resume") and order.stage and not calling.is_person(caller):
        _spare_open_gates(caller.store, order.run, order.stage)
    return calling.post(caller, order)


def _spare_open_gates(store: Store, run_id: str, stage_id: str) -> None:
    """A retry sets later stages aside, and with them what they are asking a person."""
    stored = store.load(run_id)
    plan = store.plan(stored)
    later = plan.descendants(plan.definition(stage_id).id)
    for gate in stored.state.gates.values():
        if gate.state == "open" and (not gate.stage or plan.definition(gate.stage).id in later):
            message = (
                f"{gate.id} waits for a person, and running {stage_id} again would set it aside."
            )
            raise AgentError(Code.APPROVAL_FORBIDDEN, message)


def _recover(caller: Caller, args: OfRunOrStage, answer: str, note: str | None) -> dict[str, Any]:
    """The one gate that an agent may answer: neither answer lets unchecked work through."""
    calling.refresh(caller, args.run_id)
    gate = inbox.recovery_gate(caller.store, args.run_id, args.stage_id)
    return calling.post(
        caller, *inbox.decision(caller.store, args.run_id, gate, answer, note, None)
    )
