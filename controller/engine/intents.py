"""What people ask of runs that exist: by a committed file, or through the inbox."""

import contextlib
import time
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple, Protocol

from sfg.catalog.errors import NotFoundError, SfgError
from sfg.catalog.text import one_line
from sfg.controller.engine.admission.intake import Intake
from sfg.controller.engine.observer import Observer
from sfg.controller.engine.remote.sync import Sync
from sfg.gitstore import decisions
from sfg.gitstore.answers import UnprovenError
from sfg.gitstore.codec import UnreadableRecordError
from sfg.gitstore.inbox_records import DecisionEntry, OrderEntry, RequestEntry
from sfg.gitstore.objects import ObjectError
from sfg.gitstore.records import Delivery, Home, Origin, RunRecord
from sfg.gitstore.refs import LostRaceError
from sfg.gitstore.remote import RemoteError
from sfg.gitstore.signing import approvers
from sfg.gitstore.signing.approvers import NoRosterError
from sfg.gitstore.store import Letter, Store


class Intent(NamedTuple):
    entry: OrderEntry | DecisionEntry | Delivery
    by: Origin
    letter: Letter | None = None


class Forge(Protocol):
    """A place where people see runs and answer them, such as GitHub."""

    @property
    def trouble(self) -> SfgError | None: ...

    def exchange(self, runs: Sequence[RunRecord]) -> list[Intent]:
        """Show what is new of these runs, and bring back what has come of it. Called often."""

    def close(self) -> None: ...


class Intents:
    def __init__(self, store: Store, sync: Sync, intake: Intake, observer: Observer) -> None:
        self._store, self._sync, self._intake, self._observer = store, sync, intake, observer
        self._fetch_at: dict[str, float] = {}

    def gather(self, tip: str | None, only: str | None) -> dict[str, list[Intent]]:
        """By run. Unless only one run is wanted, new requests are admitted on the way."""
        found: dict[str, list[Intent]] = defaultdict(list)
        from_files = self._from_files(tip, only) if tip else []
        # The inbox first: `sfg answer` posts nothing after a file, so its answer is the earlier.
        for intent in [*self._from_inbox(only), *from_files]:
            found[intent.entry.run].append(intent)
        return found

    def _from_files(self, tip: str, only: str | None) -> list[Intent]:
        committed = self._store.committed_at(tip)
        committed.unfolded.note()
        cancels = self._intake.take_committed(committed, admit=only is None)
        intents = [Intent(OrderEntry(run=run, verb="cancel"), by) for run, by in cancels.items()]
        if committed.decisions:
            review = decisions.review_files(self._store, committed, self._store.runs().records)
            if self._fetch(review.lacking):
                review = decisions.review_files(self._store, committed, self._store.runs().records)
            for run_id, problem in review.refused:
                if only in (None, run_id):
                    self._observer.notice(problem)
            intents += [
                Intent(entry, committed.origin(path)) for path, entry in review.counting.items()
            ]
        return intents

    def _fetch(self, commits: Sequence[str]) -> bool:
        """Whether any came. Each is asked for once in a poll's time."""
        now, came = time.monotonic(), False
        for commit in commits if self._store.remote else ():
            if now >= self._fetch_at.get(commit, 0):
                self._fetch_at[commit] = now + self._sync.settings.poll_seconds
                with contextlib.suppress(RemoteError), self._sync.reaching() as mirror:
                    came |= mirror.resolve(commit) is not None
        return came

    def _from_inbox(self, only: str | None) -> list[Intent]:
        letters, problems = self._store.inbox()
        for problem in problems:
            self._observer.notice(problem)
        may_work = self._sync.may_work()
        intents, unadmitted = [], set()
        for letter in letters:
            entry = letter.entry
            if only not in (None, entry.run) or entry.run in unadmitted:
                continue
            if letter.home == "remote" and not may_work:
                continue
            try:
                if why := self._why_void(letter):
                    self._observer.notice(f"An entry in the inbox was dropped: {why}.")
                    self._sync.discard(letter)
                elif isinstance(entry, DecisionEntry):
                    approvers.roster(self._store, entry.run)  # It stays while that is unreadable.
                    intents.append(Intent(entry, letter.origin, letter))
                else:
                    if entry.signature:
                        self._sync.fetch_archived(entry.run)  # For its first commit.
                    by = approvers.prove(self._store, entry, letter.origin, self._home_of(letter))
                    if isinstance(entry, RequestEntry):
                        self._intake.take_letter(letter._replace(origin=by), entry)
                    else:
                        intents.append(Intent(entry, by, letter))
            except (UnprovenError, NotFoundError) as error:
                # Not recorded: a stranger could use up ids, and fill a run's history.
                what = f"An entry for {one_line(entry.run)} from {letter.origin.author}"
                self._observer.notice(f"{what} was dropped. {error}")
                self._sync.discard(letter)
            except NoRosterError as error:
                self._observer.notice(f"An entry stays in the inbox. {error}")
                unadmitted.add(entry.run)
            except (LostRaceError, RemoteError, UnreadableRecordError, ObjectError):
                unadmitted.add(entry.run)
        return intents

    def _home_of(self, letter: Letter) -> Home:
        run = self._store.record(letter.entry.run)
        return "remote" if run and run.home == "remote" else letter.home

    def _why_void(self, letter: Letter) -> str | None:
        store, name = self._store, letter.entry.run
        run = store.record(name)
        if not store.takes_letters(self._home_of(letter)):
            return "the manifest has `inbox: off`"
        if isinstance(letter.entry, RequestEntry):
            return None
        if run is None or run.base is None:
            return f"{name} never started"
        if letter.home == "remote" and run.home == "local":
            return f"{name} is a local run"
        was_sent_twice = store.repo.contains(store.tip(name), letter.origin.commit)
        return f"{name} has had it already" if was_sent_twice else None
