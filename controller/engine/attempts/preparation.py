"""Getting an attempt ready: its worktree, its environment and its sandbox."""

import sys
import threading
from dataclasses import dataclass, field
from functools import partial

from sfg.catalog.manifest import Manifest
from sfg.catalog.plan import Plan
from sfg.catalog.reasons import Reason
from sfg.controller.engine.attempts import environment, processes, sandbox, workspace
from sfg.controller.engine.attempts.envelopes import Shelf
from sfg.controller.engine.attempts.host import AttemptError, Job, Line, deadline_in
from sfg.controller.engine.attempts.output import Log
from sfg.controller.engine.machine.home import Desk
from sfg.gitstore.files import restore_files
from sfg.gitstore.objects import Identity
from sfg.gitstore.redaction import Redactor
from sfg.gitstore.repository import Repository
from sfg.gitstore.worktree import Worktree
from sfg.reconcilers.messages import Start

_SETUP_TIMEOUT_MS = 3_600_000


@dataclass
class RunContext:
    """What all the attempts of a run have in common."""

    repo: Repository
    plan: Plan
    manifest: Manifest
    catalog_commit: str
    workspace: workspace.Workspace
    redactor: Redactor
    author: Identity
    env: dict[str, str]
    _sandboxes: sandbox.Sandboxes | None = None
    _lock: threading.Lock = field(default_factory=threading.Lock)

    @classmethod
    def of(
        cls, repo: Repository, desk: Desk, plan: Plan, manifest: Manifest, catalog_commit: str
    ) -> "RunContext":
        identity = plan.task.git_identity
        author = Identity(identity.name, identity.email) if identity else repo.user()
        return cls(
            repo=repo,
            plan=plan,
            manifest=manifest,
            catalog_commit=catalog_commit,
            workspace=workspace.Workspace(repo, desk, manifest),
            redactor=environment.known_secrets(repo, manifest, plan),
            author=author,
            env=environment.base_environment(author) | {"SFG_RUN": desk.run_id},
        )

    def sandboxes(self, wish: str | None) -> sandbox.Sandboxes | None:
        """For a stage's `sandbox`. None means that it runs outside."""
        if wish == "off":
            return None
        if lack := sandbox.obstacle():
            if wish == "required":
                raise AttemptError(Reason.NO_SANDBOX, f"It needs the sandbox, and {lack}")
            return None
        with self._lock:
            self._sandboxes = self._sandboxes or sandbox.Sandboxes(
                self.repo, self.workspace.desk, self.manifest, self.env, self.redactor
            )
        return self._sandboxes


def prepare(context: RunContext, worktree: Worktree, start: Start, log: Log, line: Line) -> Job:
    # What would end the attempt anyway is found before the worktree is made and set up.
    context.sandboxes(start.definition.sandbox)
    environment.granted(start.definition.secrets, workspace.scratch_of(worktree))
    lay_out(context, worktree, start, log, line.stop)
    desk = context.workspace.desk
    shelf = workspace.shelf_of(desk, worktree, start.definition, start.stage, start.attempt)
    return job_for(context, worktree, start, shelf, log, line)


def lay_out(
    context: RunContext, worktree: Worktree, start: Start, log: Log, stop: threading.Event
) -> None:
    set_up = partial(_set_up, context, worktree, start, log, stop)
    context.workspace.prepare(worktree, start, set_up)


def _tagged(context: RunContext, start: Start) -> dict[str, str]:
    return context.env | {processes.TAG: context.workspace.desk.tag(start.stage, start.attempt)}


def job_for(
    context: RunContext, worktree: Worktree, start: Start, shelf: Shelf, log: Log, line: Line
) -> Job:
    desk, objects, stage = context.workspace.desk, worktree.objects, start.definition
    scratch = workspace.scratch_of(worktree)
    secrets = environment.granted(stage.secrets, scratch)
    shelf.own.mkdir(parents=True, exist_ok=True)
    resumption, replay = start.brief.resumption, start.brief.replay
    if resumption and resumption.artifacts:
        restore_files(objects, resumption.artifacts, shelf.own)
    conversation = resumption.conversation if resumption else replay and replay.conversation
    is_here = isinstance(conversation, str) and conversation in objects  # See `sync.logs`.
    own = {
        "SFG_PYTHON": sys.executable,
        "SFG_STAGE": start.stage,
        "SFG_ATTEMPT": str(start.attempt),
        **dict.fromkeys(("SFG_ARTIFACTS", "STAGEFLOW_STAGE_ARTIFACTS_DIR"), shelf.own),
        **dict.fromkeys(("SFG_RUN_DIR", "STAGEFLOW_RUN_WORKSPACE"), desk.run_folder),
        "STAGEFLOW_CHECKOUT": worktree.path,
    }
    sandboxed = None
    if sandboxes := context.sandboxes(stage.sandbox):
        writable = (scratch, shelf.own)
        sandboxed = sandboxes.make(worktree, start.input, writable, network=stage.network)
    return Job(
        run_id=desk.run_id,
        start=start,
        plan=context.plan,
        manifest=context.manifest,
        git_dir=context.repo.git_dir,
        catalog_commit=context.catalog_commit,
        worktree=worktree.path,
        shelf=shelf,
        scratch=scratch,
        conversation=objects.read(str(conversation)) if is_here else None,
        env=_tagged(context, start) | secrets | {name: str(value) for name, value in own.items()},
        sandbox=sandboxed,
        log=log,
        deadline=deadline_in(stage.timeout_ms),
        line=line,
    )


def _set_up(
    context: RunContext,
    worktree: Worktree,
    start: Start,
    log: Log,
    stop: threading.Event,
    command: str,
) -> None:
    log.line("[sfg] Setting up the worktree")
    argv = ["sh", "-ec", command]
    if sandboxes := context.sandboxes(start.definition.sandbox):
        argv = sandboxes.make(worktree, start.input, (), network=True).wrap(argv, worktree.path)
    try:
        process = processes.Process(argv, worktree.path, _tagged(context, start))
        code = process.wait(log.write, deadline_in(_SETUP_TIMEOUT_MS), stop)
    except processes.DeadlineError:
        raise AttemptError(Reason.SETUP_FAILED, "`worktree.setup` took over an hour.") from None
    if code != 0:
        message = f"`worktree.setup` {processes.describe_exit(code)}."
        raise AttemptError(Reason.SETUP_FAILED, message)
    log.flush()
