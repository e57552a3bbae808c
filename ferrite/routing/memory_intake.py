"""Handling arrivals in memory, in the handlers' own queues. The broker keeps them meanwhile."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence

from ferrite.contracts.dead_letters import Failure
from ferrite.contracts.envelope import Envelope
from ferrite.contracts.errors import EncodingError, NoHandlerError
from ferrite.contracts.lifetime import Check
from ferrite.contracts.messages import Query
from ferrite.contracts.transport import Arrival, Transport, TransportError
from ferrite.contracts.writes import Parcel
from ferrite.dispatch.chain import Endpoint
from ferrite.dispatch.dispatcher import Dispatcher
from ferrite.dispatch.lanes import cancel, spawn_into
from ferrite.dispatch.local import LocalDelivery
from ferrite.dispatch.outcomes import ABANDONED, DONE, Dead, Outcome, PutOff, expired, log, report
from ferrite.durability.parcels import Packer
from ferrite.routing.direct import Echoes
from ferrite.routing.listener import Types
from ferrite.routing.wire import (
    ATTEMPTS,
    ERROR,
    ERROR_TYPE,
    FAILED_HANDLER,
    HEADERS_LIMIT,
    TRACEBACK,
)


def unknown_type(name: str) -> NoHandlerError:
    if not name:
        return NoHandlerError(
            "The message has no `type` property. Have its sender set one, or give the listener "
            "a default_type=."
        )
    return NoHandlerError(f"No handler takes {name!r} as an event or a sent command.")


class Errand:
    """An arrival, acknowledged when the last of the things to be done with it has been."""

    __slots__ = ("arrival", "bury", "left", "wanted")

    def __init__(
        self,
        arrival: Arrival,
        wanted: Callable[[], bool],
        bury: Callable[[Arrival, Dead, str | None, int], Awaitable[None]] | None = None,
    ) -> None:
        self.arrival = arrival
        #: Whether the listener still begins work.
        self.wanted = wanted
        #: Without it, dead letters stay in memory.
        self.bury = bury
        self.left = 0

    def begin(
        self,
        dispatcher: Dispatcher,
        endpoints: Sequence[Endpoint],
        envelope: Envelope,
        expires_at: float | None,
    ) -> None:
        self.left = len(endpoints)
        for endpoint in endpoints:
            delivery = _Delivery(dispatcher.local, endpoint, envelope)
            delivery.errand, delivery.expires_at = self, expires_at
            dispatcher.local.join(delivery)

    def finish_one(self) -> None:
        self.left -= 1
        if not self.left:
            self.arrival.acknowledge()


class _Delivery(LocalDelivery):
    #: None once it is a dead letter in memory, whose replay is no longer the broker's concern.
    errand: Errand | None

    async def run(self) -> None:
        if (errand := self.errand) is None:
            return await super().run()
        queues = self.queues
        # Left unacknowledged, the message comes again, so there is nothing to record.
        outcome: Outcome = DONE
        try:
            if errand.arrival.held and errand.wanted():
                outcome = await self._attempt(errand)
        finally:
            queues.scheduler.finished(self, self.endpoint.lane)
            queues.settle(self, outcome)
            queues.active -= 1
            if not queues.active:
                queues.notify_settled()

    async def _attempt(self, errand: Errand) -> Outcome:
        queues, envelope, number = self.queues, self.envelope, self.failures + 1
        outcome: Outcome
        if self.expires_at is not None and self.expires_at <= queues.clock.time():
            outcome = expired()
        else:
            outcome = await queues.dispatcher.attempt(self.endpoint, envelope, number, number - 1)
        if outcome is ABANDONED:
            return PutOff(0) if errand.wanted() else DONE
        if isinstance(outcome, Dead):
            self.errand = None
            if errand.bury is not None:
                name = self.endpoint.name
                report(outcome, name, self.type_name, envelope.id, envelope.correlation_id)
                await errand.bury(errand.arrival, outcome, name, number)
                outcome = DONE
        elif outcome is not DONE:
            return outcome
        errand.finish_one()
        return outcome


class MemoryIntake:
    """The intake of a host with no store."""

    def __init__(
        self,
        uri: str,
        transport: Transport,
        dispatcher: Dispatcher,
        packer: Packer,
        types: Types,
        echoes: Echoes,
    ) -> None:
        self.taking = False
        self._uri = uri
        self._transport = transport
        self._dispatcher = dispatcher
        self._packer = packer
        self._types = types
        self._echoes = echoes
        self._burying: set[asyncio.Task[None]] = set()

    def take(self, arrival: Arrival, parcel: Parcel) -> None:
        if self._echoes and self._echoes.take(arrival.packet):
            return arrival.acknowledge()
        try:
            kind = self._types.get(parcel.type)
            if kind is None or issubclass(kind, Query):
                raise unknown_type(parcel.type)
            envelope = self._packer.unpack(parcel, kind)
        except (NoHandlerError, EncodingError) as error:
            spawn_into(self._burying, self._refuse(arrival, parcel, Dead(error)))
            return
        endpoints: Sequence[Endpoint] = self._dispatcher.registry[kind]
        # A dead letter that was moved back is for the subscriber that failed, and no other.
        if failed := arrival.packet.headers.get(FAILED_HANDLER):
            endpoints = [each for each in endpoints if each.name == failed] or endpoints
        errand = Errand(arrival, self._is_taking, self._bury)
        errand.begin(self._dispatcher, endpoints, envelope, parcel.expires_at)

    def _is_taking(self) -> bool:
        return self.taking

    async def _refuse(self, arrival: Arrival, parcel: Parcel, outcome: Dead) -> None:
        correlation_id = arrival.packet.correlation_id or parcel.message_id
        report(outcome, self._uri, parcel.type, parcel.message_id, correlation_id)
        await self._bury(arrival, outcome, None, 1)
        arrival.acknowledge()

    async def _bury(
        self, arrival: Arrival, outcome: Dead, handler: str | None, attempts: int
    ) -> None:
        failure, packet = Failure.of(outcome.error), arrival.packet
        fits = sum(len(f"{n}{v}".encode()) + 6 for n, v in packet.headers.items()) <= HEADERS_LIMIT
        headers = {
            # All must fit in one frame, or the broker closes the connection.
            **(packet.headers if fits else {}),
            ERROR_TYPE: failure.error_type,
            ERROR: failure.error,
            TRACEBACK: failure.traceback[-8_000:],
            ATTEMPTS: str(attempts),
        }
        if handler is not None:
            headers[FAILED_HANDLER] = handler
        while arrival.held:
            try:
                return await self._transport.bury(self._uri, packet._replace(headers=headers))
            except TransportError as error:
                log.error("A dead letter of %s was refused, and is kept: %s", self._uri, error)
                await asyncio.sleep(5)

    def check(self) -> Check | None:
        return None

    async def drain(self) -> None:
        if self._burying:
            await asyncio.wait(self._burying)

    async def close(self) -> None:
        await cancel(list(self._burying))
