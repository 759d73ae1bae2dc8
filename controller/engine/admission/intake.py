"""Taking requests in: gathering the facts that admission needs, and recording its verdict."""

import contextlib
import math
import time
from collections.abc import Collection, Sequence
from datetime import UTC, datetime
from functools import lru_cache
from typing import Any, NamedTuple

from msgspec.structs import replace

from sfg.catalog.catalog import Catalog
from sfg.catalog.document import Node
from sfg.catalog.findings import Report
from sfg.catalog.names import SLUG
from sfg.catalog.plan import Plan
from sfg.catalog.reasons import Reason
from sfg.catalog.request import Request
from sfg.catalog.submission import Submission, from_node
from sfg.controller.engine.admission import backlog
from sfg.controller.engine.admission.bases import Bases
from sfg.controller.engine.admission.forks import Forked
from sfg.controller.engine.admission.obstacles import obstacles
from sfg.controller.engine.machine.personal import THIS_MACHINE, sealing_keys
from sfg.controller.engine.observer import Observer
from sfg.controller.engine.remote.sync import MOST_RACES, Sync
from sfg.gitstore.inbox_records import RequestEntry
from sfg.gitstore.intents import Committed
from sfg.gitstore.records import Home, Origin, RunRecord, RunState
from sfg.gitstore.refs import LostRaceError
from sfg.gitstore.remote import RemoteError
from sfg.gitstore.store import Letter, Store
from sfg.gitstore.trees import CommitTree
from sfg.gitstore.views import has_started
from sfg.gitstore.writer import Step, Writer
from sfg.reconcilers import request
from sfg.reconcilers.forking import CannotForkError
from sfg.reconcilers.request import Backlog, Facts, Refusal

# Rejections that can lapse with no commit, and so are looked at again now and then.
_PASSING = (Reason.UNKNOWN_BASE, Reason.CANNOT_FORK, *request.OF_ONE_MACHINE)
_RETRY_SECONDS = 4


class Verdict(NamedTuple):
    run: RunRecord
    plan: Plan | None = None
    shared: RunState | None = None
    """What a fork begins with."""
    asked: dict[str, Any] | None = None
    """A fork's request as it was written. Nobody should sign what it inherits, unseen."""


