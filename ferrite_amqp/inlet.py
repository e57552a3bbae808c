"""Consuming from one queue."""

import asyncio
from collections.abc import Callable

from aiormq import Channel
from aiormq.abc import AbstractConnection, ChannelFrame, DeliveredMessage
from aiormq.exceptions import ChannelAccessRefused
from pamqp.commands import Basic

from ferrite.contracts.transport import Arrival, Listening, Packet, TransportError
from ferrite.routing.amqp_names import sources
from ferrite_amqp.broker import Connection
from ferrite_amqp.frames import packet_of
from ferrite_amqp.links import Link, is_open
from ferrite_amqp.topology import Topology


class _Acknowledger:
    """Acknowledges a channel's deliveries once in each turn of the event loop."""

    def __init__(self, channel: Channel) -> None:
        self.channel = channel
        self.lost = False
        self._finished: list[int] = []
        # Every tag up to `_through` has been acknowledged, and so have those in `_beyond`.
        self._through = 0
        self._beyond: set[int] = set()

    @property
    def holds(self) -> bool:
        return not self.lost and is_open(self.channel)

    def add(self, tag: int) -> None:
        if not self._finished:
            asyncio.get_running_loop().call_soon(self.flush)
        self._finished.append(tag)

    def flush(self) -> None:
        tags, self._finished = self._finished, []
        if not tags or not self.holds:
            return
        self._beyond.update(tags)
        while self._through + 1 in self._beyond:
            self._through += 1
            self._beyond.remove(self._through)
        # One frame may cover many only where no unfinished delivery lies among them.
        frames = [Basic.Ack(tag) for tag in tags if tag > self._through]
        if covered := max((tag for tag in tags if tag <= self._through), default=0):
            frames.append(Basic.Ack(covered, multiple=True))
        self.channel.write_queue.put_nowait(ChannelFrame.marshall(self.channel.number, frames))


class _Arrival:
    __slots__ = ("_acknowledger", "_tag", "packet")

    def __init__(self, packet: Packet, tag: int, acknowledger: _Acknowledger) -> None:
        self.packet = packet
        self._tag = tag
        self._acknowledger = acknowledger

    @property
    def held(self) -> bool:
        return self._acknowledger.holds

    def acknowledge(self) -> None:
        self._acknowledger.add(self._tag)


class Inlet(Link):
    def __init__(
        self,
        listening: Listening,
        receive: Callable[[Arrival], None],
        connection: Connection,
        topology: Topology,
    ) -> None:
        self._listening = listening
        self._receive = receive
        self._topology = topology
        self._queue, self._exchanges = sources(listening)
        if listening.bind is None and not topology.declares:
            self._exchanges = ()  # Nobody asked for it, so it need not exist.
        self._acknowledger: _Acknowledger | None = None
        super().__init__(listening.uri, connection)

    async def declare(self, client: AbstractConnection) -> None:
        await self._topology.queue(client, self._queue)
        if self._listening.buries:
            await self._topology.dead_letters(client, self._queue)
        await self._bind(client)

    async def _bind(self, client: AbstractConnection) -> None:
        keys = (*self._listening.names, *self._listening.routing_keys)
        for exchange in self._exchanges:
            await self._topology.bind(client, self._queue, exchange, keys)

    async def prepare(self, channel: Channel) -> None:
        acknowledger = self._acknowledger = _Acknowledger(channel)
        names = frozenset(self._listening.names)

        async def receive(message: DeliveredMessage) -> None:
            # aiormq starts a task for each delivery, in order. Awaiting here could reorder them.
            tag = message.delivery_tag or 0
            self._receive(_Arrival(packet_of(message, names), tag, acknowledger))

        channel.on_consumer_cancel_callbacks.add(
            lambda _: self.reopen(channel, "it cancelled the consumer")
        )
        await channel.basic_qos(prefetch_count=self._listening.prefetch)
        try:
            await channel.basic_consume(self._queue, receive)
        except ChannelAccessRefused as error:
            broker = self.connection.broker.name
            raise TransportError(f"{broker} refused to let {self.name} be read: {error}") from None

    async def keep_up(self, client: AbstractConnection) -> None:
        # Deleting an exchange deletes its bindings, and the broker tells nobody.
        await self._bind(client)

    def lose(self) -> None:
        super().lose()
        if self._acknowledger is not None:
            self._acknowledger.flush()
            self._acknowledger.lost = True
