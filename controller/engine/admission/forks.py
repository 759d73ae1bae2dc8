"""What admission needs to know of the run that a request forks."""

import contextlib
from collections.abc import Callable, Iterator

from sfg.catalog import fork_plan
from sfg.catalog.catalog import Catalog
from sfg.catalog.errors import SfgError
from sfg.catalog.findings import Report
from sfg.catalog.names import is_yaml
from sfg.catalog.plan import Plan
from sfg.catalog.request import Fork
from sfg.catalog.submission import Submission, from_node
from sfg.catalog.text import listing
from sfg.controller.engine.machine.personal import sealing_keys
from sfg.controller.engine.remote.sync import Sync
from sfg.gitstore.records import Home, RunRecord, RunState
from sfg.gitstore.remote import RemoteError
from sfg.gitstore.signing.audit import distrust
from sfg.gitstore.store import Store, Stored
from sfg.reconcilers import forking
from sfg.reconcilers.forking import CannotForkError


@contextlib.contextmanager
def _refusing() -> Iterator[None]:
    """A source that cannot be read holds up no other request. An outage is no verdict."""
    try:
        yield
    except RemoteError:
        raise
    except SfgError as error:
        raise CannotForkError(str(error)) from None


class Forked:
    """A run that a fork of that home may build on. If it may not, this raises `CannotForkError`."""

    def __init__(
        self, store: Store, sync: Sync, fork: Fork, home: Home, *, is_preview: bool
    ) -> None:
        self._store, self._sync, self._fork, self._home = store, sync, fork, home
        with _refusing():
            sync.fetch_archived(fork.run)
            # From the run's own commit: an entry of the index has no seal.
            tip = store.tip(fork.run)
            record = store.load(fork.run).state.run if tip else store.record(fork.run)
            # The same words whether or not a local run has that id here, so that clones agree.
            if home == "remote" and (record is None or record.home == "local"):
                raise SfgError(
                    f"{store.remote} has no remote run `{fork.run}`. A local run's fork stays "
                    "local: use `sfg fork` in the clone that has it."
                )
            stored = store.load(fork.run)
            if stored.state.run.base is None:
                raise SfgError(f"{fork.run} never started, so it has nothing to share.")
            keys = sealing_keys()
            if (keys.current or not is_preview) and (why := distrust(store, stored, keys)):
                way = " `--detach` leaves it to a controller." * (
                    home == "remote" and not keys.current
                )
                raise SfgError(f"{fork.run} cannot be built on. {why}{way}")
            self._was, self._state = store.plan(stored), self._before_updates(stored)
        self.run, self._is_updated = self._state.run, self._state is not stored.state

    def _before_updates(self, stored: Stored) -> RunState:
        """An update merges the whole result, with the later stages' work, under every stage."""
        store, tip, run = self._store, stored.tip, stored.state.run
        while run.updated or run.updating:
            run = store.record_at(run.id, tip := store.objects.parents(tip)[0])
        return stored.state if tip == stored.tip else store.load(run.id, tip).state

    @property
    def is_confined(self) -> bool:
        """Only a run on a pull request fork's code is admitted with no branch."""
        return self.run.branch is None

    def completed(self, submission: Submission) -> Submission:
        node = fork_plan.completed(submission.node, self.run.request or {}, self._was)
        return from_node(submission.name, node)._replace(run_id=submission.run_id)

    def catalog_commit(self, watched: str) -> str:
        """Its own, for a fork that names no pipeline."""
        commit, repo = self.run.catalog_commit, self._store.repo
        if self._home == "remote" and not repo.contains(watched, commit):
            with self._sync.reaching() as mirror:
                mirror.deepen()
            if not repo.contains(watched, commit):
                raise CannotForkError(
                    f"The catalog of {self.run.id}, at {commit[:7]}, is not in the watched "
                    "branch's history. Use today's: `--today`, or `pipeline` in a request."
                )
        return commit

    def plan(
        self, whole: Submission, catalog_at: Callable[[str], Catalog], commit: str, report: Report
    ) -> Plan | None:
        """None after reporting what is wrong with the request or the catalog."""
        asked, was, catalog, fork = whole.request, self._was, catalog_at(commit), self._fork
        if asked is None or (plan := catalog.plan(asked, whole.node, report, was)) is None:
            return None
        if (asked.base, plan.task.ref) != ((self.run.request or {}).get("base"), was.task.ref):
            raise CannotForkError(f"A fork has the code of {self.run.id}. Remove `base` or `ref`.")
        forking.check_start(plan, fork)
        plan = plan.confined() if self.is_confined else plan
        with _refusing():
            then = catalog_at(self.run.catalog_commit).tree
            changes = fork_plan.changes(was, then, plan, catalog.tree)
        is_strict = self._store.watched_layout().has_approvers
        plan = forking.with_shared(self._state, plan, fork.stage, changes, has_approvers=is_strict)
        if asked.until in plan.shared:
            raise CannotForkError(f"{asked.until} is shared, so the fork cannot stop after it.")
        plan = fork_plan.restaffed(plan, fork, whole.node.at("fork"), catalog.manifest, report)
        return None if report.errors else plan

    def taken_over(self, run: RunRecord, plan: Plan) -> RunState:
        # Logs that were to stay in this clone must not leave it with a fork.
        then, now = (self._store.layout_at(r.catalog_commit).pushes_logs for r in (self.run, run))
        return forking.taken_over(run, self._state, plan, with_logs=then or not now)

    def remarks(self, run: RunRecord, plan: Plan) -> Iterator[str]:
        source = self.run
        yield from forking.remarks(run.id, self._state, self._was, plan, self._fork.stage)
        if self._is_updated:
            yield f"{source.id} is forked as it stood before its update."
        if source.catalog_commit != run.catalog_commit:
            names = ("diff-tree", "-r", "-z", "--name-only", "--end-of-options")
            paths = self._store.repo.git.fields(*names, source.catalog_commit, run.catalog_commit)
            if code := [path for path in paths if not (is_yaml(path) or path.endswith(".md"))]:
                yield f"The code stays that of {source.id}, without edits to {listing(code, 3)}."