class Intake:
    def __init__(
        self,
        store: Store,
        sync: Sync,
        observer: Observer,
        choice: Backlog | None = None,
        labels: Collection[str] = (),
    ) -> None:
        self._store, self._repo, self._sync, self._observer = store, store.repo, sync, observer
        self._choice, self._labels = choice, labels
        self._judged: dict[tuple[str, str], float] = {}
        """Until when a rejection at some commit stands without another look."""
        self.catalog = lru_cache(8)(
            lambda commit: Catalog(CommitTree(store.repo, commit), THIS_MACHINE)
        )

    def take_committed(self, committed: Committed, *, admit: bool) -> dict[str, Origin]:
        """Admit the commit's new requests. Gives the runs that a file asks to cancel, and who."""
        if not committed.names and not admit:
            return {}
        found = backlog.triage(self._store, committed)
        if admit and (self._sync.home == "local" or self._sync.may_work()):
            for notice in found.notices:
                self._observer.notice(notice)
            for _ in range(MOST_RACES):
                with contextlib.suppress(LostRaceError):
                    with contextlib.suppress(RemoteError):
                        self._admit(committed, found)
                    break
                found = backlog.triage(self._store, committed)
        return {run_id: committed.origin(s.node.path) for run_id, s in found.cancels.items()}

    def _admit(self, committed: Committed, found: request.Triage) -> None:
        if self.settle_backlog(committed):
            found = backlog.triage(self._store, committed)
        self._judged = {key: t for key, t in self._judged.items() if key[0] == committed.commit}
        verdicts = [
            self._judge_file(committed, submission, refusal)
            for submission, refusal in [*((s, None) for s in found.unstarted), *found.duplicates]
            if time.monotonic() >= self._judged.get((committed.commit, submission.run_id), 0)
        ]
        self._record_all(verdicts)
        pause = self._sync.settings.poll_seconds if self._store.remote else _RETRY_SECONDS
        for run, *_ in verdicts:
            if run.state == "rejected":
                until = time.monotonic() + pause if run.reason in _PASSING else math.inf
                self._judged[committed.commit, run.id] = until

    def _judge_file(
        self, committed: Committed, submission: Submission, refusal: Refusal | None
    ) -> Verdict:
        if refusal is not None:
            return Verdict(request.reject(self._arrival(committed, submission), refusal))
        origin = committed.origin(submission.node.path)
        return self.judge(submission, origin, committed.commit, self._sync.home)

    def _arrival(self, committed: Committed, submission: Submission) -> RunRecord:
        origin = committed.origin(submission.node.path)
        return request.arrival(submission, origin, committed.commit, self._sync.home, _now())

    def settle_backlog(self, committed: Committed) -> bool:
        """Create the index, once older requests are decided on. False if it was there."""
        if self._store.is_marked():
            return False
        skipped = backlog.to_skip(self._store, self._sync, committed, self._choice)
        self._record_all([Verdict(request.skip(self._arrival(committed, s))) for s in skipped])
        if not all(self._store.record(submission.run_id) for submission in skipped):
            raise self._sync.trouble or LostRaceError("The backlog has changed.")
        self._sync.mark()
        return True

    def take_letter(self, letter: Letter, entry: RequestEntry) -> None:
        # Whoever can push could name any commit. Only the watched branch is trusted.
        is_remote = letter.home == "remote"
        commit = self._store.watched_tip() if is_remote else entry.catalog_commit
        if SLUG.fullmatch(entry.run) and commit in self._store.objects:
            submission = from_node(entry.run, Node.of(entry.request, letter.ref))
            if self._store.record(submission.run_id) is None:
                origin, home = letter.origin, letter.home
                self.record(self.judge(submission, origin, commit, home, for_others=True), [letter])
                return
        self._sync.discard(letter)
        self._observer.notice(f"A request in the inbox was dropped: `{entry.run}` is no free id.")

    def judge(
        self,
        submission: Submission,
        origin: Origin,
        commit: str,
        home: Home,
        *,
        for_others: bool = False,
    ) -> Verdict:
        """Put a request to admission, with the catalog as that commit has it.

        A letter is judged only once, so what this machine lacks must not reject a remote one.
        """
        arrived = request.arrival(submission, origin, commit, home, _now())
        asked, forked, report = submission.request, None, Report()
        if asked and asked.fork and not asked.cancel:
            try:
                # What has no commit yet goes to the inbox, and is judged again from there.
                is_preview = for_others and home == "remote" and origin.commit is None
                forked = Forked(self._store, self._sync, asked.fork, home, is_preview=is_preview)
                submission = forked.completed(submission)
                commit = commit if asked.pipeline else forked.catalog_commit(commit)
                plan = forked.plan(submission, self.catalog, commit, report)
            except CannotForkError as error:
                return Verdict(request.reject(arrived, Refusal(Reason.CANNOT_FORK, str(error))))
            # The digest stays that of the request as it was written, or its file would drift.
            whole = (submission.request or asked).written()
            arrived = replace(arrived, request=whole, catalog_commit=commit)
        else:
            plan = self.catalog(commit).plan(asked, submission.node, report) if asked else None
        if submission.request is None or plan is None:
            facts = Facts(self.catalog(commit).manifest, None, report.errors)
        else:
            is_ours = not (for_others and home == "remote")
            facts = self._facts(arrived, submission.request, plan, forked, is_ours=is_ours)
        run = request.admit(arrived, submission, facts)
        if run.state != "queued" or facts.plan is None:
            return Verdict(run)
        if forked is None or asked is None:
            return Verdict(run, facts.plan)
        is_new = not has_started(self._store.record(run.id))
        for remark in forked.remarks(run, facts.plan) if is_new else ():
            self._observer.notice(remark)
        state = forked.taken_over(run, facts.plan)
        return Verdict(state.run, facts.plan, state, asked.written())

    def _facts(
        self, run: RunRecord, asked: Request, plan: Plan, forked: Forked | None, *, is_ours: bool
    ) -> Facts:
        home, manifest = run.home, self.catalog(run.catalog_commit).manifest
        named = asked.base or plan.task.ref
        bases = Bases(self._store, self._sync, home, run.catalog_commit)
        base = tip = bases.branch(asked.branch) if asked.branch else None
        if home == "local" and asked.branch:
            base = self._repo.branch_tip(asked.branch)
        if forked:
            base, is_fork = forked.run.base, forked.is_confined
        else:
            base = base or bases.commit(named)
            is_fork = tip is None and bases.is_fork(named, base)
        plan = plan.confined() if is_fork else plan
        runs_here = set(request.labels_of(asked, plan)) <= set(self._labels) and (
            home == "local" or manifest.executor == "local"
        )
        # A remote run may go to a controller that has the client. A local one has only this.
        here = {"of_this_machine": runs_here and is_ours, "counts_on_cache": home == "local"}
        found = obstacles(self._repo, manifest, plan, base, **here)
        place = str(self._store.remote) if home == "remote" else "This clone"
        return Facts(manifest, plan, (), base, tip, next(found, None), place, is_fork)

    def record(self, verdict: Verdict, letters: Sequence[Letter] = ()) -> None:
        if step := self._step(verdict, letters):
            self._commit([step])

    def _record_all(self, verdicts: Sequence[Verdict]) -> None:
        steps = [step for verdict in verdicts if (step := self._step(verdict, ()))]
        self._sync.in_batches(steps, self._commit)

    def _step(self, verdict: Verdict, letters: Sequence[Letter]) -> Step | None:
        store, (run, plan, shared, _) = self._store, verdict
        if (earlier := store.record(run.id)) is not None:
            if earlier.state != "rejected":
                raise LostRaceError(f"There is a run `{run.id}` already.")
            if not request.is_news(run, earlier):
                return None
        before = store.load(run.id) if store.live_tip(run.id) else None
        written, notes = plan.written() if plan else None, [request.note(run)]
        writer = Writer(store, sealing_keys())
        state = replace(shared, run=run) if shared else RunState(run)
        return writer.admit(before, state, written, notes, _now(), letters)

    def _commit(self, steps: Sequence[Step]) -> None:
        self._sync.record(steps)
        for stored, _ in steps:
            self._observer.recorded(stored, [request.note(stored.state.run)])


def _now() -> datetime:
    return datetime.now(UTC)
