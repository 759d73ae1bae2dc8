"""What a session has on this machine while it is in use: a worktree, and a worker in it.

It is laid out as an attempt's is, for a pipeline of one stage. All of it can be thrown away.
"""

import contextlib
import math
import threading
from collections.abc import Callable
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple, NoReturn

import msgspec

from sfg.catalog.agent import Agent
from sfg.catalog.errors import SfgError
from sfg.catalog.manifest import Manifest
from sfg.catalog.plan import Plan, Stage
from sfg.catalog.reasons import Reason
from sfg.controller.agents import briefing, paths, settings, wire
from sfg.controller.agents.caller import Registry
from sfg.controller.engine.attempts import processes, workspace
from sfg.controller.engine.attempts.host import AttemptError, Job
from sfg.controller.engine.attempts.output import Log
from sfg.controller.engine.attempts.preparation import RunContext, job_for, lay_out
from sfg.controller.engine.machine import leftovers
from sfg.controller.engine.machine.home import Desk, repository_home
from sfg.controller.hosts import desks, launching
from sfg.gitstore.records import Merged
from sfg.gitstore.repository import Repository
from sfg.gitstore.sessions.records import Session, Turn
from sfg.gitstore.worktree import Snapshot
from sfg.reconcilers.messages import Start

_WORKER = "sfg.controller.agents.worker"
_DESKS = "session."
_STAGE = "chat"
_CLOSE_SECONDS = 10


class Setting(NamedTuple):
    session: Session
    agent: Agent
    manifest: Manifest
    registry: Registry


