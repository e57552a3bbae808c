import asyncio
import json
from contextlib import AsyncExitStack
from dataclasses import replace

from pgqueuer import AsyncpgDriver, Queries, QueueManager

from ..measuring import eventually
from ..shop import INSERT_ORDER, open_pool, order


class Queue(AsyncExitStack):
    def __init__(self, trial, shop, batch_size=200):
        super().__init__()
        self.shop, self.batch_size = shop, batch_size

    async def __aenter__(self):
        self.producers = await open_pool(self, self.shop.url)
        self.queries = Queries.from_asyncpg_pool(await open_pool(self, self.shop.url, 8))
        await self.queries.install()
        return self

    async def fill(self, count):
        bodies = [json.dumps(order(n)).encode() for n in range(count)]
        await self.queries.enqueue(["ship"] * count, bodies, [0] * count)

    async def start(self, seen, write=False):
        self.manager = manager = QueueManager(self.queries)

        @manager.entrypoint("ship")
        async def ship(job):
            order_id = json.loads(job.payload)["id"]
            if write:
                await self.shop.ship(order_id)
            seen(order_id)

        worker = asyncio.create_task(manager.run(batch_size=self.batch_size))
        self.push_async_callback(asyncio.wait_for, worker, None)
        self.callback(manager.shutdown.set)

    async def place(self, order_id):
        async with self.producers.acquire() as connection, connection.transaction():
            await connection.execute(INSERT_ORDER, order_id)
            queries = replace(self.queries, driver=AsyncpgDriver(connection))
            await queries.enqueue("ship", json.dumps(order(order_id)).encode())

    async def check_empty(self):
        self.manager.shutdown.set()  # Flushes its completions, which otherwise wait for a timer.
        await eventually("jobs left", lambda: self.shop.value("SELECT count(*) FROM pgqueuer"), 0)
