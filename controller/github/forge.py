"""What a controller does on GitHub as it goes: deliver the runs that end, and tend their gates."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from msgspec import Struct

from sfg.catalog.errors import SfgError
from sfg.catalog.manifest import Manifest
from sfg.controller.engine.intents import Intent
from sfg.controller.engine.loop import Controller
from sfg.controller.github import delivery, site
from sfg.controller.github.client import Client, GitHubError
from sfg.controller.github.gates import Board
from sfg.controller.github.resources import Pull
from sfg.controller.github.threads import Thread
from sfg.gitstore.records import Delivery, RunRecord
from sfg.gitstore.store import Store


class _Commit(Struct):
    sha: str


class _File(Struct):
    filename: str


class GitHubForge:
    def __init__(self, store: Store, controller: Controller, notice: Callable[[str], None]) -> None:
        self._store, self._controller, self._notice = store, controller, notice
        self._client: Client | None = None
        self._threads: dict[str, int] = {}
        """The issue or pull request of each run whose gates were posted, and may need closing."""
        self._delivered: dict[str, Delivery] = {}
        self._seen: object = None
        self._poll_at = 0.0
        self.trouble: SfgError | None = None

    def close(self) -> None:
        if self._client is not None:
            self._client.close()

    def exchange(self, runs: Sequence[RunRecord]) -> list[Intent]:
        store = self._store
        due = [run for run in runs if run.awaits_delivery and not store.is_published(run)]
        asking = {run.id: gates for run in runs if (gates := self._open_gates(run))}
        seen = [(run.id, run.ended_at) for run in due], asking
        if seen == self._seen and time.monotonic() < self._poll_at:
            return []
        manifest, self._seen, self.trouble = self._manifest(), seen, None
        self._poll_at = time.monotonic() + manifest.sync.poll_seconds
        if not (due or asking or self._threads) or (client := self._connect(manifest)) is None:
            return []
        intents = list(self._tend(client, manifest, [run for run in runs if run.id in asking]))
        for run in due:
            with self._noting(run.id):
                intents.append(Intent(self._deliver(client, run), run.origin))
        if intents:
            self._seen = None  # They have yet to be recorded.
        return intents

    def _manifest(self) -> Manifest:
        commit = self._store.watched_tip_if_any() or self._store.repo.head()
        return self._controller.intake.catalog(commit).manifest

    def _open_gates(self, run: RunRecord) -> list[str]:
        if run.ended:
            return []
        gates = self._store.load(run.id).state.gates.values()
        return [gate.id for gate in gates if gate.state == "open"]

    def _connect(self, manifest: Manifest) -> Client | None:
        """Without a token, this is left to a controller that has one."""
        if self._client is None:
            try:
                where = site.find(self._store.repo, manifest)
                self._client = Client(where, site.token(), lambda: self._controller.stopping)
            except SfgError as error:
                self._notice(f"Nothing is posted or delivered from here. {error}")
        return self._client

    @contextmanager
    def _noting(self, subject: str) -> Iterator[None]:
        """One run's trouble holds up no other."""
        try:
            yield
        except SfgError as error:
            self.trouble = SfgError(f"{subject}: {error}")

    def _tend(self, client: Client, manifest: Manifest, runs: list[RunRecord]) -> Iterator[Intent]:
        asking: dict[int, list[str]] = defaultdict(list)
        for run in runs:
            with self._noting(run.id):
                # Having none is not remembered: its branch may get a pull request later.
                if number := self._threads.get(run.id) or self._thread_of(client, run):
                    self._threads[run.id] = number
                    asking[number].append(run.id)
                else:
                    self._notice(f"{run.id} has no `issue` or pull request to post its gates on.")
        approvers = {login.lower().lstrip("@") for login in manifest.github.approvers}
        for number in sorted({*self._threads.values()}):
            with self._noting(f"#{number}"):
                try:
                    yield from self._tend_thread(client, number, asking[number], approvers)
                except GitHubError as error:
                    _raise_unless_final(client, error)
                    self._notice(f"Gates cannot be posted on #{number}. {error}")
                if not asking[number]:
                    self._threads = {run: n for run, n in self._threads.items() if n != number}

    def _tend_thread(
        self, client: Client, number: int, asking: list[str], approvers: set[str]
    ) -> Iterator[Intent]:
        board = Board(self._store, self._controller.sync, Thread(client, number), self._notice)
        board.close_what_is_over()
        for run_id in asking:
            board.put_up(run_id)
        yield from (intent for intent in board.answers(approvers) if intent.entry.run in asking)

    def _thread_of(self, client: Client, run: RunRecord) -> int | None:
        """Its issue, or its branch's pull request, or the one that brought its request."""
        if number := delivery.issue_of(run):
            return number
        if "branch" in (run.request or {}):
            for pull in delivery.pulls_from(client, str(run.branch)):
                if pull.state == "open":
                    return pull.number
        if run.origin.route == "file" and run.home == "remote":
            return _pull_that_brought(client, run)
        return None

    def _deliver(self, client: Client, run: RunRecord) -> Delivery:
        known = self._delivered.get(run.id)
        if known is None or known.ended_at != run.ended_at:
            try:
                known = self._carry_out(client, run)
            except delivery.UndeliverableError as error:
                known = delivery.outcome(run, problem=str(error))
            except GitHubError as error:
                _raise_unless_final(client, error)
                known = delivery.outcome(run, problem=str(error))
        self._delivered[run.id] = known
        return known

    def _carry_out(self, client: Client, run: RunRecord) -> Delivery:
        """Where there is no pull request to show, the issue is told how the run ended."""
        store, stored = self._store, self._store.load(run.id)
        wants_pull = (run.request or {})["deliver"] == "pull-request" and run.state == "succeeded"
        if wants_pull and run.published and (proposal := delivery.propose(store, stored)):
            return delivery.pull_request(client, store, stored, proposal)
        number = self._thread_of(client, run)
        url = delivery.comment(client, store, stored, number) if number else None
        if wants_pull:
            delivery.propose(store, stored)  # It says why, if there was a change to propose.
        return delivery.outcome(run, url=url)


def _raise_unless_final(client: Client, error: GitHubError) -> None:
    if not error.is_final:
        raise error
    client.get("", Struct)  # A token that cannot see the repository gets a 404 for everything.


def _pull_that_brought(client: Client, run: RunRecord) -> int | None:
    """GitHub is asked for the request's commit, which a shallow clone does not know."""
    path = str(run.origin.path)
    for commit in client.get("commits", list[_Commit], sha=run.catalog_commit, path=path)[:1]:
        for pull in client.pages(f"commits/{commit.sha}/pulls", Pull):
            if any(f.filename == path for f in client.pages(f"pulls/{pull.number}/files", _File)):
                return pull.number
    return None
