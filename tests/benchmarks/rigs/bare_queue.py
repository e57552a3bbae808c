"""The round trips of an order on asyncpg alone, which shows how much lies outside any framework.

The message is a row in a table with one index, and goes to its consumer in memory. There are no
leases, claims, wake-ups, retries or checks, and a connection's settings are not reset.
"""

import asyncio
import json
from contextlib import AsyncExitStack

import asyncpg

from ..measuring import check
from ..shop import INSERT_ORDER, INSERT_SHIPMENT, open_pool, order

TABLE = "CREATE TABLE messages (id bigserial PRIMARY KEY, body bytea NOT NULL)"
ADD = "INSERT INTO messages (body) VALUES ($1) RETURNING id"
DELETE = "DELETE FROM messages WHERE id = ANY($1)"


async def no_reset(connection):
    pass


class Queue(AsyncExitStack):
    def __init__(self, trial, shop, exactly_once=False, own_transaction=False):
        super().__init__()
        self.shop, self.exactly_once, self.own_transaction = shop, exactly_once, own_transaction
        self.done = []

    async def start(self, seen, write):
        self.seen = seen
        await self.shop.pool.execute(TABLE)
        if self.own_transaction:
            self.pool = await open_pool(self, self.shop.url)
        else:
            pool = asyncpg.create_pool(self.shop.url, min_size=20, max_size=20, reset=no_reset)
            self.pool = await self.enter_async_context(pool)
        self.tasks = set()

    async def place(self, order_id):
        body = json.dumps(order(order_id)).encode()
        async with self.pool.acquire() as connection, connection.transaction():
            await connection.execute(INSERT_ORDER, order_id)
            id = await connection.fetchval(ADD, body)
        self.tasks.add(task := asyncio.create_task(self._ship(id, body)))
        task.add_done_callback(self.tasks.discard)

    async def _ship(self, id, body):
        order_id = json.loads(body)["id"]
        if self.exactly_once:
            async with self.pool.acquire() as connection, connection.transaction():
                await connection.execute(INSERT_SHIPMENT, order_id)
                await connection.execute("DELETE FROM messages WHERE id = $1", id)
        else:
            await self.shop.ship(order_id)
            self.done.append(id)
            if len(self.done) == 50:
                await self._delete_done()
        self.seen(order_id)

    async def _delete_done(self):
        done, self.done = self.done, []
        await self.shop.pool.execute(DELETE, done)

    async def check_empty(self):
        await asyncio.gather(*self.tasks)
        await self._delete_done()
        check("messages left", await self.shop.value("SELECT count(*) FROM messages"), 0)