class Workplace:
    def __init__(
        self,
        repo: Repository,
        setting: Setting,
        holder: str,
        base: str,
        report: Callable[[wire.Report], None],
    ) -> None:
        """It is set up on a thread of its own. Orders wait for that, and a failure is reported."""
        self._repo, self._setting, self._report = Repository(repo.git_dir), setting, report
        session, agent, manifest, _ = setting
        self.base = base
        """The commit whose files it has."""
        self.stop = threading.Event()
        self._process: processes.Process | None = None
        self._early: list[wire.Order] = []
        self._sending = threading.Lock()
        self._stage, fitted = _stage_of(session, agent, manifest), _fitted(manifest, agent)
        self._desk = Desk(repository_home(repo), _DESKS + session.id, holder)
        plan = Plan(id=agent.id, path="", stages=(self._stage,))
        self._context = RunContext.of(self._repo, self._desk, plan, fitted, session.catalog_commit)
        self._context.env[settings.SESSION] = session.id
        self._worktree = self._context.workspace.acquire()
        library = workspace.scratch_of(self._worktree) / "library"
        private = (self._desk.home.parent, repo.common_dir)
        self.grounds = paths.Grounds(self._worktree.path, library, private)
        self._thread = threading.Thread(target=self._serve)
        self._thread.start()

    def send(self, order: wire.Order) -> None:
        with self._sending:
            if self._process is None:
                self._early.append(order)
            elif not self._process.ending:
                with contextlib.suppress(ValueError):  # It has ended, which is being reported.
                    self._process.send(msgspec.json.encode(order))

    def _serve(self) -> None:
        """The thread that starts a sandbox must outlive it."""
        self._desk.home.mkdir(parents=True, exist_ok=True, mode=0o700)
        workspace.scratch_of(self._worktree).mkdir(parents=True)
        log = Log(self._desk.live_log(_STAGE, 1), self._context.redactor)
        try:
            clear_abandoned(self._repo)
            self._run(*self._prepare(log))
        except AttemptError as error:
            self._report(wire.GaveUp(error.reason, error.message))
        except (SfgError, OSError, msgspec.MsgspecError) as error:
            self._report(wire.GaveUp(Reason.SETUP_FAILED, str(error)))
        except processes.StoppedError:
            pass
        finally:
            log.close()

    def _prepare(self, log: Log) -> tuple[Job, Path]:
        """The job, and where its MCP servers start. Set-up never runs on the agent's changes."""
        (session, agent, _, _), context, worktree = self._setting, self._context, self._worktree
        context.sandboxes(self._stage.sandbox)
        trusted = wanted = self.base
        if not has_files(agent):
            objects, epoch = self._repo.objects, datetime.fromtimestamp(0, UTC)
            trusted = wanted = objects.write_commit(objects.write_tree({}), [], "Nothing", epoch)
        elif session.code is not None:
            trusted = session.catalog_commit
        given = Merged(commit=trusted)
        start = Start(stage=_STAGE, attempt=1, definition=self._stage, input=trusted, given=given)
        lay_out(context, servers := worktree, start, log, self.stop)
        if agent.tools.mcp and {"write", "edit"} & {*agent.builtin_tools}:
            lay_out(context, servers := context.workspace.acquire(), start, log, self.stop)
        if wanted != trusted:
            worktree.move_to(wanted)
        shelf = workspace.shelf_of(self._desk, worktree, self._stage, _STAGE, 1)
        line = desks.NoLine(self.stop)
        job = job_for(context, worktree, replace(start, input=wanted), shelf, log, line)
        return job, servers.path

    def _run(self, job: Job, servers: Path) -> NoReturn:
        """Until it is stopped, or the worker ends."""
        session, agent, _, registry = self._setting
        told = briefing.briefing_for(job, servers, session, agent, registry)

        def hear(line: bytes) -> None:
            match report := msgspec.json.decode(line, type=wire.Report):
                case wire.Listed():
                    briefing.keep_listing(job, report)
                case wire.GaveUp(reason, message):
                    self._report(wire.GaveUp(reason, launching.with_advice(job, reason, message)))
                case _:
                    self._report(report)

        readable = {servers} - {job.worktree}
        with launching.worker(job, _WORKER, told.endpoint, Path(told.home), readable) as process:
            greeting = threading.Thread(target=self._greet, args=(process, told))
            greeting.start()
            try:
                code = process.wait(job.log.write, math.inf, self.stop, launching.by_line(hear))
            finally:
                greeting.join()
        raise launching.crash(job, code)

    def _greet(self, process: processes.Process, told: wire.Briefing) -> None:
        """On a thread, since a long past fills the pipe before the worker reads it."""
        with self._sending, contextlib.suppress(ValueError):
            self._process = process
            for message in (told, *self._early):
                process.send(msgspec.json.encode(message))

    def snapshot(self, turn: Turn) -> Snapshot:
        """All that the turn has changed so far, as one commit."""
        context, session = self._context, self._setting.session
        subject = f"{session.agent}: changes of turn {turn.number}"  # The message is private.
        message = f"{subject}\n\nSfg-Session: {session.id}\nSfg-Turn: {turn.number}"
        unscanned = context.manifest.secret_scan.allow
        taken = self._worktree.snapshot(
            str(turn.base), message, datetime.now(UTC), context.author, context.redactor, unscanned
        )
        self.base = taken.commit
        return taken

    def has_committed(self, path: str) -> bool:
        file = (self._worktree.path / path).resolve().relative_to(self._worktree.path)
        return self._worktree.objects.entry(self.base, file.as_posix()) is not None

    def close(self) -> None:
        if self._setting.session.backend != "builtin" and self._process is not None:
            self.send(wire.Close())
            self._thread.join(_CLOSE_SECONDS)
        self.stop.set()
        self._thread.join()
        workspace.clear(self._repo, self._desk)


def has_files(agent: Agent) -> bool:
    return bool(agent.builtin_tools or agent.tools.mcp)


def _stage_of(session: Session, agent: Agent, manifest: Manifest) -> Stage:
    is_confined = agent.execution == "sandbox" or manifest.sandbox == "required"
    return Stage(
        id=_STAGE,
        system_prompt=agent.instructions,
        agent=session.backend,
        model=session.model,
        sandbox="required" if is_confined else "off",
    )


def _fitted(manifest: Manifest, agent: Agent) -> Manifest:
    """Only a shell is given the user's ignored files, and only programs need the set-up."""
    has_shell = "bash" in agent.builtin_tools
    unneeded: dict[str, object] = {} if has_shell else {"copies": ()}
    if not (has_shell or agent.tools.mcp):
        unneeded["setup"] = None
    worktree = manifest.worktree.model_copy(update=unneeded)
    return desks.never_in_place(manifest).model_copy(update={"worktree": worktree})


def clear_abandoned(repo: Repository) -> None:
    # Each session's id has a hyphen. `session.2` is a run's second generation.
    leftovers.clear_desks(repo, f"{_DESKS}*-*")
