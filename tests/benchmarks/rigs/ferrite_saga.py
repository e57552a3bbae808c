"""Counting orders by id, in a saga or in a transactional handler's own table."""

import sqlite3
from contextlib import closing
from dataclasses import dataclass

from ferrite import Saga
from ferrite.features.sagas.listing import list_sagas

from .ferrite_queue import OrderPlaced, Queue

TABLE = "CREATE TABLE counts (id bigint PRIMARY KEY, total int NOT NULL)"
ADD = """
INSERT INTO counts VALUES ($1, 1) ON CONFLICT (id) DO UPDATE SET total = counts.total + 1
"""


@dataclass
class Count:
    total: int = 0


class Counts(Queue):
    def __init__(self, trial, shop, saga, ids):
        super().__init__(trial, shop)
        self.saga, self.ids = saga, ids

    async def __aenter__(self):
        if self.sqlite:
            with closing(sqlite3.connect(self.shop.path)) as connection:
                connection.execute(TABLE)
        else:
            await self.shop.pool.execute(TABLE)
        return self

    async def read(self):
        if self.saga:
            found = await list_sagas(self.hosts[0]._assembly.spec.store, limit=self.ids + 1)
            return [each.state["total"] for each in found]
        rows = await self.shop.value("SELECT count(*) FROM counts")
        agreed = "SELECT min(total) FROM counts HAVING min(total) = max(total)"
        return [await self.shop.value(agreed)] * rows

    def _builder(self, schema="ferrite"):
        def key(event):
            return event.id % self.ids

        return super()._builder().saga(Count, name="count.v1", key=key, started_by=OrderPlaced)

    def _consumer(self, seen, write):
        async def in_saga(event: OrderPlaced, saga: Saga[Count]) -> None:
            saga.state.total += 1
            seen(event.id)

        async def in_table(event: OrderPlaced, connection: self.connection_type) -> None:
            await self._insert(connection, ADD, event.id % self.ids)
            seen(event.id)

        return in_saga if self.saga else in_table
