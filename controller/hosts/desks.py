"""For work that is laid out as an attempt is, outside a controller: a chat, an eval, a person's."""

import contextlib
import threading

from sfg.catalog.manifest import Manifest
from sfg.controller.engine import processes, workspace
from sfg.controller.engine.home import Desk, repository_home
from sfg.gitstore import holders
from sfg.gitstore.files import still_there
from sfg.gitstore.records import Usage
from sfg.gitstore.repository import Repository


class NoLine:
    """A job's `Line`, where no model is called through it."""

    def __init__(self, stop: threading.Event) -> None:
        self.stop = stop

    def report(self, usage: Usage) -> None:
        """Nothing is spent."""

    def may_call(self) -> bool:
        return False


def never_in_place(manifest: Manifest) -> Manifest:
    """Such work keeps out of the user's checkout, even where runs do not."""
    return manifest.model_copy(update={"isolation": "worktree"})


def clear_abandoned(repo: Repository, names: str) -> None:
    """End and remove what dead processes left on the desks that the glob `names` matches.

    It must match no run's id, since a run's unfinished work is first salvaged.
    """
    home = repository_home(repo)
    for path in still_there(home, f"{names}/*/"):
        if not holders.is_alive(repo, path.name):
            desk = Desk(home, path.parent.name, path.name)
            processes.end_processes(desk.any_tag)
            with contextlib.suppress(OSError):  # Another process may be at it too.
                workspace.clear(repo, desk)
