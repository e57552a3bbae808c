"""Routes, and the transports that they leave by."""

import asyncio
from collections.abc import Mapping, Sequence
from contextlib import AsyncExitStack
from dataclasses import dataclass

from ferrite.contracts.lifetime import Health, Part
from ferrite.contracts.messages import Event
from ferrite.contracts.transport import Packet, Transport
from ferrite.dispatch.retry import Retry
from ferrite.routing.wire import CAUSATION


@dataclass(frozen=True, eq=False)
class Route:
    """Where one type of message goes. An event's route takes its subclasses too."""

    kind: type
    uri: str
    transport: Transport
    #: Whether a message that no queue takes is a failure.
    mandatory: bool
    retry: tuple[Retry, ...]
    #: Seconds that a caller waits for a reply or, with no store, for the broker's confirm.
    timeout: float

    async def send(self, packet: Packet) -> None:
        await self.transport.send(self.uri, packet, mandatory=self.mandatory)

    def trouble(self) -> str:
        """What the transport knows to be wrong with this route, to end an error's text."""
        check = self.transport.checks().get(self.uri)
        return "" if check is None or check.ok else f" {check.detail}"


class Routes(dict[type, Sequence[Route]]):
    """By message type, one route for each URI: the one declared for the nearest class."""

    def __init__(self, declared: Sequence[Route]) -> None:
        self.declared = declared

    def __missing__(self, kind: type) -> Sequence[Route]:
        found: dict[str, Route] = {}
        for base in kind.__mro__ if issubclass(kind, Event) else (kind,):
            for route in self.declared:
                if route.kind is base:
                    found.setdefault(route.uri, route)
        routes = self[kind] = tuple(found.values())
        return routes


class Transports(Part):
    def __init__(self, transports: Mapping[str, Transport], routes: Routes) -> None:
        self._transports = tuple(transports.values())
        self._routes = routes
        #: The transports that carry requests.
        self.asking: list[Transport] = []
        #: By a request's id, where its reply is awaited.
        self.awaited: dict[str, asyncio.Future[Packet]] = {}
        #: The worker starts with the store, and so may have deliveries to relay before this is set.
        self.opened = asyncio.Event()
        self._closing = AsyncExitStack()

    async def start(self, consume: bool) -> None:
        for transport in self._transports:
            uris = {r.uri: None for r in self._routes.declared if r.transport is transport}
            await transport.open(list(uris), self._on_reply if transport in self.asking else None)
            self._closing.push_async_callback(transport.close)
        self.opened.set()

    def _on_reply(self, packet: Packet) -> None:
        # Another system may echo only the correlation id, which by default is the request's id.
        reply = self.awaited.get(packet.headers.get(CAUSATION) or packet.correlation_id or "")
        if reply is not None and not reply.done():
            reply.set_result(packet)

    async def close(self) -> None:
        self.opened = asyncio.Event()
        await self._closing.aclose()

    async def report(self, health: Health) -> None:
        for transport in self._transports:
            health.checks |= transport.checks()
