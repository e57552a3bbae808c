"""The outbox of a host with no store: the sender itself waits for the broker's confirm."""

import asyncio
from collections import Counter, OrderedDict, defaultdict
from collections.abc import Sequence
from typing import NoReturn

from ferrite.contracts.envelope import Envelope
from ferrite.contracts.errors import WiringError
from ferrite.contracts.messages import Event
from ferrite.contracts.transaction import Transaction
from ferrite.contracts.transport import Packet, TransportError
from ferrite.contracts.writes import Write
from ferrite.dispatch.dispatcher import Dispatcher, no_store
from ferrite.dispatch.lanes import in_background
from ferrite.durability.parcels import Packer
from ferrite.routing.routes import Route, Routes
from ferrite.routing.wire import to_packet

_MOST_ECHOES = 10_000


class Echoes(OrderedDict[tuple[str | None, str | None], None]):
    """In place of an inbox: the latest events, by id and type, that were handled here as well as
    routed, in case they come back."""

    def expect(self, packet: Packet) -> None:
        self[packet.message_id, packet.type] = None
        if len(self) > _MOST_ECHOES:
            self.popitem(last=False)

    def take(self, packet: Packet) -> bool:
        return self.pop((packet.message_id, packet.type), True) is None


class DirectOutbox:
    def __init__(
        self, dispatcher: Dispatcher, packer: Packer, routes: Routes, echoes: Echoes
    ) -> None:
        self._echoes = echoes
        self._dispatcher = dispatcher
        self._packer = packer
        self._routes = routes

    async def check(self, envelope: Envelope) -> None:
        if self._routes[type(envelope.message)]:
            self._packet(envelope)
        else:
            self._dispatcher.require_destinations((envelope,))

    def _packet(self, envelope: Envelope) -> Packet:
        """Packed when first checked, so that later changes to the object are not sent."""
        packet: Packet | None = vars(envelope).get("_packet")
        if packet is None:
            now = self._dispatcher.clock.time()
            if envelope.options.due(now) is not None:
                raise WiringError(
                    f"{type(envelope.message).__name__} is routed, so delaying it needs a message "
                    "store to wait in. Add .message_store(...), or drop delay= and at=."
                )
            packet = vars(envelope)["_packet"] = to_packet(self._packer.pack(envelope, now))
        return packet

    async def commit(
        self, envelopes: Sequence[Envelope], writes: Sequence[Write], within: Transaction | None
    ) -> None:
        # Lines leave side by side. Within one, each packet waits for the confirm of the last.
        lines: dict[object, list[tuple[Route, Packet]]] = defaultdict(list)
        also_local = []
        for envelope in envelopes:
            kind = type(envelope.message)
            for route in self._routes[kind]:
                lines[route.uri, envelope.key or envelope].append((route, self._packet(envelope)))
            if self._routes[kind] and self._dispatcher.registry[kind] and issubclass(kind, Event):
                also_local.append(self._packet(envelope))
                self._echoes.expect(also_local[-1])  # Now, since it may outrun its confirm.
        try:
            await _send_all(list(lines.values()))
        except BaseException:
            for packet in also_local:  # The local subscribers will not get these.
                self._echoes.take(packet)
            raise

    async def join(self, handle: object) -> NoReturn:
        raise no_store()

    async def commit_within(self, envelope: Envelope, handle: object) -> None:
        await self.join(handle)

    async def pending(self) -> Counter[str]:
        return Counter()


async def _send_all(lines: Sequence[Sequence[tuple[Route, Packet]]]) -> None:
    if len(lines) == 1:
        await _send(lines[0])
    elif lines:
        for error in await asyncio.gather(*map(_send, lines), return_exceptions=True):
            if error is not None:
                raise error


async def _send(line: Sequence[tuple[Route, Packet]]) -> None:
    for route, packet in line:
        try:
            # Background work waits an outage out, which uses none of its attempts.
            async with asyncio.timeout(None if in_background.get() else route.timeout):
                await route.send(packet)
        except TimeoutError:
            raise TransportError(
                f"{route.uri} did not confirm {packet.type} within {route.timeout:g} s, so it may "
                f"or may not arrive.{route.trouble()} With .message_store(...), sending "
                "does not wait for the broker."
            ) from None
