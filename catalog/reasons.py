"""Why a run, a stage or an attempt is in its state. Scripts match the reason; people read on."""

from enum import StrEnum
from typing import Self


class Reason(StrEnum):
    advice: str
    """What to do next."""

    def __new__(cls, value: str, advice: str = "") -> Self:
        member = str.__new__(cls, value)
        member._value_, member.advice = value, advice
        return member

    # A request that did not start.
    INVALID_REQUEST = "invalid_request", "Commit a fix to the request, and it starts."
    UNFIT_EVENT = "unfit_event", "It is not tried again. `sfg triggers fire --event` fires by hand."
    INVALID_CATALOG = "invalid_catalog", "Commit a fix, and it starts. `sfg validate` lists faults."
    DUPLICATE_ID = "duplicate_id", "Rename or delete one of the files."
    UNSUPPORTED = "unsupported", "Remove what is named, or use a version of sfg that has it."
    FORK_CODE = "fork_code", "If you have read that commit, give its full id as `base`."
    UNKNOWN_PROVIDER = "unknown_provider", "Add it under `providers:` in sfg.yaml."
    UNKNOWN_BASE = "unknown_base", "Fetch that commit, or correct `base`."
    INCOMPLETE_CHECKOUT = "incomplete_checkout", "Put that right, then run `sfg reconcile`."
    MISSING_PROGRAM = "missing_program", "Install it where the stage runs."
    MISSING_HOST = "missing_host", "`sfg doctor` checks every host that the project uses."
    NO_SANDBOX = "no_sandbox", "`sfg doctor` says how to get one. Or set `sandbox: auto`."
    DIRTY_CHECKOUT = "dirty_checkout", "Commit or stash the changes, then reconcile or retry."
    CANNOT_FORK = "cannot_fork", "Fork from an earlier stage, or start anew with `sfg rerun`."
    BACKLOG_SKIPPED = "backlog_skipped", "To run it, raise its `generation`."
    RAN_ELSEWHERE = "ran_elsewhere", "`sfg sync --publish RUN` in that clone shares it."

    # An attempt that failed.
    COMMAND_FAILED = "command_failed", "Read the output with `sfg log`. `sfg retry` runs it again."
    REPORTED_FAILURE = "reported_failure", "Read the stage's account with `sfg show`."
    MISSING_ENVELOPE = "missing_envelope", "Use a model that calls tools well, or a clearer prompt."
    INVALID_ENVELOPE = "invalid_envelope", "Make the stage's output fit, or change its schema."
    INPUT_MISMATCH = "input_mismatch", "Make the parent's output fit this stage's input schema."
    CONDITION_ERROR = "condition_error", "Make the payload hold what the route's `if` reads."
    TIMEOUT = "timeout", "Raise `timeout_ms`. `sfg resume` lets an agent go on where it was."
    MISSING_SECRET = "missing_secret", "Export it, or use `sfg secrets set`. Then run `sfg retry`."
    BAD_KEY = "bad_key", "Set a valid key or log in where the stage runs, then `sfg retry`."
    MODEL_ERROR = "model_error", "Check the model's name and the provider's answer in `sfg log`."
    MODEL_UNAVAILABLE = "model_unavailable", "Check the provider's address, then run `sfg retry`."
    USAGE_LIMIT = ("usage_limit", "`sfg watch`, or a later `sfg reconcile`, goes on by itself.")
    HOST_CRASHED = "host_crashed", "Read what it printed with `sfg log`."
    HOST_GARBLED = "host_garbled", "See its output in `sfg log`, and its version in `sfg doctor`."
    HOST_SILENT = "host_silent", "Check the provider, or raise `retries.silence_ms`. Then retry."
    WORKER_LOST = "worker_lost", "Check `sfg worker` and Temporal, then run `sfg retry`."
    MCP_FAILED = "mcp_failed", "Read its output with `sfg log`, fix it, and run `sfg retry`."
    MISSING_SKILL = "missing_skill", "Add the skill, or remove the stage's `skill`."
    SETUP_FAILED = "setup_failed", "Read the output with `sfg log`, and fix `worktree.setup`."
    WORKTREE_FAILED = (
        "worktree_failed",
        "Put right what git or the system reports, then `sfg retry`.",
    )
    FORBIDDEN_WRITE = "forbidden_write", "Widen the stage's `writes`, or tell it not to go there."
    SECRET_IN_RESULT = "secret_in_result", "Keep it in an ignored file, or see `secret_scan.allow`."
    SUBMODULE_CHANGED = "submodule_changed", "Make that change in the submodule's own repository."
    LIMIT_EXCEEDED = "limit_exceeded", "Hand on less, or keep large files in another store."
    MERGE_CONFLICT = ("merge_conflict", "Run `sfg retry`, and settle the conflict.")
    VERIFY_FAILED = "verify_failed", "Read the evidence with `sfg show RUN STAGE --checks`."
    NOT_CONVERGING = ("not_converging", "Change the prompt, the model or the check.")
    RECOVERY_STOPPED = "recovery_stopped", "That is final for this run. `sfg rerun` starts another."
    LOOP_EXHAUSTED = ("loop_exhausted", "Raise `max_replays`. `sfg retry` starts a new count.")
    LOOP_CONFLICT = "loop_conflict", "Only one loop can be active. Put the loops one after another."
    DECLINED = "declined", "To ask again, run `sfg retry`."
    ABANDONED = "abandoned", "To try again, run `sfg retry`."
    SUPERSEDED = "superseded", "Nothing to do: a loop sent back the code that it worked on."
    BUDGET_SPENT = "budget_spent", "`sfg retry` asks again for more."
    INTERNAL_ERROR = "internal_error", "This is a fault in sfg. Report it, with `sfg log`."

    # A verdict that stopped the work.
    VERDICT_FAILED = "verdict_failed", "Read the blockers with `sfg show`. `sfg retry` asks again."
    VETOED = "vetoed", "No approval outweighs it. Meet its blockers, then `sfg retry`."
    STOPLIST = "stoplist", "Use a pipeline that reviews such changes, or `--input force=true`."
    EXTERNAL_BLOCKED = "external_blocked", "Clear it, then `sfg retry`; for new settings, `rerun`."
    NO_OWNER = "no_owner", "Add the file to a workstream's `paths` and rerun, or mend it by hand."
    REPAIRS_EXHAUSTED = "repairs_exhausted", "Mend it with `sfg stage open`, or `sfg retry`."
    ESCALATED = "escalated", "A ruling is being drafted. It then goes to a gate."

    # A stage that did not run.
    NOT_NEEDED = "not_needed", "Nothing to do: the message says why."
    CONDITION_FALSE = "condition_false", "Nothing to do: its route's `if` did not hold."
    NOT_ROUTED = "not_routed", "Nothing to do: no parent ended in a state that leads here."
    PARENT_FAILED = "parent_failed", "Deal with the stage that failed."
    HALTED = "halted", "Deal with the stage that failed."

    # A run.
    GATE_OPEN = "gate_open", "Answer it. `sfg status --waiting` gives the command."
    CANCELLED = "cancelled", "`sfg retry` takes it up again, if it had started."
    INTERRUPTED = "interrupted", "Run `sfg reconcile` to carry on."
    PUSH_REFUSED = (
        "push_refused",
        "Its work is in its holder's `refs/sfg-unpushed/`. Mend, then retry.",
    )
    EXPIRED = "expired", "Only its summary is kept. To run it again, raise its `generation`."
    PURGED = "purged", "Its content is gone for good. To run it again, raise its `generation`."
    BRANCH_NOT_UPDATED = "branch_not_updated", "If the branch has moved, run `sfg update RUN`."


def advice_for(reason: str | None) -> str:
    """The advice for a stored reason, which a newer sfg may have written."""
    return next((known.advice for known in Reason if known == reason), "")
