"""Agents run on one host at a time."""

import asyncio

import pytest

from ferrite import Bus, FencingToken, Ferrite, WiringError
from ferrite_postgres import PostgresMessageStore
from tests.durability.kit import Written, forever, listener, until
from tests.servers import Proxy


def leader(events):
    async def lead(token: FencingToken) -> None:
        events.append(f"start {token}")
        try:
            await forever()
        finally:
            events.append(f"end {token}")

    return lead


async def test_an_agent_runs_on_one_host_and_moves_when_that_stops(database):
    events = []
    first, second = (database.builder(lease=2).agent(leader(events)).build() for _ in range(2))
    await first.start()
    await until(lambda: events)
    async with second:
        await asyncio.sleep(0.6)
        assert events == ["start 1"]
        await first.stop()
        await until(lambda: len(events) == 3)
    assert events == ["start 1", "end 1", "start 2", "end 2"]


async def test_an_agent_that_is_cut_off_is_cancelled_before_another_starts(pg):
    events = []
    with Proxy(pg.url) as proxy:
        store = PostgresMessageStore(proxy.url, lease=2)
        async with Ferrite.builder().message_store(store).agent(leader(events)).build():
            await until(lambda: events)
            async with pg.builder(lease=2).agent(leader(events)).build():
                proxy.black_hole()
                await until(lambda: "start 2" in events)
                assert events == ["start 1", "end 1", "start 2"]
                proxy.restore()


async def test_an_agent_that_fails_starts_again_and_one_that_returns_does_not(database):
    heard = []

    async def lead(bus: Bus, token: FencingToken) -> None:
        await bus.publish(Written(str(token)))
        if token == 1:
            raise ValueError

    async with database.builder(lease=1).agent(lead).handler(listener(heard)).build():
        await until(lambda: len(heard) == 2)
        await asyncio.sleep(0.6)
    assert sorted(heard) == ["1", "2"]


async def test_a_producer_runs_no_agent(database):
    host = database.builder().agent(leader([])).build()
    await host.start(consume=False)
    await host.health()
    await host.stop()
    assert await database.count("ferrite.leases") == 0


def test_an_agent_that_could_not_work_fails_the_build(database):
    async def writes(db: database.Connection) -> None: ...

    with pytest.raises(WiringError, match="needs a message store"):
        Ferrite.builder().agent(leader([])).build()
    with pytest.raises(WiringError, match="Two agents"):
        database.builder().agent(leader([])).agent(leader([])).build()
    with pytest.raises(WiringError, match="no providers or transaction"):
        database.builder().agent(writes).build()
