"""Acting on the marks of purged and expired runs: in this clone, and on the remote."""

import contextlib
from collections.abc import Callable, Mapping

from sfg.catalog.text import listing
from sfg.gitstore import holders
from sfg.gitstore.codec import UnreadableRecordError
from sfg.gitstore.files import still_there
from sfg.gitstore.index_records import Mark
from sfg.gitstore.mirror import Mirror
from sfg.gitstore.refs import Refs, Update
from sfg.gitstore.retention import erased
from sfg.gitstore.retention.eraser import Dropped, Eraser
from sfg.gitstore.signing.seal import Keys
from sfg.gitstore.standing import UNPUSHED
from sfg.gitstore.store import Store

Moves = dict[str, str | None]
_BRANCHES = "refs/heads/"


def clear_remote(mirror: Mirror, index: str | None = None, *also: Update) -> None:
    """In one push, with `index` as the remote's next. The archives must have been fetched."""
    store = mirror.store
    if (index := index or store.on_remote(store.index.ref)) is None:
        return
    eraser = Eraser(store, store.index.at(index).marks())
    moves: Moves = {store.index.ref: index}
    moves |= eraser.moves(store.prefix, store.repo.refs(store.mirror) | {"meta/index": index})
    updates = [Update(ref, store.on_remote(ref), new) for ref, new in moves.items()]
    if any(update.old != update.new for update in updates):
        mirror.push([*updates, *(update for update in also if update.ref not in moves)])
        mirror.follow()


class Sweeper:
    """For this clone's refs. It is called after each fetch, and mostly has nothing to do."""

    def __init__(
        self, store: Store, refs: Refs, keys: Callable[[], Keys], notice: Callable[[str], None]
    ) -> None:
        self._store, self._repo, self._refs = store, store.repo, refs
        self._keys, self._notice = keys, notice
        self._stamp = store.repo.private_dir / "swept"
        self.expected: set[str] = set()
        """The runs that are being erased from here, which is no news."""

    def sweep(self, *, again: bool = False) -> list[str]:
        """Gives the runs of which nothing is to be kept here. With no new mark, only if `again`."""
        store = self._store
        local, shared = erased.indexes(store, "local"), erased.indexes(store, "remote")
        ids = [index.marks_id for index in (*local, *shared)]
        if not any(ids) or (not again and self._has_swept(ids)):
            return []
        theirs = erased.marks_in(shared)
        found = (erased.mark_of(store, name) for name in erased.marks_in(local) | theirs)
        marks = {mark.run: mark for mark in found if mark}
        due = {name: mark for name, mark in marks.items() if not self._is_in_use(mark)}
        doubted = self._doubted(theirs)
        own, common = Eraser(store, due), Eraser(store, theirs)
        moves = self._own_refs(own, common) | self._copies(common)
        moves |= self._set_aside({name: m for name, m in theirs.items() if name not in doubted})
        kept = [each for each in (*own.dropped, *common.dropped) if each.mark.run in doubted]
        moves |= {f"{UNPUSHED}{d.folder}/{d.mark.run}-{d.commit[:7]}": d.commit for d in kept}
        updates = [Update(ref, self._repo.ref(ref), new) for ref, new in moves.items()]
        if updates := [update for update in updates if update.old != update.new]:
            self._refs.update(updates, durable=True)
        self._forget_reflogs()
        self._tell(own.dropped, kept)
        if len(due) == len(marks):
            self._stamp.parent.mkdir(exist_ok=True)
            self._stamp.write_text(str(ids))
        return [name for name, mark in due.items() if mark.is_whole and name not in doubted]

    def _has_swept(self, ids: list[str | None]) -> bool:
        return self._stamp.is_file() and self._stamp.read_bytes() == str(ids).encode()

    def _is_in_use(self, mark: Mark) -> bool:
        """A holder first records what it has, and a retry may go on with a conversation."""
        store = self._store
        with contextlib.suppress(UnreadableRecordError):
            if store.live_tip(mark.run) and (run := store.record(mark.run)) and not run.ended:
                is_held = run.lease is not None and holders.is_alive(self._repo, run.lease.holder)
                return is_held or not mark.is_whole
        return False

    def _doubted(self, marks: Mapping[str, Mark]) -> set[str]:
        """Under a signing secret, those that anyone who can push may have written."""
        keys, indexes = self._keys(), erased.indexes(self._store, "remote")

        def is_sealed(mark: Mark) -> bool:
            files = (index.mark_file(mark.run) for index in indexes if index.mark(mark.run) == mark)
            return any(keys.check(content or b"") == "sealed" for content in files)

        return {name for name, mark in marks.items() if keys.current and not is_sealed(mark)}

    def _own_refs(self, own: Eraser, common: Eraser) -> Moves:
        store, refs = self._store, self._repo.refs(self._store.prefix)
        names = ("archive/", "meta/", "outbox/") if store.index.is_shared else ()
        shared = {name: refs.pop(name) for name in [*refs] if name.startswith(names)}
        shared.pop("meta/index", None)  # It only ever follows the remote's.
        return own.moves(store.prefix, refs) | common.moves(store.prefix, shared)

    def _copies(self, common: Eraser) -> Moves:
        """Deletes the copies of the remote's refs that no fetch renews. They return on demand."""
        store, folder = self._store, f"{self._store.mirror}archive/"
        stale = [
            *common.moves(store.mirror, _within("archive/", self._repo.refs(folder))),
            *(f"{store.mirror}{name}" for name in ("job", "wanted") if store.remote),
        ]
        if store.remote and store.prefix.startswith(_BRANCHES):
            stale += common.moves(self._tracking, self._repo.refs(self._tracking))
        return dict.fromkeys(stale)

    @property
    def _tracking(self) -> str:
        return f"refs/remotes/{self._store.remote}/{self._store.prefix.removeprefix(_BRANCHES)}"

    def _set_aside(self, marks: Mapping[str, Mark]) -> Moves:
        eraser, refs = Eraser(self._store, marks), self._repo.refs(UNPUSHED)
        gone = (n for n, tip in refs.items() if not eraser.target(n.rpartition("-")[0], tip))
        return dict.fromkeys(UNPUSHED + name for name in gone)

    def _forget_reflogs(self) -> None:
        """An index's or an archive's reflog would keep the history from before its rewrite."""
        logs = self._repo.common_dir / "logs"
        folders = (logs / f for f in (self._store.prefix, self._store.mirror, self._tracking))
        files = (f for folder in folders for f in still_there(folder, "**/*") if f.is_file())
        names = (file.relative_to(logs).as_posix() for file in files)
        if rewritten := [name for name in names if "/archive/" in name or "/meta/index" in name]:
            self._repo.git.call("reflog", "expire", "--expire=all", *rewritten, ok=(0, 255))

    def _tell(self, dropped: list[Dropped], kept: list[Dropped]) -> None:
        if doubted := sorted({each.mark.run for each in kept}):
            self._notice(
                f"{self._store.remote} has erased content of {listing(doubted)}, without the "
                f"signing secret's seal. This clone's copy is kept under {UNPUSHED}. To drop it "
                "too: `sfg purge RUN`."
            )
        purged = (d for d in dropped if (d.mark.loss, d.folder) == ("purged", "runs"))
        for name, commit in {d.mark.run: d.commit for d in purged}.items():
            if name not in (*doubted, *self.expected):
                self._notice(f"{name} has been purged. Its copy here ({commit[:12]}) is dropped.")


def _within(folder: str, refs: Mapping[str, str]) -> dict[str, str]:
    return {folder + name: tip for name, tip in refs.items()}
