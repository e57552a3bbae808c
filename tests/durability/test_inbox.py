"""A message with an id is taken once, for as long as the inbox remembers it."""

import asyncio
from datetime import timedelta

from ferrite.testing import ManualClock
from tests.durability.kit import Write, Written, listener, until, writer


async def test_a_repeat_is_dropped_for_each_destination_and_across_hosts(database):
    first, second = [], []

    def host():
        builder = database.builder().handler(listener(first), name="first")
        return builder.handler(listener(second), name="second").build()

    async with host() as one, host() as other:
        repeats = (each.bus.publish(Written("a"), id="same") for each in [one, other] * 10)
        await asyncio.gather(*repeats)
        await one.bus.wait_until_settled()
        await other.bus.publish(Written("after it was handled"), id="same")
        await one.bus.wait_until_settled()
    assert first == second == ["a"]


async def test_one_id_may_name_messages_of_two_types(database):
    heard = []
    async with (
        database.builder().handler(writer(database)).handler(listener(heard)).build() as host
    ):
        assert await host.bus.send(Write("a"), id=17) == "17"
        await host.bus.publish(Written("b"), id=17)
        await host.bus.wait_until_settled()
    assert sorted(heard) == ["a", "b"]
    assert await database.count("ferrite.inbox") == 2  # The cascade's own id cannot repeat.


async def test_an_id_that_was_rolled_back_can_be_used_again(database, connection):
    heard = []
    async with database.builder().handler(listener(heard)).build() as host:
        await connection.execute("BEGIN")
        await host.bus.publish(Written("undone"), id="same", transaction=connection)
        await connection.execute("ROLLBACK")
        await host.bus.publish(Written("a"), id="same")
        await host.bus.wait_until_settled()
    assert heard == ["a"]


async def test_the_inbox_is_pruned_after_seven_days(database):
    heard, clock = [], ManualClock()

    async def one_is_left():
        return await database.count("ferrite.inbox") == 1

    async with database.builder().clock(clock).handler(listener(heard)).build() as host:
        await host.bus.publish(Written("old"), id="old")
        await clock.advance(timedelta(minutes=2))
        await host.bus.publish(Written("young"), id="young")
        await clock.advance(timedelta(days=7, minutes=-1))
        await until(one_is_left)
        for id in ("old", "young"):
            await host.bus.publish(Written(id), id=id)
        await host.bus.wait_until_settled()
    assert sorted(heard) == ["old", "old", "young"]


async def test_a_cancelled_message_can_be_sent_again_under_its_id(database):
    first, second, clock = [], [], ManualClock()
    builder = database.builder().clock(clock).handler(listener(first), name="first")
    async with builder.handler(listener(second), name="second").build() as host:
        await host.bus.publish(Written("early"), id="same", delay=60)
        assert await host.scheduled.cancel("same")
        for text in ("late", "a repeat"):
            await host.bus.publish(Written(text), id="same", delay=120)
        await clock.advance(120)
        await host.bus.wait_until_settled()
        assert not await host.scheduled.cancel("same")
        await host.bus.publish(Written("after it was handled"), id="same")
        await host.bus.wait_until_settled()
    assert first == second == ["late"]
