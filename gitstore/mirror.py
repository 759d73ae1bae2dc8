"""This clone's copy of the remote's refs: fetching it, following it, and swapping against it.

One process of a clone does this at a time, so the copy never goes back to an older view.
"""

import contextlib
import fcntl
import os
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import UTC, datetime

from sfg.gitstore import holders, standing
from sfg.gitstore.files import still_there
from sfg.gitstore.owed_branches import OwedBranches
from sfg.gitstore.records import RunRecord
from sfg.gitstore.refs import LostRaceError, Refs, Update
from sfg.gitstore.remote import MissingRefError, RefusedError, Remote, RemoteError
from sfg.gitstore.retention import archive, erased
from sfg.gitstore.retention.eraser import Eraser
from sfg.gitstore.standing import UNPUSHED, Difference
from sfg.gitstore.store import Store

_FETCHED = ("runs", "logs", "inbox", "meta", "triggers")
_TRIES = 3
_BRANCHES = "refs/heads/"


class Mirror:
    def __init__(
        self,
        store: Store,
        refs: Refs,
        notice: Callable[[str], None],
        sweep: Callable[[], object] = lambda: None,
    ) -> None:
        """`sweep` acts on the marks of erased runs, whenever new ones may have come."""
        self._sweep = sweep
        self.store, self._repo, self._refs, self._notice = store, store.repo, refs, notice
        self.remote = Remote(store.repo, str(store.remote), notice)
        self.owed = OwedBranches(store, self.remote, notice)
        named = store.layout.branch
        self._watched = [_BRANCHES + named] if named else ["HEAD"]
        if not named and (current := store.branch or store.repo.current_branch()):
            self._watched.append(_BRANCHES + current)  # For a remote whose HEAD names no branch.
        self._has_turn = False

    @contextlib.contextmanager
    def turn(self) -> Iterator[None]:
        if self._has_turn:
            yield
            return
        self._repo.private_dir.mkdir(exist_ok=True)
        with (self._repo.private_dir / "mirror").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            self._has_turn = True
            try:
                yield
            finally:
                self._has_turn = False

    def refresh(self) -> None:
        """Fetch, and bring this clone's own refs up to what came."""
        with self.turn():
            self._fetch()
            self.follow()
            self.owed.settle()

    def _fetch(self, *further: str) -> None:
        store, began = self.store, time.time()
        self._clear_debris()
        folders = [f"{store.prefix}{folder}/*" for folder in _FETCHED]
        state = [f"+{refs}:{store.mirrored(refs)}" for refs in (*folders, *further)]
        watched = f"{store.mirror}watched"
        # Only `git push --mirror` takes this ref to the remote, along with a state of any age.
        state.append(f"+{watched}*:{store.mirror}overwritten*")
        for source in self._watched:
            with contextlib.suppress(MissingRefError):
                self.remote.fetch([*state, f"+{source}:{watched}"])
                break
        else:
            self.remote.fetch(state)
            self.set_refs({watched: None})
        store.fetch_stamp.touch()
        os.utime(store.fetch_stamp, (began, began))

    def _clear_debris(self) -> None:
        """What a crash has left in the copy would fail every fetch."""
        for name in self._repo.empty_refs(self.store.mirror):
            (self._repo.common_dir / self.store.mirror / name).unlink(missing_ok=True)
        for lock in still_there(self._repo.common_dir / self.store.mirror, "**/*.lock"):
            self._refs.remove_if_stale(lock)

    def fetch_archive(self, month: str = "") -> None:
        """Those of one month, or all."""
        store, now = self.store, datetime.now(UTC)
        with self.turn():
            refs = f"{store.prefix}archive/{month}*"
            self.remote.fetch([f"+{refs}:{store.mirrored(refs)}"])
            if not store.index.is_shared:
                return
            # An older sfg may have put erased runs back there.
            eraser = Eraser(store, erased.marks_in(erased.indexes(store, "remote")))
            for name, tip in self._repo.refs(f"{store.mirror}archive/").items():
                if (theirs := eraser.target(f"archive/{name}", tip)) is None:
                    continue
                ours = self._repo.ref(ref := f"{store.prefix}archive/{name}") or theirs
                self.set_refs({ref: archive.combined(self._repo, theirs, ours, now)})

    def deepen(self) -> None:
        """For a shallow clone that has to merge across its cut."""
        with self.turn():
            if self._repo.is_shallow:
                self.remote.fetch([self.store.watched_tip()], "--unshallow")

    def resolve(self, name: str) -> str | None:
        """The commit of a branch, a tag or another ref of the remote, fetched."""
        wanted = f"{self.store.mirror}wanted"
        if self._repo.git.call("check-ref-format", f"refs/{name}", ok=(0, 1))[0] != 0:
            return None
        with self.turn():
            # Given a short name, git would prune the old ref and then fail to move it.
            self.set_refs({wanted: None})
            try:
                self.remote.fetch([f"+{name}:{wanted}"])
            except MissingRefError:
                return None
            return self._repo.resolve(wanted)

    def swap(
        self, updates: Sequence[Update], also: Sequence[Update] = (), *, durable: bool = False
    ) -> bool:
        """`push` the updates, and only then make them here. Those in `also` are only pushed."""
        store = self.store
        with self.turn():
            far = [*(found for update in updates if (found := self._on_remote(update))), *also]
            is_confirmed = self.push(far)
            own = [u for u in updates if u.ref.startswith(store.prefix)]
            if own := [u for u in own if self._repo.ref(u.ref) != u.new]:
                self._refs.update(own, durable=durable)
        return is_confirmed

    def _on_remote(self, update: Update) -> Update | None:
        """What an update here comes to there, if anything."""
        store, (ref, old, new) = self.store, update
        if ref.startswith(store.mirror):
            return Update(store.prefix + ref.removeprefix(store.mirror), old, new)
        folder, _, run_id = ref.removeprefix(store.prefix).partition("/")
        if folder in ("inbox", "logs"):
            return None
        theirs = store.on_remote(ref)
        if self._repo.ref(ref) != old or not self._repo.contains(old, theirs):
            raise LostRaceError(f"{self.remote.name} has another history of {run_id}.")
        return Update(ref, theirs, new)

    def logs_of(self, run: RunRecord, tip: str | None = None) -> list[Update]:
        """What takes a run's logs to the remote, unless they are to stay here."""
        store, ref = self.store, self.store.log_ref(run.id)
        ours, theirs = tip or self._repo.ref(ref), store.on_remote(ref)
        if ours in (None, theirs) or not store.watched_layout().pushes_logs:
            return []
        is_allowed = store.layout.pushes_logs and store.layout_at(run.catalog_commit).pushes_logs
        return [Update(ref, theirs, ours)] * (is_allowed and self._repo.contains(ours, theirs))

    def push(self, updates: Sequence[Update]) -> bool:
        """False if the remote has the state but never said so, and may lack the other refs."""
        store, updates = self.store, [*updates, *self._lease_on_index(updates)]
        state = [update for update in updates if update.ref.startswith(store.prefix)]
        left = updates
        with self.turn():
            for tries_left in reversed(range(_TRIES)):
                try:
                    self.remote.push(left)
                    break
                except RemoteError as error:
                    tried, left = left, self._left_after_failure(left)
                    if not left:
                        break
                    # Two pushes at once can each find a lock of the other's.
                    if not tries_left or (left == tried and "lock" not in str(error)):
                        raise self._advised(error) from None
            self.set_refs({store.mirrored(ref): new for ref, _, new in state})
        return left == updates

    def _left_after_failure(self, updates: list[Update]) -> list[Update]:
        """Git's words do not say why a push failed, or even that it did. The remote's refs do."""
        store = self.store
        state = [update for update in updates if update.ref.startswith(store.prefix)]
        archives = [f"{u.ref}*" for u in state if u.ref.startswith(f"{store.prefix}archive/")]
        self._fetch(*(refs for refs in archives if not refs.endswith(".logs*")))
        landed = [u for u in state if u.old != u.new == store.on_remote(u.ref)]
        if landed and all(store.on_remote(ref) == new for ref, _, new in state):
            return []
        # A remote that dies may keep part of a push. A deletion proves nothing: anyone's is alike.
        if any(update.new for update in landed):
            updates = state = [update for update in state if update not in landed]
        if any(store.on_remote(ref) != old for ref, old, _ in state):
            self.follow()
            raise LostRaceError("Another clone came first.") from None
        return updates

    def _lease_on_index(self, updates: Sequence[Update]) -> list[Update]:
        """Or a stale clone could start again, or put back, what has been folded or erased."""
        store, tip = self.store, self.store.on_remote(self.store.index.ref)
        needs_it = any(
            (old is None and ref.startswith(store.run_ref("")))
            or ref.startswith(f"{store.prefix}archive/")
            for ref, old, _ in updates
        )
        has_it = any(update.ref == store.index.ref for update in updates)
        return [Update(store.index.ref, tip, tip)] if tip and needs_it and not has_it else []

    def drop_jobs(self, run_ids: Iterable[str]) -> None:
        """What ended runs have left on its way to or from a worker."""
        folders = tuple(f"{self.store.prefix}jobs/{run_id}/" for run_id in run_ids)
        jobs = self.remote.tips(f"{self.store.prefix}jobs/*").items()
        self.remote.push([Update(ref, tip, None) for ref, tip in jobs if ref.startswith(folders)])

    def _advised(self, error: RemoteError) -> RemoteError:
        store = self.store
        may_be_the_prefix = not (
            store.prefix.startswith(_BRANCHES) or store.on_remote(store.index.ref)
        )
        if isinstance(error, RefusedError) and may_be_the_prefix:
            setting = "`ref_prefix: refs/heads/sfg-state/`"
            return RefusedError(f"{error} If it takes only branches and tags, set {setting}.")
        return error

    def follow(self) -> None:
        """Only ever forward. What cannot be kept under a run's own ref is kept under another."""
        store = self.store
        ours, theirs = store.index.tip, store.on_remote(store.index.ref)
        broken = self._repo.empty_refs(store.run_ref(""))
        for difference in standing.differences(store):
            if difference.kind in ("behind", "diverged") and difference.run_id not in broken:
                self._follow_run(difference)
        # After the runs: a store that is marked claims to know them all.
        if theirs not in (None, ours) and (
            self._repo.contains(theirs, ours) or erased.remote_index(store).supersedes(store.index)
        ):
            self.set_refs({store.index.ref: theirs})
        if store.index.has_runs and store.index.is_shared:
            for difference in standing.differences(store):
                if difference.kind == "missing" and not self._is_held_here(difference):
                    self._follow_into_archive(difference)
        self._sweep()

    def _is_held_here(self, difference: Difference) -> bool:
        lease = difference.record.lease if difference.record else None
        return lease is not None and holders.is_alive(self._repo, lease.holder)

    def _follow_run(self, difference: Difference) -> None:
        store, run_id = self.store, difference.run_id
        moves: dict[str, str | None] = {}
        if self._is_held_here(difference):
            return  # Its holder sees that it has lost, and first records what it has.
        if difference.kind == "diverged":
            if difference.home != "remote" or store.record_on_remote(run_id) is None:
                self._notice(
                    f"The run {run_id} here and the one on {self.remote.name} have nothing in "
                    "common, or one is damaged. Both are left alone."
                )
                return
            moves |= self._set_aside(difference)
        logs = store.log_ref(run_id)
        ours, theirs = self._repo.ref(logs), store.on_remote(logs)
        if theirs and not self._repo.contains(ours, theirs):
            if not self._repo.contains(theirs, ours):
                moves[f"{UNPUSHED}logs/{run_id}-{str(ours)[:7]}"] = ours
            moves[logs] = theirs
        if (fetched := store.record_on_remote(run_id)) and fetched.home == "local":
            store.fetched_mark(run_id).parent.mkdir(parents=True, exist_ok=True)
            store.fetched_mark(run_id).write_text(str(difference.theirs))
        self.set_refs(moves | {store.run_ref(run_id): difference.theirs})

    def _set_aside(self, difference: Difference) -> dict[str, str | None]:
        ref = f"{UNPUSHED}runs/{difference.run_id}-{str(difference.ours)[:7]}"
        self._notice(
            f"{difference.run_id} has gone another way on {self.remote.name}. What this clone had "
            f"not pushed is kept at {ref}."
        )
        return {ref: difference.ours}

    def _follow_into_archive(self, difference: Difference) -> None:
        store, run_id, ours = self.store, difference.run_id, difference.ours
        folded = store.index.get(run_id)
        if folded is None or folded.tip is None or difference.record is None:
            return
        moves: dict[str, str | None] = {}
        if folded.tip not in self._repo.objects:
            self.fetch_archive(str(folded.month))
        if not self._repo.contains(folded.tip, ours) and difference.record.base is not None:
            if difference.home != "remote" or self._repo.contains(ours, folded.tip):
                return
            moves |= self._set_aside(difference)
        if (logs := self._repo.ref(store.log_ref(run_id))) not in (None, folded.logs):
            ref = store.own_index.archive_refs(str(folded.month))[1]
            moves[ref] = archive.pinning(
                self._repo, ref, [str(logs)], datetime.now(UTC), run_id
            ).new
        for ref in (store.log_ref(run_id), store.run_ref(run_id)):
            moves[ref] = None
            if ref.startswith(_BRANCHES):
                moves[f"refs/remotes/{store.remote}/{ref.removeprefix(_BRANCHES)}"] = None
        self.set_refs(moves)

    def set_refs(self, targets: dict[str, str | None]) -> None:
        updates = [Update(ref, self._repo.ref(ref), new) for ref, new in targets.items()]
        if updates := [update for update in updates if update.old != update.new]:
            self._refs.update(updates)
