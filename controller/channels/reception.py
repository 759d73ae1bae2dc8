"""From a verified message to its place in a session's queue."""

import hashlib
from collections.abc import Callable
from contextlib import closing
from typing import Literal

from limits import RateLimitItemPerMinute
from limits.storage import MemoryStorage
from limits.strategies import FixedWindowRateLimiter

from sfg.catalog.connections_senders import canonical, is_allowed
from sfg.controller.agents import connections
from sfg.controller.agents.ledger import Ledger
from sfg.controller.channels.directory import Directory
from sfg.controller.channels.provider import Heard, Provider
from sfg.controller.engine.attempts.environment import known_secrets
from sfg.gitstore.sessions.reader import Sessions
from sfg.gitstore.sessions.records import Incoming
from sfg.reconcilers.turn.admission import MOST_MESSAGE_CHARACTERS

Fate = Literal["ok", "duplicate", "ignored"]
_RATE = RateLimitItemPerMinute(20)
_CUT = "\n[The rest is left out.]"


def digest(*names: str) -> str:
    """A provider's ids may be phone numbers, and these stand in the names of refs and files."""
    return hashlib.sha256("\0".join(names).encode()).hexdigest()[:20]


class Reception:
    """For any number of threads. `queued` is told of each session that has a new message."""

    def __init__(self, queued: Callable[[str], object]) -> None:
        self._limiter, self._queued = FixedWindowRateLimiter(MemoryStorage()), queued

    def take(self, directory: Directory, provider: Provider, heard: Heard) -> Fate:
        """What is `ok` is on the disk."""
        store, connection, sender = directory.store, provider.connection, canonical(heard.sender)
        if not self._limiter.hit(_RATE, connection.id, sender, heard.minute):
            return "ignored"
        agent = directory.agent(connection.id)
        if not (agent and agent.channel and is_allowed(sender, agent.channel.allow_from)):
            return "ignored"
        session_id = f"{agent.id}-{digest(connection.id, heard.thread)[:12]}"
        if Sessions(store).tip(session_id):
            ledger = Ledger.of(store, session_id)
        else:
            ledger = Ledger.begin(
                store,
                agent.id,
                source=connection.provider,
                author=sender,
                session_id=session_id,
                connection=connection.id,
            )
        with closing(ledger):
            known = known_secrets(store.repo, ledger.manifest).plus(connections.every_secret(store))
            text = known.text(heard.text)
            if len(text) > MOST_MESSAGE_CHARACTERS:
                text = text[: MOST_MESSAGE_CHARACTERS - len(_CUT)] + _CUT
            key = digest(connection.id, heard.id)
            incoming = Incoming(key=key, sender=sender, text=text, address=heard.address)
            if not ledger.receive(incoming):
                return "duplicate"
        self._queued(session_id)
        return "ok"
