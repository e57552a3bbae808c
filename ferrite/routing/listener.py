"""A listener: it sorts arrivals into requests, which it answers, and messages, for its intake."""

import asyncio
from collections.abc import Mapping
from contextlib import suppress
from typing import Protocol

from ferrite.contracts.lifetime import Check, Health, Part
from ferrite.contracts.messages import Event, wire_names
from ferrite.contracts.transport import Arrival, Listening, Transport, TransportError
from ferrite.contracts.writes import Parcel
from ferrite.dispatch.lanes import cancel, spawn_into
from ferrite.routing.requests import Responder
from ferrite.routing.wire import to_parcel

_REPLY_TIMEOUT = 10.0


class Types:
    """The classes that this host has handlers for, by wire name."""

    def __init__(self, handled: Mapping[str, type], default: type | None) -> None:
        self.get = handled.get
        self._default = wire_names(default)[0] if default else ""

    def named(self, parcel: Parcel) -> Parcel:
        return parcel if parcel.type else parcel._replace(type=self._default)


class Intake(Protocol):
    """Acknowledges each arrival once it is stored or handled."""

    #: While False, nothing new is begun. What is not acknowledged goes back at `close`.
    taking: bool

    def take(self, arrival: Arrival, parcel: Parcel) -> None: ...

    def check(self) -> Check | None:
        """What holds it up, if anything does."""

    async def drain(self) -> None: ...

    async def close(self) -> None: ...


class Listener(Part):
    def __init__(
        self,
        listening: Listening,
        transport: Transport,
        types: Types,
        intake: Intake,
        responder: Responder,
    ) -> None:
        self._listening = listening
        self._transport = transport
        self._types = types
        self._intake = intake
        self._responder = responder
        self._answering: set[asyncio.Task[None]] = set()

    async def start(self, consume: bool) -> None:
        if consume:
            self._intake.taking = True
            await self._transport.listen(self._listening, self._receive)

    def _receive(self, arrival: Arrival) -> None:
        # A stopping listener stays subscribed: if it left while it held messages, the next host
        # would be given later ones first.
        if not self._intake.taking:
            return
        packet = arrival.packet
        parcel = self._types.named(to_parcel(packet, self._listening.uri))
        if packet.reply_to:
            kind = self._types.get(parcel.type)
            # Other systems put reply_to on anything. A request from Ferrite also has an expiry.
            if not issubclass(kind, Event) if kind else parcel.expires_at is not None:
                spawn_into(self._answering, self._answer(arrival, packet.reply_to, parcel, kind))
                return
        self._intake.take(arrival, parcel)

    async def _answer(
        self, arrival: Arrival, reply_to: str, parcel: Parcel, kind: type | None
    ) -> None:
        if reply := await self._responder.answer(arrival.packet, parcel, kind):
            with suppress(TimeoutError, TransportError):  # The caller times out.
                async with asyncio.timeout(_REPLY_TIMEOUT):
                    await self._transport.reply(reply_to, reply)
        arrival.acknowledge()

    async def drain(self) -> None:
        self._intake.taking = False
        await self._intake.drain()
        if self._answering:
            await asyncio.wait(self._answering)

    async def close(self) -> None:
        self._intake.taking = False
        await cancel(list(self._answering))
        await self._intake.close()

    async def report(self, health: Health) -> None:
        if check := self._intake.check():
            health.checks[f"inbox of {self._listening.uri}"] = check
