"""The application behind the stored workloads: it places orders and ships them."""

import sqlite3
from contextlib import AsyncExitStack, closing
from pathlib import Path

TABLES = """
CREATE TABLE orders (id bigint PRIMARY KEY);
CREATE TABLE shipments (order_id bigint NOT NULL);
"""
INSERT_ORDER = "INSERT INTO orders VALUES ($1)"
INSERT_SHIPMENT = "INSERT INTO shipments VALUES ($1)"


def order(order_id):
    """A message of about 170 bytes of JSON."""
    return {
        "id": order_id,
        "customer": "customer-000123@example.com",
        "sku": "SKU-4711-BLUE-XL",
        "quantity": 3,
        "cents": 12999,
        "note": "Leave it at the side door, behind the green planter.",
    }


async def open_pool(stack, url, size=16):
    """An application's pool, as asyncpg makes it, with every connection open."""
    import asyncpg

    return await stack.enter_async_context(asyncpg.create_pool(url, min_size=size, max_size=size))


class PostgresShop(AsyncExitStack):
    def __init__(self, trial):
        super().__init__()
        self.url = trial.database_url

    async def __aenter__(self):
        self.pool = await open_pool(self, self.url)
        await self.pool.execute(TABLES)
        return self

    async def value(self, query):
        return await self.pool.fetchval(query)

    async def ship(self, order_id):
        await self.pool.execute(INSERT_SHIPMENT, order_id)


class SqliteShop(AsyncExitStack):
    def __init__(self, trial):
        super().__init__()
        self.path = Path(trial.directory, "shop.db")

    async def __aenter__(self):
        with closing(sqlite3.connect(self.path)) as connection:
            connection.executescript(TABLES)
        return self

    async def value(self, query):
        with closing(sqlite3.connect(self.path)) as connection:
            return connection.execute(query).fetchone()[0]


def open_shop(trial, sqlite=False):
    return SqliteShop(trial) if sqlite else PostgresShop(trial)
