import asyncio
from contextlib import AsyncExitStack

from procrastinate import App, PsycopgConnector

from ..measuring import eventually
from ..shop import INSERT_ORDER, order

UNFINISHED = "SELECT count(*) FROM procrastinate_jobs WHERE status <> 'succeeded'"


class Queue(AsyncExitStack):
    def __init__(self, trial, shop, concurrency=16):
        super().__init__()
        self.shop, self.concurrency = shop, concurrency

    async def __aenter__(self):
        self.app = App(connector=PsycopgConnector(conninfo=self.shop.url, min_size=24))
        await self.enter_async_context(self.app.open_async())
        await self.app.schema_manager.apply_schema_async()

        @self.app.task(name="ship")
        async def ship(**body):
            if self.write:
                await self.shop.ship(body["id"])
            self.seen(body["id"])

        self.task = ship
        return self

    async def fill(self, count):
        await self.task.batch_defer_async(*map(order, range(count)))

    async def start(self, seen, write=False):
        self.seen, self.write = seen, write
        worker = asyncio.create_task(
            self.app.run_worker_async(concurrency=self.concurrency, install_signal_handlers=False)
        )
        self.push_async_callback(asyncio.wait, [worker])
        self.callback(worker.cancel)

    async def place(self, order_id):
        async with self.app.connector.pool.connection() as connection:
            await connection.execute(INSERT_ORDER.replace("$1", "%s"), [order_id])
            await self.task.configure(connection=connection).defer_async(**order(order_id))

    async def check_empty(self):
        await eventually("jobs left", lambda: self.shop.value(UNFINISHED), 0)
