"""A worktree in which a person does a stage's work, or settles a conflict.

It is laid out as an attempt's is. What is handed in from it is checked here, so that a fault is
heard of at once and a secret never reaches a ref, and then again by the controller.
"""

import dataclasses
import hashlib
import os
import shlex
import threading
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
from msgspec.structs import replace

from sfg.catalog.catalog import Catalog
from sfg.catalog.errors import SfgError
from sfg.catalog.manifest import Sandbox
from sfg.catalog.plan import Stage
from sfg.catalog.text import listing
from sfg.controller.engine.attempts import envelopes, guards, processes, workspace
from sfg.controller.engine.attempts.collection import Collection, commit_message
from sfg.controller.engine.attempts.host import AttemptError, Job
from sfg.controller.engine.attempts.output import Log
from sfg.controller.engine.attempts.preparation import RunContext, job_for, lay_out
from sfg.controller.engine.machine.home import Desk, repository_home
from sfg.controller.hosts import command, desks, equipment, manual, prompt
from sfg.gitstore import files, queries
from sfg.gitstore.codec import encode
from sfg.gitstore.objects import TREE, Entry
from sfg.gitstore.records import Brief, Gate, Handiwork, Lease, Merged, artifact_folder
from sfg.gitstore.repository import Repository
from sfg.gitstore.store import Store
from sfg.gitstore.trees import CommitTree
from sfg.reconcilers import dispatch
from sfg.reconcilers.draft import Draft
from sfg.reconcilers.messages import Situation, Start

_TICKET = "opened.json"


class Ticket(msgspec.Struct, frozen=True, kw_only=True):
    """Lies beside the worktree, and says what it was opened for."""

    run: str
    name: str
    opened_from: str
    given: Merged
    start: str
    """The commit that the worktree was made from."""
    conflict: str | None = None
    submitted: str | None = None
    extras: str = ""
    """A digest of the artifacts and the envelope's file, as opened or as last handed in."""


class Places(NamedTuple):
    worktree: Path
    prompt: Path
    environment: Path
    artifacts: Path
    output: Path


