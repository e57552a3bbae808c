"""Remote `invoke`: the caller's side and the handler's."""

import asyncio
import copy
import time
from typing import Any

from ferrite.contracts.dead_letters import Failure
from ferrite.contracts.envelope import Envelope
from ferrite.contracts.errors import NoHandlerError
from ferrite.contracts.ids import new_id
from ferrite.contracts.messages import Command, reply_type, wire_names
from ferrite.contracts.store import MessageStore
from ferrite.contracts.transport import Packet, RemoteError, RemoteTimeoutError
from ferrite.contracts.writes import Parcel, SaveRecord
from ferrite.dispatch.chain import Endpoint
from ferrite.dispatch.dispatcher import Dispatcher
from ferrite.dispatch.outcomes import about, log
from ferrite.dispatch.scope import scope_of
from ferrite.dispatch.shield import cancelling
from ferrite.durability.parcels import Packer
from ferrite.durability.records import read_record
from ferrite.routing.routes import Route, Transports
from ferrite.routing.wire import CAUSATION, ERROR, ERROR_TYPE, to_packet

# Seconds past a request's expiry for which its reply is kept, in case clocks differ.
_MARGIN = 3600.0


class Caller:
    """Invokes one routed type of command or query."""

    def __init__(self, route: Route, packer: Packer, transports: Transports) -> None:
        self._route = route
        self._packer = packer
        self._awaited = transports.awaited
        self._reply_type = reply_type(route.kind)
        transports.asking.append(route.transport)

    async def __call__(self, envelope: Envelope) -> Any:
        route, now = self._route, time.time()
        parcel = self._packer.pack(envelope, now)._replace(expires_at=now + route.timeout)
        request = to_packet(parcel, route.transport.reply_address)
        awaited = self._awaited[envelope.id] = asyncio.get_running_loop().create_future()
        try:
            async with asyncio.timeout(route.timeout):
                await route.transport.send(route.uri, request, mandatory=True)
                reply = await awaited
        except TimeoutError:
            raise RemoteTimeoutError(
                f"{route.uri} did not reply to {route.kind.__name__} within {route.timeout:g} s, "
                f"so its handler may or may not have run.{route.trouble()}"
            ) from None
        finally:
            del self._awaited[envelope.id]
        if ERROR_TYPE in reply.headers:
            raise RemoteError(reply.headers[ERROR_TYPE], reply.headers.get(ERROR, ""))
        return self._packer.decode(reply.body, self._reply_type, reply.content_type)


class Responder:
    """Runs a request as `invoke` would, and makes a packet of whatever comes of it."""

    def __init__(self, dispatcher: Dispatcher, packer: Packer, store: MessageStore | None) -> None:
        self._dispatcher = dispatcher
        self._packer = packer
        self._store = store

    async def answer(self, request: Packet, parcel: Parcel, kind: type | None) -> Packet | None:
        extra = about(parcel.message_id, parcel.type, request.correlation_id)
        if parcel.expires_at is not None and parcel.expires_at <= time.time():
            text = "Dropped the request %r, id %r, whose caller has stopped waiting"
            log.warning(text, parcel.type, parcel.message_id, extra=extra)
            return None
        body, headers = b"null", {CAUSATION: parcel.message_id}
        try:
            if kind is None:
                raise NoHandlerError(f"No handler takes {parcel.type!r}.")
            envelope = self._packer.unpack(parcel, kind)
            body = await self._dispatcher.invoke(self._replying(kind, parcel), envelope, None)
        except (Exception, asyncio.CancelledError) as error:
            if cancelling():
                raise
            text = "The request %r, id %r, failed"
            log.warning(text, parcel.type, parcel.message_id, exc_info=error, extra=extra)
            failure = Failure.of(error)
            headers |= {ERROR_TYPE: failure.error_type, ERROR: failure.error}
        content_type = self._packer.writer.content_type
        return Packet(body, None, new_id(), request.correlation_id, content_type, headers)

    def _replying(self, kind: type, parcel: Parcel) -> Endpoint:
        """The handler's endpoint, changed to give the reply's bytes.

        Encoding inside the attempt means that a reply that cannot be sent commits nothing.
        """
        endpoint = copy.copy(self._dispatcher.registry.only(kind))
        chain, store = endpoint.chain, self._store if issubclass(kind, Command) else None
        record = ("ferrite.replies", f"{wire_names(kind)[0]} {parcel.message_id}")

        async def reply(envelope: Envelope) -> bytes:
            # A request comes again if the connection is lost before it is acknowledged. Its reply
            # commits with its effects, so the second time it gets that reply and has none.
            if store is not None and (earlier := await read_record(store, *record)):
                return earlier.body
            body = self._packer.encode(await chain(envelope), reply_type(kind))
            if store is not None:
                left = store.inbox_retention
                if parcel.expires_at is not None:
                    left = min(left, parcel.expires_at - time.time() + _MARGIN)
                until = self._dispatcher.clock.time() + left
                scope_of(envelope).writes.append(SaveRecord(*record, 0, "sent", body, until))
            return body

        endpoint.chain = reply
        return endpoint
