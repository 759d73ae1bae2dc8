"""Which agent a web chat's link leads to."""

import threading
from collections import defaultdict
from collections.abc import Iterator

from sfg.catalog.agent import Agent
from sfg.catalog.text import listing
from sfg.controller.engine.attended import Attended
from sfg.controller.ingress.chat_guard import ChatError
from sfg.gitstore.definitions import Definitions
from sfg.gitstore.store import Store


class Links:
    """By the watched branch as it is at each request, so a chat closes at once."""

    def __init__(self, project: Attended) -> None:
        self._notice, self._lock = project.notice, threading.Lock()
        self._tip: str | None = None
        self._agents: dict[str, Agent] = {}

    def agent_at(self, store: Store, slug: str) -> Agent:
        with self._lock:
            if (tip := store.watched_tip_if_any()) != self._tip:
                self._agents = dict(self._read(Definitions(store.repo, tip))) if tip else {}
                self._tip = tip
            if slug not in self._agents:
                raise ChatError("unavailable", "This chat is not available.")
            return self._agents[slug]

    def _read(self, definitions: Definitions) -> Iterator[tuple[str, Agent]]:
        by_slug = defaultdict(list)
        for agent_id in definitions.ids():
            live = definitions.get(agent_id).live
            if live and live.agent.enabled and (chat := live.agent.web_chat).enabled and chat.slug:
                by_slug[chat.slug].append(live.agent)
        for slug, agents in by_slug.items():
            if len(agents) == 1:
                yield slug, agents[0]
            else:
                names = listing([agent.id for agent in agents])
                self._notice(
                    f"{names} share a `web_chat.slug`, so it is closed. Give each its own."
                )
