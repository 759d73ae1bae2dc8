"""After a crash: ending what a dead holder left running, and keeping what it had done."""

from collections.abc import Container

from sfg.catalog.errors import SfgError
from sfg.catalog.reasons import Reason
from sfg.controller.engine import processes, workspace
from sfg.controller.engine.collection import Collection, commit_message, is_disk_full
from sfg.controller.engine.home import Desk, repository_home
from sfg.controller.engine.output import Excerpt
from sfg.controller.engine.preparation import RunContext
from sfg.gitstore import holders
from sfg.gitstore.files import remove, still_there
from sfg.gitstore.objects import Objects
from sfg.gitstore.records import Attempt, StageRecord
from sfg.gitstore.repository import Repository
from sfg.gitstore.worktree import Worktree, vanished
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


def clear_abandoned(repo: Repository, at_rest: Container[str], others: Container[str] = ()) -> None:
    """End what dead controllers left running, and clear the runs that have nothing to salvage."""
    home = repository_home(repo)
    for path in still_there(home, "*/*/"):
        desk = Desk(home, path.parent.name, path.name)
        is_a_run = desk.run_id in at_rest or desk.run_id in others
        if is_a_run and not holders.is_alive(repo, desk.holder):
            processes.end_processes(desk.any_tag)
            if desk.run_id in at_rest:
                workspace.clear(repo, desk)
    for entry in vanished(repo):
        if (holder := workspace.holder_in(entry.name)) and not holders.is_alive(repo, holder):
            remove(entry)
