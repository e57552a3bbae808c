"""Reading the state that features keep: versioned records, each with an append-only log.

They are written through `SaveRecord` and `AppendEntry`, in the same commit as an attempt.
"""

from typing import NamedTuple

from ferrite.contracts.store import MessageStore
from ferrite.contracts.transaction import Transaction
from ferrite.durability.queries import load_queries

_SQL = load_queries(__name__, "sql/records.sql")


class Record(NamedTuple):
    id: str
    version: int
    status: str
    body: bytes
    updated_at: float


async def read_record(store: MessageStore | Transaction, kind: str, id: str) -> Record | None:
    rows = await store.fetch(_SQL.read, kind, id)
    return Record(*rows[0]) if rows else None


async def list_records(
    store: MessageStore, kind: str, *, status: str | None = None, after: str = "", limit: int = 100
) -> list[Record]:
    return [Record(*row) for row in await store.fetch(_SQL.page, kind, after, status, limit)]
