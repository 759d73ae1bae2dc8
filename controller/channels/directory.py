"""Each connection's provider, and the agent that it serves."""

from sfg.catalog.agent import Agent
from sfg.catalog.agent_codes import AgentError, Code
from sfg.controller.agents import connections
from sfg.controller.channels.agentmail import AgentMail
from sfg.controller.channels.demand import agents_with_channels
from sfg.controller.channels.imessage import IMessage
from sfg.controller.channels.provider import Provider
from sfg.controller.channels.slack import Slack
from sfg.controller.channels.telegram import Telegram
from sfg.gitstore.store import Store

_PROVIDERS: dict[str, type[Provider]] = {
    "slack": Slack,
    "telegram": Telegram,
    "agentmail": AgentMail,
    "imessage": IMessage,
}


class Directory:
    """The connections as they are now, for one thread."""

    def __init__(self, store: Store, served: list[tuple[str, Agent]] | None = None) -> None:
        self.store, self._file, self._served = store, connections.load(store), served

    def provider(self, name: str) -> Provider:
        found = self._file.get(name)
        if found is None or not found.enabled or found.provider not in _PROVIDERS:
            message = f"connections.yaml has no enabled channel `{name}`. Add it, or enable it."
            raise AgentError(Code.UNBOUND, message)
        return _PROVIDERS[found.provider](found, self._file)

    def agent(self, name: str) -> Agent | None:
        """If two agents claim the connection, neither is served: either could be the mistake."""
        outlet = self._file.outlet(name)
        served = self._served or agents_with_channels(self.store)
        claims = [claim for claim in served if self._file.outlet(claim[0]) == outlet]
        if len(claims) > 1:
            both = " and ".join(agent.id for _, agent in claims)
            message = f"`{name}` can serve one agent, and {both} have it. Disable one."
            raise AgentError(Code.CHANNEL_IN_USE, message)
        return next((agent for own, agent in claims if own == name), None)
