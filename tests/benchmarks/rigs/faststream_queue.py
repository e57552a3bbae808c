"""faststream-outbox, with neither access logs nor FastDepends, which both cost it time."""

from contextlib import AsyncExitStack

from faststream.rabbit import Channel, QueueType, RabbitBroker, RabbitQueue
from faststream_outbox import OutboxBroker, make_outbox_table
from sqlalchemy import MetaData, text
from sqlalchemy.ext.asyncio import create_async_engine

from ..measuring import eventually
from ..shop import INSERT_ORDER, order

INSERT = text(INSERT_ORDER.replace("$1", ":id"))


class Queue(AsyncExitStack):
    def __init__(self, trial, shop, relay=False, workers=8):
        super().__init__()
        self.trial, self.shop, self.relay, self.workers = trial, shop, relay, workers

    async def __aenter__(self):
        url = self.shop.url.replace("postgresql:", "postgresql+asyncpg:")
        self.engine = create_async_engine(url, pool_size=20 + self.workers)
        self.push_async_callback(self.engine.dispose)
        metadata = MetaData()
        table = make_outbox_table(metadata, table_name="outbox")
        async with self.engine.begin() as connection:
            await connection.run_sync(metadata.create_all)
        self.outbox = OutboxBroker(self.engine, outbox_table=table, logger=None, apply_types=False)
        return self

    async def fill(self, count):
        for start in range(0, count, 1000):
            bodies = map(order, range(start, min(start + 1000, count)))
            async with self.engine.begin() as connection:
                await self.outbox.publish_batch(*bodies, queue="ship", session=connection)

    async def start(self, seen, write=False):
        async def ship(body):
            if write:
                await self.shop.ship(body["id"])
            seen(body["id"])

        subscribe = self.outbox.subscriber(
            "ship", max_workers=self.workers, fetch_batch_size=200, terminal_flush_batch_size=100
        )
        if self.relay:
            await self._relay(subscribe, ship)
        else:
            subscribe(ship)
        await self.outbox.start()
        self.push_async_callback(self.outbox.stop)

    async def _relay(self, subscribe, ship):
        async def forward(body):
            return body

        # As safe a passage as ferrite's: persistent, confirmed, and into a quorum queue.
        broker = RabbitBroker(self.trial.broker_url, logger=None, apply_types=False)
        queue = RabbitQueue(self.trial.name, queue_type=QueueType.QUORUM, durable=True)
        broker.subscriber(queue, channel=Channel(prefetch_count=200))(ship)
        broker.publisher(queue, persist=True)(subscribe(forward))
        await broker.start()
        self.push_async_callback(broker.stop)

    async def place(self, order_id):
        async with self.engine.begin() as connection:
            await connection.execute(INSERT, {"id": order_id})
            await self.outbox.publish(order(order_id), queue="ship", session=connection)

    async def check_empty(self):
        await eventually("rows left", lambda: self.shop.value("SELECT count(*) FROM outbox"), 0)
