"""Sharing work, keeping leases, and keeping deliveries apart."""

import asyncio
import time
from collections import Counter
from contextvars import ContextVar

import asyncpg
import pytest

from ferrite import Attempt, Bus, Ferrite, HostStateError, Retry
from ferrite.sqlite import SqliteMessageStore
from tests.durability.kit import ONCE, Outer, Written, forever, listener, note, until


async def test_hosts_share_a_backlog_and_are_woken_without_polling(database):
    running, go = Counter(), asyncio.Event()

    def host(name):
        async def hear(event: Written) -> None:
            running[name] += 1
            await go.wait()

        builder = database.builder(poll_interval=600).queue("default", concurrency=3)
        return builder.handler(hear).build()

    async with host("one") as one, host("other"):
        for n in range(20):
            await one.bus.publish(Written(str(n)))
        await until(lambda: running == {"one": 3, "other": 3})
        go.set()
        await one.bus.wait_until_settled(10)
    assert running.total() == 20


async def test_slow_handlers_on_every_connection_starve_nothing(pg):
    runs, heard, go = [], [], asyncio.Event()

    async def slow(command: Outer, db: asyncpg.Connection, bus: Bus) -> None:
        runs.append(command.text)
        await note(db, command.text)
        await bus.publish(Written(f"held {command.text}"))
        await one.bus.publish(Written(f"direct {command.text}"))
        await go.wait()

    def host(pool_size):
        builder = pg.builder(pool_size=pool_size, lease=2, poll_interval=0.05)
        return builder.handler(slow).handler(listener(heard)).build()

    async with host(2) as one:
        for text in "abcdef":
            await one.bus.send(Outer(text))
        await until(lambda: len(heard) == 2)
        assert await pg.count("ferrite.deliveries WHERE type = 'kit.outer' AND fence > 0") == 2
        async with host(10):
            await asyncio.sleep(2.5)  # Longer than a lease, with a rival that has room.
            go.set()
            await one.bus.wait_until_settled()
    assert sorted(runs) == await pg.notes() == list("abcdef")
    assert len(heard) == len(set(heard)) == 12


async def test_a_lease_that_nobody_else_claims_is_not_lost(database):
    attempts = []

    async def slow(command: Outer, db: database.Connection, attempt: Attempt) -> None:
        attempts.append(attempt)
        await note(db, "a")
        time.sleep(1.5)  # Nothing can renew meanwhile.
        await asyncio.sleep(0.05)

    async with database.builder(lease=1, poll_interval=0.01).handler(slow).build() as host:
        await host.bus.send(Outer())
        await host.bus.wait_until_settled()
    assert (attempts, await database.notes()) == ([1], ["a"])


async def test_a_stuck_subscriber_does_not_take_every_connection(pg):
    heard = []

    async def stuck(event: Written, db: asyncpg.Connection) -> None:
        await forever()

    async def quick(event: Written, db: asyncpg.Connection) -> None:
        heard.append(event.text)

    host = pg.builder(pool_size=5).handler(stuck).handler(quick).build()
    await host.start()
    for n in range(20):
        await host.bus.publish(Written(str(n)))
    await until(lambda: len(heard) == 20)
    await host.stop(0)


async def test_each_delivery_starts_with_clean_context_variables(database):
    user, seen = ContextVar("user", default=None), []

    async def hear(event: Written) -> None:
        seen.append(user.get())
        user.set("the handler's")

    user.set("the starter's")
    async with database.builder().handler(hear).build() as host:
        for key in (None, None, "k", "k"):
            await host.bus.publish(Written("a"), key=key)
        await host.bus.wait_until_settled()
    assert seen == [None] * 4


async def test_a_handler_that_raises_cancellation_leaves_the_worker_alive(database):
    async def outer(command: Outer, db: database.Connection, attempt: Attempt) -> None:
        await note(db, attempt)
        if attempt == 1:
            raise asyncio.CancelledError

    builder = database.builder().handler(outer, retry=Retry(wait=0, on=BaseException))
    async with builder.build() as host:
        await host.bus.send(Outer())
        await host.bus.wait_until_settled(10)
    assert await database.notes() == ["2"]


async def test_a_late_send_is_stored_only_if_its_attempt_committed(database):
    heard, buses = [], {}

    async def outer(command: Outer, db: database.Connection, bus: Bus) -> None:
        buses[command.text] = bus
        if command.text == "failed":
            raise ValueError

    builder = database.builder().handler(outer, retry=ONCE).handler(listener(heard))
    async with builder.build() as host:
        for text in ("failed", "committed"):
            await host.bus.send(Outer(text))
        await host.bus.wait_until_settled()
        await buses["committed"].publish(Written("late"))
        with pytest.raises(HostStateError, match="has ended"):
            await buses["failed"].publish(Written("never"))
        await host.bus.wait_until_settled()
    assert heard == ["late"]


async def test_a_memory_store_is_private_and_outlasts_a_restart():
    heard = []
    one, other = (
        Ferrite.builder().message_store(SqliteMessageStore(":memory:")).handler(listener(heard))
        for _ in range(2)
    )
    host = one.build()
    with pytest.raises(HostStateError, match="must be started"):
        await host.bus.publish(Written("a"))
    await host.start(consume=False)
    await host.bus.publish(Written("a"))
    await host.stop()
    for each, expected in ((other.build(), []), (host, ["a"])):
        async with each:
            await each.bus.wait_until_settled()
        assert heard == expected


@pytest.mark.parametrize("role", ["handler", "agent"])
async def test_stored_work_cannot_wait_for_its_own_host_to_stop(database, role):
    refusals = []

    async def stop() -> None:
        try:
            await host.stop(timeout=0.1)
        except HostStateError as error:
            refusals.append(str(error))

    async def handle(command: Outer) -> None:
        if role == "handler":
            await stop()

    builder = database.builder().handler(handle)
    host = (builder.agent(stop) if role == "agent" else builder).build()
    async with host:
        await host.bus.send(Outer())
        assert "a task of its own" in (await until(lambda: refusals, timeout=10))[0]
