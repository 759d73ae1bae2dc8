"""Sending a turn's reply to its channel, as far as the turn reconciler allows just now."""

import threading
from contextlib import closing
from datetime import UTC, datetime

from sfg.catalog.agent_codes import AgentError, Code
from sfg.controller.agents import settings
from sfg.controller.agents.ledger import Ledger
from sfg.controller.channels.directory import Directory
from sfg.controller.channels.provider import Part, Provider
from sfg.controller.channels.splitting import next_part
from sfg.gitstore.holders import Holder
from sfg.gitstore.sessions.records import Turn
from sfg.gitstore.store import Store
from sfg.reconcilers.turn import messages as m
from sfg.reconcilers.turn.delivery import is_due


def deliver(
    store: Store, session_id: str, number: int, leave: threading.Event | None = None
) -> Turn:
    """Where the connection or its secret is lacking this raises, and the reply stays pending."""
    with closing(Ledger.of(store, session_id)) as ledger, closing(Holder(store.repo)) as holder:
        turn = ledger.post(number, None)
        if not (turn.delivery and is_due(turn.delivery, datetime.now(UTC))):
            return turn
        provider = _prepared(ledger)
        incoming = ledger.sessions.incoming(ledger.stored, str(turn.incoming))
        while not (leave and leave.is_set()):
            turn = ledger.post(number, m.Sending(), holder.lease)
            if (delivery := turn.delivery) is None or delivery.lease != holder.lease:
                break
            text, used = next_part(turn.unsent, provider.limit, provider.size)
            part = Part(text, incoming.address, f"{incoming.key}-{delivery.sent}", delivery.tries)
            turn = ledger.post(number, provider.send(part) or m.Sent(used), holder.lease)
        return turn


def order(store: Store, session_id: str, number: int | None, word: m.Ordered) -> Turn:
    """Without a number, it is the session's one undelivered reply that is meant."""
    if settings.is_in_a_stage():
        raise AgentError(Code.APPROVAL_FORBIDDEN, "Only a person can decide about a reply.")
    with closing(Ledger.of(store, session_id)) as ledger:
        owed = ledger.state.session.owed
        if number not in owed and (number or len(owed) != 1):
            which = " or ".join(f"--turn {each}" for each in owed)
            fix = f"Choose an undelivered reply: {which}" if owed else "Every reply is delivered."
            raise AgentError(Code.INVALID, fix)
        if word.what == "resend":
            _prepared(ledger)  # First, so that an order which fails leaves nothing pending.
        turn = ledger.post(number or owed[0], word)
    return deliver(store, session_id, turn.number)


def _prepared(ledger: Ledger) -> Provider:
    session = ledger.state.session
    provider = Directory(ledger.store).provider(str(session.connection))
    if provider.connection.provider != session.source:
        message = f"`{session.connection}` is no longer a {session.source} connection."
        raise AgentError(Code.UNBOUND, message)
    provider.prepare()
    return provider
