"""An id or a saga that a caller's open transaction holds delays only those who want it."""

import asyncio

import pytest

from ferrite import StoreError
from ferrite.durability import committer
from tests.durability.kit import ONCE, Written, listener, until
from tests.sagas.kit import Add, Read, Runs, start, tabs


@pytest.fixture
async def caller(pg):
    connection = await pg.connect()
    await connection.execute("BEGIN")
    yield connection
    await connection.close()


@pytest.mark.parametrize(("ending", "winner"), [("COMMIT", "first"), ("ROLLBACK", "repeat")])
async def test_a_held_id_delays_no_other_send(pg, caller, ending, winner):
    heard, others = [], [str(n) for n in range(8)]
    async with pg.builder(lease=600).handler(listener(heard)).build() as host:
        await host.bus.publish(Written("first"), id="held", transaction=caller)
        repeat = asyncio.create_task(host.bus.publish(Written("repeat"), id="held"))
        async with asyncio.timeout(20):
            await asyncio.gather(*(host.bus.publish(Written(n), id=n) for n in others))
            await host.bus.publish(Written("later"), id="later")
        await until(lambda: len(heard) == 9)
        assert not repeat.done()
        await caller.execute(ending)
        await repeat
        await host.bus.wait_until_settled()
    assert sorted(heard) == sorted([*others, "later", winner])


async def test_a_held_saga_delays_no_other_and_uses_no_attempt(pg, caller, monkeypatch):
    monkeypatch.setattr(committer, "PATIENCE", 0.2)
    runs = Runs()
    async with tabs(pg.builder(lease=600, poll_interval=0.05), runs).retry(ONCE).build() as host:
        await start(host, "held", "free")
        await host.bus.invoke(Add("held", 1), transaction=caller)
        await host.bus.send(Add("held", 2))
        await until(lambda: runs.count(Add("held", 2)) > 1)
        assert await host.bus.invoke(Add("free", 5)) == 5
        await caller.execute("COMMIT")
        await host.bus.wait_until_settled()
        assert (await host.bus.invoke(Read("held"))).total == 3


async def test_a_caller_that_waits_for_itself_is_told_so(pg, caller, monkeypatch):
    monkeypatch.setattr(committer, "PATIENCE", 0.2)
    async with pg.builder().handler(listener([])).build() as host:
        await host.bus.publish(Written("a"), id="same", transaction=caller)
        with pytest.raises(StoreError, match="An open transaction holds"):
            await host.bus.publish(Written("a"), id="same")
