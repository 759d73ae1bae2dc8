"""For work that is laid out as an attempt is, outside a controller: a chat, an eval, a person's."""

import threading

from sfg.catalog.manifest import Manifest
from sfg.gitstore.records import Usage


class NoLine:
    """A job's `Line`, where no model is called through it."""

    def __init__(self, stop: threading.Event) -> None:
        self.stop = stop

    def report(self, usage: Usage) -> None:
        """Nothing is spent."""

    def may_call(self, deadline: float) -> bool:
        return False


def never_in_place(manifest: Manifest) -> Manifest:
    """Such work keeps out of the user's checkout, even where runs do not."""
    return manifest.model_copy(update={"isolation": "worktree"})
