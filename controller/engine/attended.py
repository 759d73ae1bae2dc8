"""A project, as the threads beside its controller see it: triggers, agents and the ingress."""

import threading
from collections.abc import Callable
from typing import NamedTuple

from sfg.gitstore.store import Store


class Attended(NamedTuple):
    open_store: Callable[[], Store]
    """A store for the calling thread alone, on the branch that is watched."""
    notice: Callable[[str], None]
    wake: Callable[[], None]
    """Has the controller look at the repository now."""
    leave: threading.Event
    """Set when the controller stops."""
