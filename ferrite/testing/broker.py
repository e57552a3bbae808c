"""A broker in memory, for testing applications that meet at `amqp://` addresses."""

import asyncio
from collections import defaultdict, deque
from collections.abc import Callable, Mapping, Sequence
from contextvars import Context

from ferrite.contracts.clock import Duration, seconds
from ferrite.contracts.ids import new_id
from ferrite.contracts.lifetime import Check
from ferrite.contracts.transport import Arrival, Listening, Packet, Transport, UnroutableError
from ferrite.routing.amqp_names import dead_queue, parse, sources
from ferrite.wiring.host import Host


class InMemoryBroker:
    """Give each host `.transport(broker.transport())`. Messages cross as bytes, as they would."""

    def __init__(self) -> None:
        #: Every packet that was accepted, with the URI that it was sent to.
        self.sent: list[tuple[str, Packet]] = []
        self._queues: dict[str, _Queue] = defaultdict(_Queue)
        #: By exchange, pairs of a routing key's pattern and a queue.
        self._bindings: dict[str, set[tuple[str, str]]] = defaultdict(set)
        self._callers: dict[str, Callable[[Packet], None]] = {}

    def transport(self) -> Transport:
        return _Transport(self)

    def send(self, uri: str, packet: Packet) -> bool:
        """Send as another system would. False if no queue takes the packet."""
        kind, name = parse(uri)
        queues = {name}
        if kind == "exchange":
            words = (packet.type or "").split(".")
            queues = {q for key, q in self._bindings[name] if _matches(key.split("."), words)}
        for queue in sorted(queues):
            self._queues[queue].put(packet._replace(headers=dict(packet.headers)))
        return bool(queues)

    def waiting(self, uri: str) -> list[Packet]:
        """The packets in a queue that no listener has acknowledged, oldest first."""
        queue = self._queues[parse(uri)[1]]
        return [*(each.packet for each in queue.unacknowledged), *queue.ready]

    async def wait_until_settled(self, *hosts: Host, timeout: Duration = 30) -> None:
        """Return once these hosts have settled, and every queue with a listener is empty."""
        async with asyncio.timeout(seconds(timeout, "timeout")):
            while True:
                before = self._activity()
                for host in hosts:
                    await host.bus.wait_until_settled(None)
                if not any(queue.busy for queue in self._queues.values()):
                    if before == self._activity():
                        return
                else:
                    await asyncio.sleep(0.001)

    def _activity(self) -> int:
        return len(self.sent) + sum(queue.acknowledged for queue in self._queues.values())


def _matches(pattern: Sequence[str], words: Sequence[str]) -> bool:
    if not pattern:
        return not words
    if pattern[0] == "#":
        return any(_matches(pattern[1:], words[skip:]) for skip in range(len(words) + 1))
    return bool(words) and pattern[0] in ("*", words[0]) and _matches(pattern[1:], words[1:])


_Consumer = tuple[Listening, Callable[[Arrival], None]]


class _Queue:
    def __init__(self) -> None:
        self.ready: deque[Packet] = deque()
        self.unacknowledged: dict[_Arrival, None] = {}
        self.acknowledged = 0
        #: Only the first is given packets.
        self.consumers: list[_Consumer] = []

    @property
    def busy(self) -> bool:
        return bool(self.consumers and (self.ready or self.unacknowledged))

    def put(self, packet: Packet) -> None:
        self.ready.append(packet)
        self.stir()

    def stir(self) -> None:
        if self.consumers:
            asyncio.get_running_loop().call_soon(self._deliver, context=Context())

    def _deliver(self) -> None:
        for listening, receive in self.consumers[:1]:
            while self.ready and len(self.unacknowledged) < listening.prefetch:
                arrival = _Arrival(self.ready.popleft(), self)
                self.unacknowledged[arrival] = None
                receive(arrival)

    def leave(self, consumer: _Consumer) -> None:
        if self.consumers[0] is consumer:
            self.ready.extendleft(each.packet for each in reversed(self.unacknowledged))
            self.unacknowledged.clear()
        self.consumers.remove(consumer)
        self.stir()


class _Arrival:
    def __init__(self, packet: Packet, queue: _Queue) -> None:
        self.packet = packet
        self._queue = queue

    @property
    def held(self) -> bool:
        return self in self._queue.unacknowledged

    def acknowledge(self) -> None:
        if self.held:
            del self._queue.unacknowledged[self]
            self._queue.acknowledged += 1
            self._queue.stir()


class _Transport:
    scheme = "amqp"

    def __init__(self, broker: InMemoryBroker) -> None:
        self.reply_address = new_id()
        self._broker = broker
        self._names: list[str] = []
        self._consumers: list[tuple[_Queue, _Consumer]] = []

    def check_route(self, uri: str) -> None:
        parse(uri)

    def check_listener(self, listening: Listening) -> None:
        sources(listening)

    async def open(self, routes: Sequence[str], on_reply: Callable[[Packet], None] | None) -> None:
        self._names = [*routes]
        if on_reply is not None:
            self._broker._callers[self.reply_address] = on_reply

    async def listen(self, listening: Listening, receive: Callable[[Arrival], None]) -> None:
        name, exchanges = sources(listening)
        for exchange in exchanges:
            keys = (*listening.names, *listening.routing_keys)
            self._broker._bindings[exchange] |= {(key, name) for key in keys}
        queue, consumer = self._broker._queues[name], (listening, receive)
        self._names.append(f"listener on {listening.uri}")
        self._consumers.append((queue, consumer))
        queue.consumers.append(consumer)
        queue.stir()

    async def send(self, uri: str, packet: Packet, *, mandatory: bool) -> None:
        if not self._broker.send(uri, packet) and mandatory:
            raise UnroutableError.of(packet, uri)
        self._broker.sent.append((uri, packet))

    async def reply(self, reply_to: str, packet: Packet) -> None:
        if caller := self._broker._callers.get(reply_to):
            caller(packet)

    async def bury(self, uri: str, packet: Packet) -> None:
        self._broker._queues[dead_queue(parse(uri)[1])].put(packet)

    def checks(self) -> Mapping[str, Check]:
        return dict.fromkeys(self._names, Check(True, "in memory"))

    async def close(self) -> None:
        self._broker._callers.pop(self.reply_address, None)
        while self._consumers:
            queue, consumer = self._consumers.pop()
            queue.leave(consumer)
