"""Ending and removing what dead processes, and erased runs, have left under `$SFG_HOME`."""

import contextlib
from collections.abc import Container, Iterable, Iterator
from pathlib import Path

from sfg.controller.engine.attempts import processes, workspace
from sfg.controller.engine.machine.home import Desk, repository_home
from sfg.gitstore import holders
from sfg.gitstore.files import remove, still_there
from sfg.gitstore.repository import Repository
from sfg.gitstore.worktree import vanished


def _desks(home: Path, names: str) -> Iterator[Desk]:
    return (Desk(home, path.parent.name, path.name) for path in still_there(home, f"{names}/*/"))


def clear_runs(repo: Repository, at_rest: Container[str], others: Container[str] = ()) -> None:
    """End what dead controllers left running, and clear the runs that have nothing to salvage."""
    for desk in _desks(repository_home(repo), "*"):
        is_a_run = desk.run_id in at_rest or desk.run_id in others
        if is_a_run and not holders.is_alive(repo, desk.holder):
            processes.end_processes(desk.any_tag)
            if desk.run_id in at_rest:
                workspace.clear(repo, desk)
    for entry in vanished(repo):
        if (holder := workspace.holder_in(entry.name)) and not holders.is_alive(repo, holder):
            remove(entry)


def clear_desks(repo: Repository, names: str, home: Path | None = None) -> None:
    """Those of dead processes, among the desks that the glob `names` matches.

    It must match none of a controller's, since a run's unfinished work is first salvaged.
    """
    for desk in _desks(home or repository_home(repo), names):
        if not holders.is_alive(repo, desk.holder):
            processes.end_processes(desk.any_tag)
            with contextlib.suppress(OSError):  # Another process may be at it too.
                workspace.clear(repo, desk)


def clear_erased(repo: Repository, run_ids: Iterable[str]) -> None:
    """All of them, even the files that were kept for a person to see."""
    home = repository_home(repo)
    for run_id in run_ids:
        desks = [Desk(home, run_id, path.name) for path in still_there(home / run_id, "*/")]
        if not any(holders.is_alive(repo, desk.holder) for desk in desks):
            for worktree in (each for desk in desks for each in workspace.worktrees_on(repo, desk)):
                worktree.remove()
            remove(home / run_id)
