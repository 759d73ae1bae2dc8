"""A project's triggers, kept in the test's own process at the times that it names."""

import contextlib
import threading

from sfg.controller.engine.attended import Attended
from sfg.controller.sources.keeper import Keeper
from sfg.controller.sources.watcher import firer_for
from sfg.gitstore.repository import Repository
from sfg.gitstore.store import Store


@contextlib.contextmanager
def keeper_of(project):
    def open_store():
        return Store(Repository(project.path))

    with firer_for(Attended(open_store, [].append, bool, threading.Event())) as firer:
        firer.get_ready()
        yield Keeper(firer, [].append)


def tick(project, *moments):
    """As one controller, from its start to its end."""
    with keeper_of(project) as keeper:
        for moment in moments:
            keeper.tick(moment)
        return keeper.troubles
