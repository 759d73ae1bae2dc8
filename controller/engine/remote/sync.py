"""Recording, with or without a remote: when to fetch, when to push, and when to leave it be."""

import contextlib
import math
import time
from collections.abc import Callable, Iterator, Sequence
from datetime import UTC, datetime
from typing import TypeVar

from sfg.catalog import manifest
from sfg.catalog.errors import SfgError
from sfg.controller.engine.machine.personal import sealing_keys
from sfg.controller.engine.sealing import missing_secret
from sfg.gitstore import joining, standing
from sfg.gitstore.mirror import Mirror
from sfg.gitstore.records import Home
from sfg.gitstore.refs import LostRaceError, Refs, Update
from sfg.gitstore.remote import RefusedError, RemoteError
from sfg.gitstore.retention import archive
from sfg.gitstore.retention.sweeping import Sweeper
from sfg.gitstore.store import Letter, Store
from sfg.gitstore.writer import Step
from sfg.reconcilers.archive import tombstone

# With claims, renewals and completions, that keeps a controller near GitHub's six pushes a minute.
PROGRESS_SECONDS = 20
BATCH = 100
# With more than this refused since the last push that worked, the remote refuses everything.
_MOST_REFUSED = 4
MOST_RACES = 20
_EVERYTHING, _SEVERAL = "", "several runs"
T = TypeVar("T")


