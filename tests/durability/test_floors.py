"""A claim on PostgreSQL skips the index below a floor, which must never hide a delivery."""

import asyncpg
import pytest

from ferrite.contracts.clock import Clock
from ferrite.contracts.store import Claim, Want
from ferrite.contracts.writes import NewDelivery, Parcel, Settlement
from ferrite_postgres import PostgresMessageStore, floors


@pytest.fixture
async def store(postgres_url, monkeypatch):
    monkeypatch.setattr(floors, "_RAISE_INTERVAL", 0)
    store = PostgresMessageStore(postgres_url)
    await store.open(Clock(), None)
    yield store
    await store.close()


def delivery(id, priority=0):
    return NewDelivery(Parcel(id, "type", "{}", b"", priority=priority), "here", "handler", "queue")


async def claim(store, limit=10):
    return [Claim(*row) for row in await store.claim([Want("here", 0, limit, False)], 0, [])]


async def pass_others(store):
    for _ in range(3):
        await store.write([delivery("other")])
        [other] = await claim(store)
        await store.write([Settlement(other.seq, other.fence, "done")])


async def test_a_late_commit_is_claimed(store, postgres_url):
    connection = await asyncpg.connect(postgres_url)
    async with connection.transaction():
        await (await store.join(connection, savepoint=False)).commit([delivery("late")])
        await pass_others(store)
    await connection.close()
    assert [each.message_id for each in await claim(store)] == ["late"]


@pytest.mark.parametrize("due_at", [None, 1.0])
async def test_a_delivery_that_comes_back_is_claimed(store, due_at):
    await store.write([delivery("first")])
    [first] = await claim(store)
    await pass_others(store)
    await store.write([Settlement(first.seq, first.fence, "put_off", due_at)])
    if due_at:
        await pass_others(store)
        await store.advance()
    assert [each.message_id for each in await claim(store)] == ["first"]


async def test_priorities_on_both_sides_of_the_floor_keep_their_order(store):
    await pass_others(store)
    await store.write([delivery(str(priority), priority) for priority in (-5, 0, -1, 7, 2)])
    order = [(await claim(store, 1))[0].message_id for _ in range(5)]
    assert order == ["7", "2", "0", "-1", "-5"]
