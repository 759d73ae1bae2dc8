"""After a crash: ending what a dead holder left running, and keeping what it had done."""

from sfg.catalog.errors import SfgError
from sfg.catalog.reasons import Reason
from sfg.controller.engine.attempts import processes, workspace
from sfg.controller.engine.attempts.collection import Collection, commit_message, is_disk_full
from sfg.controller.engine.attempts.output import Excerpt
from sfg.controller.engine.attempts.preparation import RunContext
from sfg.controller.engine.machine.home import Desk
from sfg.gitstore.objects import Objects
from sfg.gitstore.records import Attempt, StageRecord
from sfg.gitstore.worktree import Worktree
from sfg.reconcilers.messages import Outcome


def salvage(context: RunContext, stage: StageRecord) -> Outcome:
    attempt, own = stage.attempts[-1], context.workspace.desk
    desk, definition = Desk(own.home, own.run_id, attempt.holder), context.plan.definition(stage.id)
    processes.end_processes(desk.tag(stage.id, attempt.number))
    unscanned = context.manifest.secret_scan.allow
    taken = Collection(
        Objects(context.repo.common_dir), context.redactor, unscanned, definition.ignore
    )
    worktree, logs = workspace.left_by(context.repo, desk, stage.id, attempt.number), None
    message = "Its controller died."
    if worktree and not workspace.had_these_secrets(worktree, definition):
        # Without the values that it was given, nothing that it wrote can be made safe to commit.
        taken.preserve(worktree)
    elif worktree:
        _take_code(context, taken, worktree, stage, attempt)
        taken.take_artifacts(
            workspace.shelf_of(desk, worktree, definition, stage.id, attempt.number).own
        )
        logs = workspace.scratch_of(worktree) / "logs"
    if worktree and taken.preserved:
        message += f" Its files are still in {worktree.path}."

    output, live = Excerpt(), desk.live_log(stage.id, attempt.number)
    output.write(live.read_bytes() if live.exists() else b"")
    taken.take_logs(output.content(), logs)
    taken.failure = None
    taken.refuse(Reason.INTERRUPTED, message)
    return taken.outcome()


def _take_code(
    context: RunContext, taken: Collection, worktree: Worktree, stage: StageRecord, attempt: Attempt
) -> None:
    message = commit_message(context.workspace.desk.run_id, stage.id, attempt.number, None)
    parent = stage.brief.start_from or attempt.input
    try:
        worktree.rebuild_index(parent)
        taken.take_code(worktree, parent, message, context.author)
    except (SfgError, OSError) as error:
        if is_disk_full(error):
            raise
        if worktree.path.exists():
            taken.preserve(worktree)
