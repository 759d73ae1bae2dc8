"""Most agents have no channel, and should not pay for importing the providers' clients."""

from contextlib import suppress

from sfg.catalog.agent import Agent
from sfg.catalog.agent_codes import AgentError
from sfg.gitstore.definitions import Definitions
from sfg.gitstore.sessions.reader import Sessions
from sfg.gitstore.store import Store


def agents_with_channels(store: Store) -> list[tuple[str, Agent]]:
    """The enabled ones, each after its connection's id."""
    found = []
    if tip := store.watched_tip_if_any():
        definitions = Definitions(store.repo, tip)
        for agent_id in (name for name in definitions.ids() if definitions.blob_of(name)):
            with suppress(AgentError):
                if (agent := definitions.live(agent_id).agent).enabled and agent.channel:
                    found.append((agent.channel.connection_id, agent))
    return found


def has_work(store: Store) -> bool:
    """A reply is still owed after its agent has lost its channel, or was disabled."""
    return bool(agents_with_channels(store)) or any(
        session.owed for session in Sessions(store).listed().sessions
    )
