"""Removing all that `$SFG_HOME` has of an erased run, even the files kept for a person to see."""

from collections.abc import Iterable

from sfg.controller.engine.home import Desk, repository_home
from sfg.controller.engine.workspace import worktrees_on
from sfg.gitstore import holders
from sfg.gitstore.files import remove, still_there
from sfg.gitstore.repository import Repository


def clear_all(repo: Repository, run_ids: Iterable[str]) -> None:
    home = repository_home(repo)
    for folder in (home / run_id for run_id in run_ids):
        desks = [Desk(home, folder.name, path.name) for path in still_there(folder, "*/")]
        if not any(holders.is_alive(repo, desk.holder) for desk in desks):
            for worktree in (each for desk in desks for each in worktrees_on(repo, desk)):
                worktree.remove()
            remove(folder)