class Workbench:
    def __init__(self, store: Store, run_id: str, name: str) -> None:
        """`name` is a stage's id, or that of a conflict's gate."""
        self.store, self.run_id, self.name = store, run_id, name
        self._stored, repo = store.load(run_id), store.repo
        if store.objects.entry(self._stored.tip, "pipeline.json") is None:
            raise SfgError(f"{run_id} never started, so it has no stages.")
        catalog_commit = self._stored.state.run.catalog_commit
        manifest = desks.never_in_place(Catalog(CommitTree(repo, catalog_commit)).manifest)
        # Apart from the controllers' folders, which are cleared when their holder is gone.
        home = repository_home(repo)
        key = hashlib.sha256(name.encode(errors="replace")).hexdigest()[:12]
        desk = Desk(home.with_name(f"{home.name}-by-hand"), run_id, key)
        plan = store.plan(self._stored)
        self._context = RunContext.of(repo, desk, plan, manifest, catalog_commit)
        self._worktree = self._context.workspace.acquire()
        folder = self._worktree.folder
        self.places = Places(
            self._worktree.path,
            *(folder / file for file in ("PROMPT.md", "env.sh", "artifacts", "output.json")),
        )
        self.ticket = _read(folder / _TICKET) if self._worktree.path.exists() else None

    @staticmethod
    def ticket_beside(repo: Repository) -> Ticket | None:
        is_ours = repo.checkout and workspace.holder_in(repo.git_dir.name)
        return _read(repo.needs_checkout().parent / _TICKET) if is_ours else None

    @property
    def conflict(self) -> str | None:
        return self.ticket.conflict if self.ticket else None

    @property
    def _next_attempt(self) -> int:
        return len(self._stored.state.stage(self.name).attempts) + 1

    def open(self, number: int | None, *, fresh: bool) -> bool:
        """True if it was open already, for the same code, and so keeps its files."""
        wanted, artifacts = self._wanted(number, fresh=fresh)
        ticket = self.ticket
        is_same = ticket and (ticket.given, ticket.conflict) == (wanted.given, wanted.conflict)
        keep = bool(is_same) and not (number or fresh)
        if ticket is None or not keep:
            self.close(force=False)
            self._context.workspace.desk.home.mkdir(parents=True, exist_ok=True, mode=0o700)
            ticket = wanted
        start, scratch = self._start(ticket), workspace.scratch_of(self._worktree)
        files.remove(scratch)
        scratch.mkdir(parents=True)
        log = Log(scratch / "setup.log", self._context.redactor)
        line = desks.NoLine(threading.Event())
        if not keep:
            try:
                lay_out(self._context, self._worktree, start, log, line.stop)
            except AttemptError as error:
                self.close(force=True)
                raise SfgError(f"{error.message} {log.last_line()}") from None
            self.places.artifacts.mkdir()
            if artifacts is not None:
                files.restore_files(self._worktree.objects, artifacts, self.places.artifacts)
            ticket = replace(ticket, extras=self._extras())
        self._save(ticket)
        self._brief(job_for(self._context, self._worktree, start, self._shelf(), log, line))
        return keep

    def _wanted(self, number: int | None, *, fresh: bool) -> tuple[Ticket, str | None]:
        """What to open, and the tree of the artifacts to put there."""
        repo = self.store.repo
        origin = str(repo.checkout or repo.git_dir)

        def ticket(given: Merged, start: str, conflict: str | None = None) -> Ticket:
            return Ticket(
                run=self.run_id,
                name=self.name,
                opened_from=origin,
                given=given,
                start=start,
                conflict=conflict,
            )

        gate = self._gate()
        if gate is not None and number is None and gate.kind == "conflict":
            given = Merged(commit=gate.subject, conflicts=gate.conflicts)
            return ticket(given, gate.subject, gate.id), None
        stage = queries.find_stage(self.store, self._stored, self.name)
        if gate is not None and number is None and gate.kind == "manual" and stage.given:
            return ticket(stage.given, stage.given.commit if fresh else gate.subject), None
        attempt = queries.find_attempt(stage, number)
        given = stage.given or Merged(commit=attempt.input)
        if not repo.contains(attempt.input, given.commit):
            given = Merged(commit=attempt.input)  # Good for a look. It is too old to hand in.
        if fresh or attempt.snapshot is None:
            return ticket(given, attempt.input), None
        return ticket(given, attempt.snapshot), attempt.artifacts

    def _gate(self) -> Gate | None:
        gates = (g for g in self._stored.state.gates.values() if g.state == "open")
        return next((g for g in gates if self.name in (g.id, g.stage)), None)

    def _shelf(self) -> envelopes.Shelf:
        run_folder = self._context.workspace.desk.run_folder
        prefix = artifact_folder(self.name, self._next_attempt)
        return envelopes.Shelf(run_folder, prefix, self.places.artifacts)

    def _start(self, ticket: Ticket) -> Start:
        """As for the stage's next attempt, but with none of its secrets."""
        context, state = self._context, self._stored.state
        # Set-up runs an agent's code, which to open a stage is not yet to trust.
        sandbox: Sandbox = "off" if context.manifest.sandbox == "off" else "auto"
        if ticket.conflict is not None:
            return Start(
                stage=self.name,
                attempt=1,
                definition=Stage(id=self.name, ask="Settle the conflict.", sandbox=sandbox),
                input=ticket.start,
                given=ticket.given,
            )
        situation = Situation(
            now=datetime.now(UTC),
            manifest=context.manifest,
            lease=Lease(holder="", pid=0),
            may_work=False,
            slots=0,
            patience=timedelta(),
        )
        draft = Draft(context.plan, state, situation)
        start = dispatch.start_of(draft, self.name, self._next_attempt, ticket.start, ticket.given)
        replay = start.brief.replay and replace(start.brief.replay, conversation=None)
        brief = Brief(start_from=start.brief.start_from, repair=start.brief.repair, replay=replay)
        definition = start.definition.model_copy(update={"secrets": (), "sandbox": sandbox})
        return dataclasses.replace(start, brief=brief, definition=definition)

    def _brief(self, job: Job) -> None:
        job.env.update(SFG_INPUT=str(command.write_input(job)), SFG_OUTPUT=str(self.places.output))
        own = {k: v for k, v in job.env.items() if k.startswith(("SFG_", "STAGEFLOW_"))}
        lines = [f"export {k}={shlex.quote(v)}\n" for k, v in own.items() if k != processes.TAG]
        if not self.conflict and (grants := self._stage().secrets):
            lines.append(f"# Set its secrets yourself: {listing(g.name for g in grants)}\n")
        self.places.environment.write_text("".join(lines), "utf-8", "surrogateescape")
        self.places.prompt.write_text(prompt.for_a_person(job, equipment.skill(job)), "utf-8")

    def _stage(self) -> Stage:
        return self._context.plan.definition(self.name)

    def pack(self, given: dict[str, Any]) -> Handiwork:
        """Commit what is there. `given` has fields of the envelope that win over its file's."""
        assert self.ticket is not None
        ticket, context, objects = self.ticket, self._context, self._worktree.objects
        fields = {} if ticket.conflict else context.redactor.value(self._envelope(given))
        taken = self._snapshot(fields.get("summary") or "settle the conflict")
        taken.take_artifacts(self.places.artifacts)
        if taken.failure is not None:
            raise SfgError(taken.failure.message)
        code = str(taken.snapshot)
        if not ticket.conflict and (
            broken := guards.trespass(self._worktree, self._stage(), ticket.given, code)
        ):
            raise SfgError(broken)
        content: dict[str, Entry | bytes] = {manual.ENVELOPE: encode(fields)}
        if taken.artifacts is not None:
            content[manual.ARTIFACTS] = Entry(taken.artifacts, TREE)
        subject, now = f"Hand in {self.name} of {self.run_id}", datetime.now(UTC)
        parcel = objects.write_commit(
            objects.write_tree(content), [code], subject, now, self.store.repo.user()
        )
        return Handiwork(given=ticket.given.commit, code=code, parcel=parcel)

    def _envelope(self, given: dict[str, Any]) -> dict[str, Any]:
        shelf, names = self._shelf(), list(files.files_in(self.places.artifacts))
        usual = {"status": "success", "summary": "Done by hand.", "payload": {}, "artifacts": names}
        exchanges = self._stored.state.stage(self.name).brief.exchanges
        try:
            fields = usual | command.written(self.places.output) | given
            envelope = envelopes.accept(fields, self._stage(), shelf, exchanges)
        except envelopes.RefusedEnvelopeError as error:
            where = f"Its fields go in {self.places.output}."
            raise SfgError(f"The envelope is refused. {error} {where}") from None
        # By name, since the attempt's number is not settled until the controller takes it.
        return fields | {
            "artifacts": [p.removeprefix(f"{shelf.prefix}/") for p in envelope.artifacts]
        }

    def _snapshot(self, summary: str) -> Collection:
        assert self.ticket is not None
        context, worktree = self._context, self._worktree
        unscanned = context.manifest.secret_scan.allow
        ignored = () if self.ticket.conflict else self._stage().ignore
        taken = Collection(worktree.objects, context.redactor, unscanned, ignored)
        message = commit_message(self.run_id, self.name, self._next_attempt, summary)
        worktree.mends_git = False
        worktree.rebuild_index(self.ticket.start)
        taken.take_code(worktree, self.ticket.start, message, self.store.repo.user())
        return taken

    def note_submitted(self, code: str) -> None:
        assert self.ticket is not None
        self._save(replace(self.ticket, submitted=code, extras=self._extras()))

    def _extras(self) -> str:
        digest, folder = hashlib.sha256(), self._worktree.folder
        for place in (self.places.artifacts, self.places.output):
            for name in files.files_in(folder, place.name):
                digest.update(os.fsencode(f"{name}\0") + (folder / name).read_bytes())
        return digest.hexdigest()

    def _has_more_than_was_handed_in(self, ticket: Ticket) -> bool:
        taken, tree_of = self._snapshot("unfinished work"), self._worktree.objects.tree_id
        safe = [tree_of(commit) for commit in (ticket.start, ticket.submitted) if commit]
        moves = self._worktree.admin / "logs/HEAD"
        has_commits = moves.exists() and b"\tcommit" in moves.read_bytes()
        return (
            taken.failure is not None
            or tree_of(str(taken.snapshot)) not in safe
            or self._extras() != ticket.extras
            or (has_commits and ticket.submitted is None)
        )

    def _save(self, ticket: Ticket) -> None:
        self.ticket = ticket
        (self._worktree.folder / _TICKET).write_bytes(encode(ticket))

    def close(self, *, force: bool) -> None:
        if self.ticket is not None and not force and self._has_more_than_was_handed_in(self.ticket):
            raise SfgError(
                f"{self._worktree.folder} has work that was not handed in. Submit it, or drop it "
                f"with: sfg stage close {self.run_id} {self.name} --force"
            )
        self._worktree.remove()
        workspace.clear(self.store.repo, self._context.workspace.desk)
        self.ticket = None


def _read(file: Path) -> Ticket | None:
    return msgspec.json.decode(file.read_bytes(), type=Ticket) if file.is_file() else None
