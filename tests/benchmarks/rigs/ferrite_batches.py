"""A consumer that writes a row for each event, one at a time or in batches of the default size."""

from . import ferrite_queue
from .ferrite_queue import OrderPlaced

INSERT_SHIPMENTS = "INSERT INTO shipments SELECT unnest($1::bigint[])"


class Queue(ferrite_queue.Queue):
    def __init__(self, trial, shop, batched):
        super().__init__(trial, shop, exactly_once=True)
        self.batched = batched

    def _consumer(self, seen, write):
        async def ship_all(events: list[OrderPlaced], connection: self.connection_type) -> None:
            ids = [event.id for event in events]
            if self.sqlite:
                await connection.executemany("INSERT INTO shipments VALUES (?)", zip(ids))
            else:
                await connection.execute(INSERT_SHIPMENTS, ids)
            for each in ids:
                seen(each)

        return ship_all if self.batched else super()._consumer(seen, write)
