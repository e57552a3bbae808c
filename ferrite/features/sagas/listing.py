"""Listing stored sagas, which needs none of their classes."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from pydantic_core import from_json

from ferrite.contracts.clock import instant
from ferrite.contracts.store import MessageStore
from ferrite.durability.queries import load_queries
from ferrite.features.sagas.saga import KIND_PREFIX

_SQL = load_queries(__name__, "listing.sql")


@dataclass(frozen=True)
class StoredSaga:
    name: str
    id: str
    #: "active" or "completed".
    status: str
    #: How many times it has been saved.
    version: int
    updated_at: datetime
    #: Its state as JSON values.
    state: Any = field(repr=False)


async def list_sagas(
    store: MessageStore,
    *,
    name: str | None = None,
    status: str | None = None,
    after: tuple[str, str] = ("", ""),
    limit: int = 100,
) -> list[StoredSaga]:
    """One page, by name and id. `after` is the name and id of the last of the page before."""
    first, last = KIND_PREFIX + (name or ""), KIND_PREFIX + (name or "\U0010ffff")
    start = max((KIND_PREFIX + after[0], after[1]), (first, ""))
    rows = await store.fetch(_SQL.page, *start, last, status, limit)
    return [
        StoredSaga(kind.removeprefix(KIND_PREFIX), id, now, version, instant(at), from_json(body))
        for kind, id, now, version, at, body in rows
    ]
