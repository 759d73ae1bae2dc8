"""A conversation's tools, in its worker. A host's call only asks; the controller says what runs."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator
from typing import Any

from sfg.catalog import grants
from sfg.catalog.text import span
from sfg.controller.agents import wire
from sfg.controller.tools import registry
from sfg.controller.tools.tool import ServerGoneError, Tool, ToolContext, ToolError, fit_name
from sfg.controller.tools.toolbox import Offer, Result, Toolbox
from sfg.gitstore.sessions.records import Call

_SERVER_SECONDS = 1800


class GatedToolbox(Toolbox):
    def __init__(
        self,
        briefing: wire.Briefing,
        context: ToolContext,
        send: Callable[[wire.Report], None],
        ask: Callable[[Call], Awaitable[Result]],
    ) -> None:
        super().__init__({}, context)
        self._briefing, self._send, self._ask = briefing, send, ask
        self._local = {tool.name: tool for tool in registry.CODING if tool.name in briefing.builtin}
        """By grant. A server's tools join these once it has started."""
        self._started: set[str] = set()
        self._offered: dict[str, tuple[str, Offer]] = {}
        self._servers_by_grant: dict[str, str] = {}

    async def open(self) -> None:
        briefing = self._briefing
        for grant, tool in self._local.items():
            self._offer(grant, self._described(tool))
        for grant, offer in briefing.others.items():
            self._offer(grant, offer)
        for name, server in briefing.servers.items():
            for offer in await self._start(name) if server.known is None else server.known:
                if {"*", offer.name} & {*server.granted}:
                    self._servers_by_grant[grant := f"{name}.{offer.name}"] = name
                    self._offer(grant, offer._replace(name=f"{name}_{offer.name}"))

    def _described(self, tool: Tool) -> Offer:
        return Offer(tool.name, tool.description, tool.schema(self.context.stage))

    def _offer(self, grant: str, offer: Offer) -> None:
        name = fit_name(offer.name)
        while name in self._offered:
            name = fit_name(f"{name}_")
        self._offered[name] = grant, offer._replace(name=name)

    async def _start(self, name: str) -> list[Offer]:
        from sfg.controller.tools.remote import tools_of

        tools = await tools_of(name, self._briefing.servers[name].config)
        self._started.add(name)
        self._local |= {f"{name}.{tool.name}": tool for tool in tools}
        self._send(wire.Listed(name, offers := [self._described(tool) for tool in tools]))
        return offers

    def offers(self) -> Iterator[Offer]:
        return (offer for _, offer in self._offered.values())

    async def call(self, name: str, arguments: dict[str, Any]) -> Result:
        return await self._ask(Call(name=name, grant=self.grant_of(name), arguments=arguments))

    def grant_of(self, name: str) -> str:
        """Also of a tool that was not offered, so that the attempt is on record by its name."""
        if name in self._offered:
            return self._offered[name][0]
        prefix, _, rest = name.partition("_")
        if prefix in grants.OWN_PREFIXES:
            return grants.own_grant(rest)
        if prefix == "agent":
            return grants.sub_agent_grant(rest)
        server = next((s for s in self._briefing.servers if name.startswith(f"{s}_")), None)
        return f"{server}.{name[len(server) + 1 :]}" if server else grants.canonical(name)

    async def run(self, call: Call) -> Result:
        server = self._servers_by_grant.get(call.grant)
        try:
            if server is not None and server not in self._started:
                await self._start(server)
            if call.grant not in self._local:
                raise ToolError(f"There is no tool `{call.name}`.")
            given = self._local, call.grant, call.arguments, self.context
            async with asyncio.timeout(_SERVER_SECONDS if server else None):
                return Result(await asyncio.to_thread(registry.call, *given))
        except TimeoutError:
            return Result(f"{server} gave no answer in {span(_SERVER_SECONDS)}.", failed=True)
        except ServerGoneError as error:
            self._started -= {server}
            return Result(f"{error} The next call starts it again.", failed=True)
        except ToolError as error:
            return Result(str(error), failed=True)
