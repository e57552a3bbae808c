"""Stored retries, delays, expiry and priority, and hosts whose clocks differ."""

import time
from datetime import UTC, datetime, timedelta

import pytest

from ferrite import Attempt, PutOff, Retry
from ferrite.contracts.clock import Clock
from ferrite.testing import ManualClock
from tests.durability.kit import Written, listener, until


class Wrong(Clock):
    def __init__(self, by):
        self.by = by

    def time(self):
        return time.time() + self.by


async def test_a_retry_and_its_count_outlast_the_host(database):
    attempts, clock = [], ManualClock()

    async def fail(event: Written, attempt: Attempt) -> None:
        attempts.append(attempt)
        raise PutOff(60) if len(attempts) == 2 else ValueError

    for expected in ([1], [1, 2], [1, 2, 2], [1, 2, 2, 3]):
        builder = database.builder().clock(clock).handler(fail, retry=Retry(3, wait=60))
        async with builder.build() as host:
            await host.bus.publish(Written("a"), id="once")
            await host.bus.wait_until_settled()
            assert attempts == expected
            letters = await host.dead_letters.list()
        await clock.advance(60)
    assert [each.attempts for each in letters] == [3]


async def test_delayed_messages_are_listed_cancelled_and_delivered(database):
    heard, clock = [], ManualClock()
    async with database.builder().clock(clock).handler(listener(heard)).build() as host:
        await host.bus.publish(Written("a"), at=clock.now() + timedelta(hours=1), id="a")
        await host.bus.publish(Written("b"), delay=60, id="b")
        [first] = await host.scheduled.list(limit=1)
        assert (first.id, first.due_at) == ("b", clock.now() + timedelta(seconds=60))
        assert [each.message for each in await host.scheduled.list(after=first)] == [Written("a")]
        assert await host.scheduled.cancel("b")
        for expected in ([], ["a"]):
            await clock.advance(1800)
            await host.bus.wait_until_settled(10)
            assert heard == expected
        assert not await host.scheduled.cancel("a")
        await host.bus.publish(Written("never"), at=datetime.max.replace(tzinfo=UTC))
        assert [each.due_at.year for each in await host.scheduled.list()] == [9999]


async def test_a_backlog_runs_by_priority_and_what_has_expired_does_not_run(database):
    heard, clock = [], ManualClock()
    builder = database.builder().clock(clock).queue("default", concurrency=1)
    host = builder.handler(listener(heard)).build()
    await host.start(consume=False)
    for text, priority in (("d", -1), ("b", 0), ("c", 0), ("a", 5)):
        await host.bus.publish(Written(text), priority=priority, expires_in=61)
    await host.bus.publish(Written("late"), expires_in=59)
    await host.stop()
    await clock.advance(60)
    async with host:
        await host.bus.wait_until_settled()
        [letter] = await host.dead_letters.list()
    assert (heard, letter.error_type) == (list("abcd"), "MessageExpiredError")


async def test_hosts_follow_the_databases_clock(database):
    heard = []

    def host(by):
        return database.builder().clock(Wrong(by)).handler(listener(heard)).build()

    async with host(-7200) as slow, host(7200) as fast:
        await slow.bus.publish(Written("in an hour"), delay=3600)
        await fast.bus.publish(Written("soon"), delay=0.05)
        await slow.bus.publish(Written("in time"), expires_in=3600, key="k")
        await until(lambda: len(heard) == 2)
        assert [each.message.text for each in await fast.scheduled.list()] == ["in an hour"]
    assert sorted(heard) == ["in time", "soon"]


async def test_keyed_work_is_not_taken_for_settled_by_a_clock_that_trails(pg):
    clock = Wrong(0)
    host = pg.builder().clock(clock).handler(listener([])).build()
    await host.start(consume=False)
    clock.by = -5
    await host.bus.publish(Written("a"), key="k")
    with pytest.raises(TimeoutError, match="due"):
        await host.bus.wait_until_settled(0.5)
    await host.stop()