class Sync:
    def __init__(self, store: Store, refs: Refs, notice: Callable[[str], None]) -> None:
        self._store, self.refs = store, refs
        self._mirror = Mirror(store, refs, notice, self.sweep) if store.remote else None
        self.sweeper = Sweeper(store, refs, sealing_keys, notice)
        self.settings = manifest.Sync.model_construct()
        self._fetch_at, self._push_at, self._pushed_at = 0.0, 0.0, -math.inf
        self._tracking: str | None = None
        self._troubles: dict[str, tuple[float, RemoteError]] = {}
        """For a run, or for everything: until when the remote is left alone, and why."""
        self._refused: set[str] = set()
        self._unwanted: list[str] = []
        self._has_fetched = self._had_second_chance = False

    @property
    def mirror(self) -> Mirror:
        assert self._mirror is not None
        return self._mirror

    @property
    def home(self) -> Home:
        """That of committed requests."""
        return "local" if self._mirror is None else "remote"

    @property
    def trouble(self) -> RemoteError | None:
        return next((error for _, error in self._troubles.values()), None)

    @property
    def has_lost_state(self) -> bool:
        store = self._store
        return self._mirror is not None and store.index.is_shared and not store.is_marked()

    def obstacle(self) -> str | None:
        """Why no remote run may start or be taken, although the remote answers."""
        store, ours = self._store, self._store.layout
        if self._mirror is None or not self._has_fetched:
            return None
        try:
            theirs = store.layout_at(store.watched_tip())
        except SfgError as error:
            return str(error)
        branch = ours.branch or store.repo.default_branch(str(store.remote)) or theirs.branch
        if (theirs.remote, theirs.ref_prefix, theirs.branch or branch) != (
            ours.remote,
            ours.ref_prefix,
            branch,
        ):
            return (
                f"The manifest here and the one on {store.remote} differ in `remote`, `branch` or "
                "`ref_prefix`. Pull or push, and start sfg again."
            )
        if self.has_lost_state:
            return (
                f"{store.remote} has lost sfg's state, as it does after `git push --mirror`. "
                "`sfg sync` puts it back: run it in the clone that is most up to date."
            )
        return None

    def may_work(self, run_id: str = _EVERYTHING) -> bool:
        is_fit = self.can_reach(run_id) and self.obstacle() is None
        return is_fit and missing_secret(self._store) is None

    def refused(self) -> list[str]:
        """The runs whose progress the remote has refused since this was last asked."""
        found, self._unwanted = self._unwanted, []
        return found

    def can_reach(self, run_id: str = _EVERYTHING) -> bool:
        return self._has_fetched and self._hindrance(run_id) is None

    def _hindrance(self, run_id: str) -> RemoteError | None:
        found = (self._troubles[key] for key in (_EVERYTHING, run_id) if key in self._troubles)
        return next((error for until, error in found if time.monotonic() < until), None)

    @contextlib.contextmanager
    def reaching(self, run_id: str = _EVERYTHING) -> Iterator[Mirror]:
        """After a failure this fails at once for a while, so that work here is not held up."""
        if error := self._hindrance(run_id):
            raise error.with_traceback(None)
        try:
            with self.mirror.turn():
                yield self.mirror
        except RemoteError as error:
            self._refused |= {run_id} if isinstance(error, RefusedError) else set()
            is_particular = run_id in self._refused and len(self._refused) <= _MOST_REFUSED
            is_particular &= isinstance(error, RefusedError)
            pause = min(self.settings.poll_seconds, self.settings.lease_seconds / 10)
            until = time.monotonic() + pause
            self._troubles[run_id if is_particular else _EVERYTHING] = until, error
            self._push_at = min(self._push_at, until)
            raise
        self.forgive(_EVERYTHING, run_id)

    def forgive(self, *run_ids: str) -> None:
        for key in run_ids:
            self._troubles.pop(key, None)

    def gives_second_chance(self) -> bool:
        """Before a controller gives up on the remote, it tries once more."""
        if self._had_second_chance or not self._troubles:
            return False
        self._had_second_chance, self._fetch_at, self._push_at = True, 0, 0
        self._troubles.clear()
        return True

    def hurry(self) -> None:
        if self._mirror is not None:
            self._mirror.remote.hurry.set()

    @property
    def next_due(self) -> float:
        """On the monotonic clock."""
        if self._mirror is None:
            return math.inf
        return max(min(self._fetch_at, self._push_at), self._troubles.get(_EVERYTHING, (0,))[0])

    def heed(self, settings: manifest.Sync) -> None:
        self.settings = settings
        self._fetch_at = min(self._fetch_at, time.monotonic() + settings.poll_seconds)

    def expect_news(self) -> None:
        self._fetch_at = 0

    def fetch_if_due(self) -> None:
        if self._mirror is None:
            return
        # The user's own push or pull is a sign that the watched branch has moved.
        branch = self._store.layout.branch or self._store.repo.current_branch()
        tracking = self._store.repo.ref(f"refs/remotes/{self._store.remote}/{branch}")
        if time.monotonic() >= self._fetch_at or tracking != self._tracking:
            with contextlib.suppress(RemoteError):
                self.fetch()
                self._tracking = tracking

    def fetch(self) -> None:
        store = self._store
        with self.reaching() as mirror:
            mirror.refresh()
            if store.index.tip and not store.index.is_shared:
                self.mark()
        self._has_fetched = True
        self._fetch_at = time.monotonic() + self.settings.poll_seconds
        if store.outbox():
            self._push_at = 0

    def sweep(self, *, again: bool = False) -> None:
        """Drop what this clone has of the runs that are marked as purged or expired."""
        if run_ids := self.sweeper.sweep(again=again):
            from sfg.controller.engine.machine.leftovers import clear_erased

            clear_erased(self._store.repo, run_ids)

    def fetch_archived(self, run_id: str) -> None:
        """A folded run's commits are fetched only when somebody asks for them."""
        store, folded = self._store, self._store.folded(run_id)
        if self._mirror is None or folded is None or store.own_index.get(run_id):
            return
        archived = store.repo.ref(store.index.archive_refs(str(folded.month))[0])
        if store.live_tip(run_id) is None and not store.repo.contains(archived, folded.tip):
            with self.reaching() as mirror:
                mirror.fetch_archive(str(folded.month))

    def mark(self) -> None:
        """Create the index, or put it back."""
        store, now = self._store, datetime.now(UTC)
        if self._mirror is None:
            commit = archive.index_commit(store.objects, None, (), now, shared=False)
            with contextlib.suppress(LostRaceError):
                self.refs.update([Update(store.index.ref, None, commit)])
            return
        for _ in range(MOST_RACES):
            with contextlib.suppress(LostRaceError), self.reaching() as mirror:
                if store.is_marked():
                    return
                if store.index.is_shared:
                    joining.restore_index(mirror, now)
                    return
                ids = dict.fromkeys((*store.runs().records, *store.index.ids()))
                stones = (tombstone(run) for run in map(store.record, ids) if run)
                joining.join(mirror, [stone for stone in stones if stone], now)
                return

    def record(self, steps: Sequence[Step], *branch: Update, durable: bool = False) -> None:
        """All or none, of one home. For remote runs, on the remote first, with a run's branch."""
        runs = [step.stored.state.run for step in steps]
        updates = [update for step in steps for update in step.updates]
        if runs[0].home == "local":
            self.refs.update(updates, durable=durable)
            return
        if why := missing_secret(self._store):
            raise SfgError(why)
        moved = {update.ref: update.new for update in updates}
        with self.reaching(runs[0].id if len(runs) == 1 else _SEVERAL) as mirror:
            logs = [
                update
                for run in runs
                for update in mirror.logs_of(run, moved.get(self._store.log_ref(run.id)))
            ]
            if branch:
                mirror.owed.note(runs[0].id, *branch)
            if not mirror.swap(updates, [*logs, *branch], durable=durable):
                mirror.owed.settle()
            elif branch:
                mirror.owed.forget(runs[0].id)
        self._note_push()

    def record_progress(self, step: Step, *, durable: bool, push_soon: bool) -> None:
        """A holder's own commit, which is pushed later with others."""
        self.refs.update(step.updates, durable=durable)
        due = 0 if push_soon else self._pushed_at + PROGRESS_SECONDS
        self._push_at = min(self._push_at, due)

    def _note_push(self) -> None:
        self._pushed_at, self._had_second_chance = time.monotonic(), False
        self._refused.clear()

    def in_batches(self, items: Sequence[T], push: Callable[[Sequence[T]], None]) -> None:
        """One that the remote will not take must not hold up the rest."""
        for start in range(0, len(items), BATCH):
            try:
                push(batch := items[start : start + BATCH])
            except RefusedError:
                for item in batch if len(batch) > 1 else ():
                    with contextlib.suppress(RefusedError):
                        push([item])
                self.forgive(_SEVERAL)

    def discard(self, letter: Letter) -> None:
        removal = [Update(letter.ref, letter.origin.commit, None)]
        with contextlib.suppress(LostRaceError, RemoteError):
            if letter.home == "local":
                self.refs.update(removal)
            else:
                with self.reaching(letter.entry.run) as mirror:
                    mirror.swap(removal)

    def push_if_due(self, *, now: bool = False) -> None:
        is_due = time.monotonic() >= self._push_at or (now and self._push_at < math.inf)
        if self._mirror is not None and is_due and self._hindrance(_EVERYTHING) is None:
            with contextlib.suppress(RemoteError):
                self.push()

    def push(self, *, missing_too: bool = False) -> list[str]:
        """What this clone has more of, and the outbox. Gives the runs that went."""
        store, pushed = self._store, list[str]()

        def push_runs(batch: Sequence[standing.Difference]) -> None:
            with self.reaching(batch[0].run_id if len(batch) == 1 else _SEVERAL) as mirror:
                runs = [Update(store.run_ref(d.run_id), d.theirs, d.ours) for d in batch]
                logs = [u for d in batch if d.record for u in mirror.logs_of(d.record)]
                mirror.push([*runs, *logs])
            pushed.extend(difference.run_id for difference in batch)
            self._note_push()

        self._push_at = math.inf
        for _ in range(MOST_RACES):
            with contextlib.suppress(LostRaceError), self.mirror.turn():
                # A run that someone has taken off the remote goes back only when a person asks.
                found = (d for d in standing.differences(store) if missing_too or d.theirs)
                unpushed = [d for d in found if d.is_unpushed]
                self.in_batches(unpushed, push_runs)
                self._unwanted = [d.run_id for d in unpushed if d.run_id in self._troubles]
                self.mirror.follow()
                break
        self.send()
        later = (until for until, _ in self._troubles.values() if until > time.monotonic())
        self._push_at = min(later, default=math.inf)
        return pushed

    def send(self) -> dict[str, RemoteError]:
        """The outbox, in order for each run. Gives what held entries back, by run."""
        held: dict[str, RemoteError] = {}
        for letter in self._store.outbox():
            ref = f"{self._store.prefix}inbox/{letter.ref.rpartition('/')[2]}"
            try:
                if letter.entry.run not in held:
                    with self.reaching(f"a letter for {letter.entry.run}") as mirror:
                        _send(mirror, letter, ref)
            except RemoteError as error:
                held[letter.entry.run] = error
        return held


def _send(mirror: Mirror, letter: Letter, ref: str) -> None:
    if mirror.store.repo.ref(letter.ref) is None:
        return  # Another process has sent it.
    try:
        mirror.push([Update(ref, None, letter.origin.commit)])
    except RefusedError as error:
        raise RefusedError(f"{error} To drop that entry: git update-ref -d {letter.ref}") from None
    mirror.set_refs({letter.ref: None})


@contextlib.contextmanager
def syncing(store: Store, notice: Callable[[str], None]) -> Iterator[Sync]:
    with contextlib.closing(Refs(store.repo)) as refs:
        yield Sync(store, refs, notice)
