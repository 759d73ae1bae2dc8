"""What the tools about runs share: who is calling, their arguments, and a fresh view."""

from collections.abc import Sequence
from typing import Annotated, Any

from pydantic import Field

from sfg.catalog.agent_codes import AgentError, Code
from sfg.catalog.errors import NotFoundError
from sfg.controller.agents.caller import Caller
from sfg.controller.agents.settings import is_in_a_stage
from sfg.controller.operations import background, inbox
from sfg.controller.operations.commands import command_for
from sfg.controller.operations.fetching import fetch_run
from sfg.controller.operations.proposals import author_of
from sfg.controller.tools.tool import Arguments
from sfg.gitstore import queries
from sfg.gitstore.inbox_records import InboxEntry
from sfg.gitstore.records import Home
from sfg.gitstore.signing import approvers
from sfg.gitstore.store import Stored

AttemptNumber = Annotated[int | None, Field(ge=1, description="Default: the last.")]
Offset = Annotated[int, Field(ge=0, description="The `next_offset` of the part before.")]


class OfRun(Arguments):
    run_id: str


class OfStage(OfRun):
    stage_id: str


class OfRunOrStage(OfRun):
    stage_id: str | None = None


class Notices(list[str]):
    """An observer that keeps what a verb would print."""

    def recorded(self, stored: Stored, notes: Sequence[str]) -> None:
        self.extend(notes)

    def notice(self, text: str) -> None:
        self.append(text)


def is_person(caller: Caller) -> bool:
    """No agent or assistant, and no program that a stage or an agent's shell has started."""
    is_a_model = caller.agent or caller.session or caller.client == "assistant"
    return not is_a_model and not is_in_a_stage()


def refresh(caller: Caller, run_id: str) -> None:
    """Before acting on a run."""
    if caller.store.remote:
        fetch_run(caller.store, run_id, Notices().notice, fresh=True)


def load(caller: Caller, run_id: str) -> Stored:
    store = caller.store
    if store.live_tip(run_id) is None:
        refresh(caller, run_id)
        queries.check_started(store, run_id)
        if store.record(run_id) is None and store.request_for(run_id):
            raise NotFoundError(f"{run_id} is in the inbox, and has not started. Use wait_run.")
    return store.load(run_id)


def post(
    caller: Caller, entry: InboxEntry, code: Sequence[str] = (), home: Home = "local"
) -> dict[str, Any]:
    """Put an entry in the inbox under the caller's name, and say what will act on it."""
    store, notices = caller.store, Notices()
    if approvers.must_be_signed(store, entry, inbox.inbox_for(store, entry, home)):
        message = "This needs a person's signature, which no tool gives. They type:"
        # On a line of its own, since the error's code follows it.
        raise AgentError(Code.APPROVAL_FORBIDDEN, f"{message}\n{command_for(entry)}\n")
    subject = inbox.post(store, entry, notices.notice, code, home, author_of(caller))
    held = inbox.is_held(store, entry.run)
    outlook = inbox.outlook(subject, held=held)
    if not held and caller.client and not caller.is_watched():  # It may never call wait_run.
        background.controller_for(store, entry.run)
        outlook = f"Recorded: {subject}. A controller is starting for it. Follow it with wait_run."
    elif not (held or caller.client):
        outlook += " So will wait_run, which starts a controller if there is none."
    note = " ".join([outlook, *notices])
    return {"runId": entry.run, "recorded": subject, "held": held, "note": note}
