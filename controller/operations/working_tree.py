"""What an MCP client sees of the catalog. It edits the working tree, and may propose too."""

from collections.abc import Mapping, Sequence
from typing import Any

from sfg.catalog import names
from sfg.catalog.catalog import Catalog
from sfg.catalog.text import listing
from sfg.catalog.tree import FileTree, UnreadableError
from sfg.controller.agents.caller import Caller
from sfg.controller.engine.machine.personal import THIS_MACHINE
from sfg.controller.operations.proposals import seen_by
from sfg.gitstore.store import Store
from sfg.gitstore.trees import CommitTree, WorkingTree


class Overlaid:
    """A tree with some files changed. None deletes one."""

    def __init__(self, tree: FileTree, changes: Mapping[str, bytes | None]) -> None:
        self._tree, self._changes = tree, changes

    def paths(self) -> Sequence[str]:
        every = dict.fromkeys([*self._tree.paths(), *self._changes])
        return [path for path in every if self._changes.get(path, b"") is not None]

    def read(self, path: str) -> bytes | None:
        return self._changes[path] if path in self._changes else self._tree.read(path)


def seen_in(caller: Caller) -> tuple[Catalog, dict[str, Any]]:
    """The working tree, with the proposal's version of each file that is not edited there."""
    repo, tip = caller.store.repo, caller.store.watched_tip_if_any()
    here, proposed, commit = WorkingTree(repo), {}, tip and seen_by(caller)
    if tip and commit and commit != tip:
        watched, proposal = CommitTree(repo, tip), CommitTree(repo, commit)
        changed = repo.git.fields("diff-tree", "-r", "-z", "--name-only", tip, commit)
        proposed = {p: proposal.read(p) for p in changed if not _differs(p, here, watched)}
    which = {"commit": commit, "with_proposal": bool(proposed), "with_working_tree": True}
    return Catalog(Overlaid(here, proposed), THIS_MACHINE), which | caveat(caller.store)


def caveat(store: Store) -> dict[str, str]:
    """That a run would not use what the working tree has, if that is so."""
    if store.repo.checkout is None or (tip := store.watched_tip_if_any()) is None:
        return {}
    here, watched = WorkingTree(store.repo), CommitTree(store.repo, tip)
    every = filter(names.is_yaml, sorted({*here.paths(), *watched.paths()}))
    if not (edited := [path for path in every if _differs(path, here, watched)]):
        return {}
    fix = "Commit and push" if store.remote else "Commit"
    return {
        "caveat": f"Runs use the watched branch, from which the working tree differs in "
        f"{listing(edited, 5)}. {fix} there what a run should use."
    }


def _differs(path: str, one: FileTree, other: FileTree) -> bool:
    """Not in its line ends, which a checkout may change."""
    try:
        ours, theirs = ((tree.read(path) or b"").splitlines() for tree in (one, other))
    except UnreadableError:
        return False
    return ours != theirs
