"""`AmqpTransport`."""

import asyncio
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from ssl import SSLContext
from typing import Any

from ferrite.contracts.lifetime import Check
from ferrite.contracts.transport import Arrival, Listening, Packet, TransportError
from ferrite.routing.amqp_names import dead_queue, parse, sources
from ferrite_amqp.broker import Broker, Connection
from ferrite_amqp.inlet import Inlet
from ferrite_amqp.outlet import DIRECT_REPLY_TO, Outlet
from ferrite_amqp.topology import Topology


class AmqpTransport:
    """Serves `amqp://exchange/NAME` and `amqp://queue/NAME` through the broker at `url`.

    With `declare=False`, exchanges and queues are only checked for. `queue_arguments` changes
    those that queues are declared with, and None there removes one. A connection that has been
    silent for two `heartbeat`s of seconds is replaced.
    """

    scheme = "amqp"
    reply_address = DIRECT_REPLY_TO

    def __init__(
        self,
        url: str,
        *,
        declare: bool = True,
        queue_arguments: Mapping[str, Any] | None = None,
        heartbeat: int = 5,
        ssl_context: SSLContext | None = None,
    ) -> None:
        if type(heartbeat) is not int or not 0 < heartbeat < 3600:
            raise ValueError(f"heartbeat must be an int from 1 to 3599, not {heartbeat!r}.")
        self._broker = Broker(url, heartbeat, ssl_context)
        self._topology = Topology(self._broker.name, declare, queue_arguments or {})
        self._connections: tuple[Connection, ...] = ()
        #: By URI: the outlet, and the queue if it sends to one.
        self._routes: dict[str, tuple[Outlet, str | None]] = {}
        #: For replies under "", and for each listener's dead letters. Made when first needed.
        self._others: dict[str, Outlet] = {}
        self._inlets: list[Inlet] = []

    def __repr__(self) -> str:
        return f"<AmqpTransport to {self._broker.name.removeprefix('The broker at ')}>"

    def check_route(self, uri: str) -> None:
        parse(uri)

    def check_listener(self, listening: Listening) -> None:
        sources(listening)

    async def open(self, routes: Sequence[str], on_reply: Callable[[Packet], None] | None) -> None:
        if self._connections:
            raise TransportError("Another running host has this transport. Give each its own.")
        # Apart, since a broker that blocks a publisher stops reading its acknowledgements too.
        self._connections = self._out, self._in = Connection(self._broker), Connection(self._broker)
        for uri in routes:
            kind, name = parse(uri)
            if kind == "exchange":
                declare = partial(self._topology.exchange, name=name)
                self._routes[uri] = Outlet(uri, self._out, name, declare, on_reply), None
            else:
                declare = partial(self._topology.any_queue, name=name)
                self._routes[uri] = Outlet(uri, self._out, "", declare, on_reply), name
        try:
            for outlet, _ in self._routes.values():
                await outlet.started()
        except BaseException:
            await self.close()
            raise

    async def listen(self, listening: Listening, receive: Callable[[Arrival], None]) -> None:
        self._inlets.append(inlet := Inlet(listening, receive, self._in, self._topology))
        await inlet.started()

    async def send(self, uri: str, packet: Packet, *, mandatory: bool) -> None:
        if uri not in self._routes:
            raise TransportError(f"{uri} is closed, since the host has stopped.")
        outlet, queue = self._routes[uri]
        await outlet.publish(queue or packet.type or "", packet, mandatory)

    async def reply(self, reply_to: str, packet: Packet) -> None:
        if "" not in self._others:
            self._others[""] = Outlet("replies", self._out, "")
        await self._others[""].publish(reply_to, packet, mandatory=False)

    async def bury(self, uri: str, packet: Packet) -> None:
        queue = parse(uri)[1]
        if uri not in self._others:
            declare = partial(self._topology.dead_letters, queue=queue)
            self._others[uri] = Outlet(dead_queue(uri), self._out, "", declare)
        await self._others[uri].publish(dead_queue(queue), packet, mandatory=True)

    def _outlets(self) -> list[Outlet]:
        return [*(outlet for outlet, _ in self._routes.values()), *self._others.values()]

    def checks(self) -> Mapping[str, Check]:
        checks = {outlet.name: outlet.health() for outlet in self._outlets()}
        return checks | {f"listener on {inlet.name}": inlet.check for inlet in self._inlets}

    async def close(self) -> None:
        links, connections = [*self._inlets, *self._outlets()], self._connections
        self._routes, self._others, self._inlets, self._connections = {}, {}, [], ()
        await asyncio.gather(*(link.close() for link in links))
        await asyncio.gather(*(connection.close() for connection in connections))
