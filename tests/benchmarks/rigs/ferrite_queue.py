"""Ferrite with its defaults, on the store that suits the shop."""

from contextlib import AsyncExitStack
from dataclasses import dataclass

from ferrite import Command, Event, Ferrite, Publish

from ..measuring import PATIENCE, check
from ..shop import INSERT_ORDER, INSERT_SHIPMENT, SqliteShop, open_pool, order


@dataclass(frozen=True)
class OrderPlaced(Event, name="order.placed.v1"):
    id: int
    customer: str
    sku: str
    quantity: int
    cents: int
    note: str


@dataclass(frozen=True)
class PlaceOrder(Command, name="order.place.v1"):
    id: int


@dataclass(frozen=True)
class Fill(Command, name="fill.v1"):
    start: int
    stop: int


async def fill(command: Fill) -> Publish[OrderPlaced]:
    return Publish(*(OrderPlaced(**order(n)) for n in range(command.start, command.stop)))


class Queue(AsyncExitStack):
    """With `exactly_once` the consumer writes in the delivery's own transaction, and otherwise
    through the shop's pool. With `own_transaction` the producer passes `transaction=` instead of
    invoking a handler. With `relay` the consumer is another application, behind the broker.
    """

    def __init__(self, trial, shop, exactly_once=False, own_transaction=False, relay=False):
        super().__init__()
        self.trial, self.shop = trial, shop
        self.exactly_once, self.own_transaction, self.relay = exactly_once, own_transaction, relay
        self.sqlite = isinstance(shop, SqliteShop)
        if self.sqlite:
            from aiosqlite import Connection
        else:
            from asyncpg import Connection
        self.connection_type = Connection

    async def fill(self, count):
        host = self._builder().handler(fill).handler(self._consumer(None, False)).build()
        await host.start(consume=False)
        try:
            for start in range(0, count, 1000):
                await host.bus.invoke(Fill(start, min(start + 1000, count)))
        finally:
            await host.stop()

    async def start(self, seen, write=False):
        consumer = self._consumer(seen, write)
        producer = self._builder().handler(self._producer())
        if self.relay:
            from ferrite_amqp import AmqpTransport

            # With both ends in one application, the message would not wait for the broker.
            name, url = self.trial.name, self.trial.broker_url
            warehouse = self._builder("warehouse").handler(consumer).transport(AmqpTransport(url))
            producer = producer.transport(AmqpTransport(url))
            builders = [
                warehouse.listen(f"amqp://queue/{name}", bind=name),
                producer.publish(OrderPlaced).durably_to(f"amqp://exchange/{name}"),
            ]
        else:
            builders = [producer.handler(consumer)]
        if self.own_transaction:
            self.pool = await open_pool(self, self.shop.url)
        self.hosts = [await self.enter_async_context(each.build()) for each in builders]
        self.bus = self.hosts[-1].bus

    async def place(self, order_id):
        if self.own_transaction:
            async with self.pool.acquire() as connection, connection.transaction():
                await connection.execute(INSERT_ORDER, order_id)
                await self.bus.publish(OrderPlaced(**order(order_id)), transaction=connection)
        else:
            await self.bus.invoke(PlaceOrder(order_id))

    async def check_empty(self):
        for host in reversed(self.hosts):
            await host.bus.wait_until_settled(timeout=PATIENCE)
            check("dead letters", list(await host.dead_letters.list()), [])

    def _builder(self, schema="ferrite"):
        if self.sqlite:
            from ferrite.sqlite import SqliteMessageStore

            return Ferrite.builder().message_store(SqliteMessageStore(self.shop.path))
        from ferrite_postgres import PostgresMessageStore

        return Ferrite.builder().message_store(PostgresMessageStore(self.shop.url, schema=schema))

    def _insert(self, connection, statement, order_id):
        if self.sqlite:
            return connection.execute(statement.replace("$1", "?"), [order_id])
        return connection.execute(statement, order_id)

    def _producer(self):
        async def place(
            command: PlaceOrder, connection: self.connection_type
        ) -> Publish[OrderPlaced]:
            await self._insert(connection, INSERT_ORDER, command.id)
            return Publish(OrderPlaced(**order(command.id)))

        return place

    def _consumer(self, seen, write):
        async def ship_once(event: OrderPlaced, connection: self.connection_type) -> None:
            await self._insert(connection, INSERT_SHIPMENT, event.id)
            seen(event.id)

        async def ship(event: OrderPlaced) -> None:
            if write:
                await self.shop.ship(event.id)
            seen(event.id)

        return ship_once if self.exactly_once else ship
