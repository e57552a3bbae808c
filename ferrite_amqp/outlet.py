"""Publishing to one exchange or queue: pipelined, persistent and confirmed."""

import asyncio
import re
import time
from collections.abc import Awaitable, Callable

from aiormq import Channel, exceptions
from aiormq.abc import AbstractConnection, DeliveredMessage

from ferrite.contracts.lifetime import Check
from ferrite.contracts.transport import Packet, TransportError, UnroutableError
from ferrite_amqp.broker import TIMEOUT, Connection
from ferrite_amqp.frames import packet_of
from ferrite_amqp.links import Link
from ferrite_amqp.publisher import Publisher

#: Replies come straight to the channel that sent the request, with no queue to declare.
DIRECT_REPLY_TO = "amq.rabbitmq.reply-to"


class Outlet(Link):
    def __init__(
        self,
        name: str,
        connection: Connection,
        exchange: str,
        declare: Callable[[AbstractConnection], Awaitable[None]] | None = None,
        on_reply: Callable[[Packet], None] | None = None,
    ) -> None:
        self._exchange = exchange
        self._declare = declare
        self._on_reply = on_reply
        # The ids in flight, each with what its repeats wait on.
        self._in_flight: dict[str | None, asyncio.Event | None] = {}
        self._refusing = False
        # When the first publish since the last confirm was made.
        self._unconfirmed_since: float | None = None
        super().__init__(name, connection)

    async def declare(self, client: AbstractConnection) -> None:
        if self._declare is not None:
            await self._declare(client)

    async def prepare(self, channel: Channel) -> None:
        self._publisher, self._unconfirmed_since = Publisher(channel), None
        if (on_reply := self._on_reply) is not None:

            async def receive(message: DeliveredMessage) -> None:
                on_reply(packet_of(message))

            await channel.basic_consume(DIRECT_REPLY_TO, receive, no_ack=True)

    async def publish(self, routing_key: str, packet: Packet, mandatory: bool) -> None:
        # Returns are matched by id, so with one id in flight twice the wrong publish could fail.
        in_flight, id = self._in_flight, packet.message_id
        while id in in_flight:
            turn = in_flight[id] = in_flight[id] or asyncio.Event()
            await turn.wait()
        in_flight[id] = None
        try:
            await self._publish(routing_key, packet, mandatory)
        finally:
            if waiting := in_flight.pop(id):
                waiting.set()

    async def _publish(self, routing_key: str, packet: Packet, mandatory: bool) -> None:
        # A queue that was deleted is made again before a message for it counts as unroutable.
        may_reopen = not self._exchange
        while True:
            while (channel := self.channel) is None:
                await self.up.wait()
            if self.connection.is_blocked:
                # What is written now would only pile up, and be sent again after its deadline.
                await asyncio.sleep(0.25)
                continue
            self._unconfirmed_since = self._unconfirmed_since or time.monotonic()
            try:
                await self._publisher.publish(self._exchange, routing_key, packet, mandatory)
                self._refusing, self._unconfirmed_since = False, None
                return
            except exceptions.PublishError:
                self._unconfirmed_since = None
                if not may_reopen:
                    raise UnroutableError.of(packet, self.name) from None
                may_reopen = False
                self.reopen(channel, "its queue was deleted")
            except exceptions.DeliveryError:  # A nack: the queue is full, or has no leader.
                self._refusing = True
                await asyncio.sleep(0.25)
            except ValueError as error:
                raise TransportError(f"{packet.type} cannot be sent: {error}") from None
            except ConnectionError as failure:
                # The channel took every publish in flight with it. Only the culprit may fail.
                limit = re.search(r"larger than (?:configured )?max size (\d+)", str(failure))
                if limit and len(packet.body) > int(limit[1]):
                    raise TransportError(
                        f"{packet.type} has {len(packet.body):,} bytes, but the broker takes only "
                        f"{int(limit[1]):,}. Raise its max_message_size, or send less."
                    ) from None
                self.reopen(channel, "the connection was lost")
                await asyncio.sleep(0)

    def health(self) -> Check:
        broker = self.connection.broker.name
        if self.check.ok and self.connection.is_blocked:
            return Check(False, f"{broker} has blocked publishing, being short of memory or disk.")
        if self.check.ok and self._refusing and self._in_flight:
            return Check(False, f"{broker} is refusing messages. Is the queue full?")
        since = self._unconfirmed_since
        if self.check.ok and self._in_flight and since and time.monotonic() > since + TIMEOUT:
            return Check(False, f"{broker} is not confirming messages.")
        return self.check
