"""`host.health()` with a store."""

from datetime import timedelta

from ferrite.testing import ManualClock
from tests.durability.kit import Written, listener, until


async def test_health_counts_what_is_due_and_how_long_it_has_been(database):
    clock = ManualClock()
    host = database.builder().clock(clock).handler(listener([])).build()
    assert not await host.health()
    await host.start(consume=False)
    assert (await host.health()).oldest_due_age is None
    for options in ({}, {"key": "k"}, {"delay": 30}, {"delay": 3600}):
        await host.bus.publish(Written("a"), **options)
    await clock.advance(90)
    health = await host.health()
    await host.stop()
    assert (health.ok, health.backlog, health.oldest_due_age) == (True, 3, timedelta(seconds=90))


async def test_a_store_that_answers_but_refuses_work_is_not_healthy(database):
    heard = []

    async def is_ok():
        return (await host.health()).ok

    async def is_not_ok():
        return not await is_ok()

    async with database.builder(poll_interval=0.05).handler(listener(heard)).build() as host:
        await database.query("ALTER TABLE ferrite.deliveries RENAME lease_until TO broken")
        await until(is_not_ok, 5)
        assert "lease_until" in (await host.health()).checks["store"].detail
        await database.query("ALTER TABLE ferrite.deliveries RENAME broken TO lease_until")
        await until(is_ok)
