"""Result branches that may not have reached the remote, although their runs' ends have.

Git moves the refs of an atomic push one by one, so a remote that dies may keep only some. There, a
branch that never came looks like one that was merged and deleted. Only the pusher can tell them
apart, so it keeps a note from before the push until the remote has said that all went well.
"""

from collections.abc import Callable
from pathlib import Path

from sfg.gitstore.files import still_there
from sfg.gitstore.refs import Update
from sfg.gitstore.remote import Remote, RemoteError
from sfg.gitstore.store import Store


class OwedBranches:
    def __init__(self, store: Store, remote: Remote, notice: Callable[[str], None]) -> None:
        self._store, self._remote, self._notice = store, remote, notice
        self._folder = store.repo.private_dir / "owed-branches"

    def note(self, run_id: str, move: Update) -> None:
        self._folder.mkdir(exist_ok=True)
        (self._folder / run_id).write_text(f"{move.old or ''}:{move.new}")

    def forget(self, run_id: str) -> None:
        (self._folder / run_id).unlink(missing_ok=True)

    def settle(self) -> None:
        """For just after a fetch, while no other process of this clone can push."""
        for note in still_there(self._folder, "*"):
            try:
                self._push_if_missing(note)
            except RemoteError as error:
                self._notice(
                    f"The branch of {note.name} is still to be pushed. {error} Each sync tries "
                    f"again, until you delete {note}."
                )
            else:
                self.forget(note.name)

    def _push_if_missing(self, note: Path) -> None:
        old, _, new = note.read_text().partition(":")
        folded = self._store.index.get(note.name)
        run = self._store.record_on_remote(note.name) or (folded.run if folded else None)
        if run is None or not run.published or run.result != new:
            return
        ref = f"refs/heads/{run.branch}"
        is_merged = self._store.repo.contains(self._store.watched_tip_if_any(), new)
        if not is_merged and self._remote.tips(ref).get(ref, "") == old:
            self._remote.push([Update(ref, old or None, new)])
