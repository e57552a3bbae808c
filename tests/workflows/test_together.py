"""Workflows beside the rest of the framework."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import suppress

import aiosqlite
import pytest
from sqlalchemy import text
from sqlalchemy.ext.asyncio import AsyncSession, async_sessionmaker, create_async_engine

from ferrite import Bus, ConcurrencyLimit, Ferrite, Flow, Retry
from ferrite.sqlite import SqliteMessageStore
from ferrite.workflows import RunCancelledError, RunFailedError

from .kit import Effects, Go, Packed, Part, running


async def test_a_transaction_takes_a_session(database):
    async def write(session: AsyncSession, note: str) -> None:
        await session.execute(text("INSERT INTO notes VALUES (:note)"), {"note": note})
        await session.commit()
        if note == "bad":
            raise ValueError

    async def go(command: Go, flow: Flow):
        for note in ("good", "bad"):
            with suppress(ValueError):
                await flow.transaction(note, write, note)
        await flow.sleep("replay", 1)

    engine = create_async_engine(database.engine_url)
    try:
        async with running(database, go, sessions=async_sessionmaker(engine)) as host:
            run = await host.bus.start(Go())
            await host.after(1)
            await run.result(5)
    finally:
        await engine.dispose()
    assert await database.notes() == ["good"]


@pytest.mark.parametrize("database", ["postgres"], indirect=True)
async def test_a_swallowed_sql_error_is_no_checkpoint(database):
    async def write(db: database.Connection) -> None:
        await db.execute("INSERT INTO notes VALUES ('lost')")
        with suppress(Exception):
            await db.execute("SELECT 1 / 0")

    async def go(command: Go, flow: Flow):
        await flow.transaction("write", write)

    async with running(database, go) as host:
        run = await host.bus.start(Go())
        with pytest.raises(RunFailedError, match="StoreError"):
            await run.result(5)
        assert "step" not in [each.kind for each in await run.history()]
    assert await database.notes() == []


async def test_transactions_and_steps_run_side_by_side_in_memory():
    async def write(db: aiosqlite.Connection, n: int) -> int:
        await db.execute(f"CREATE TABLE t{n} (a)")
        return n

    async def go(command: Go, flow: Flow):
        steps = [flow.step(f"s{n}", asyncio.sleep, 0, n) for n in range(5)]
        writes = [flow.transaction(f"t{n}", write, n) for n in range(5)]
        return sum(await asyncio.gather(*steps, *writes))

    builder = Ferrite.builder().message_store(SqliteMessageStore(":memory:"))
    async with builder.handler(go, retry=Retry(1)).build() as host:
        assert await (await host.bus.start(Go())).result(10) == 20


async def test_undos_run_while_the_handlers_providers_are_open(database):
    async def provide() -> AsyncIterator[Effects]:
        try:
            yield effects
        finally:
            effects.calls.append("closed")

    async def go(command: Go, flow: Flow, found: Effects):
        await flow.step("a", found.do, "a", undo=found.undo)
        await flow.sleep("rest", 10)

    effects = Effects()
    async with running(database, go, more=lambda builder: builder.provider(provide)) as host:
        run = await host.bus.start(Go())
        await host.after()
        await run.cancel()
        with pytest.raises(RunCancelledError):
            await run.result(5)
    assert effects.calls == ["a", "closed", "undo a", "closed"]


async def test_a_waiting_run_keeps_its_key_but_no_slot_of_its_queue_or_limit(database):
    async def tree(command: Part, flow: Flow) -> int:
        if not command.n:
            return len((await flow.wait_for("packed", Packed)).tracking)
        return await flow.child("below", Part(command.n - 1))

    def narrow(builder):
        return builder.queue("one", concurrency=1).handler(
            tree, queue="one", limit=ConcurrencyLimit(1)
        )

    async with running(database, more=narrow) as host:
        first = await host.bus.start(Part(2), key="k")
        second = await host.bus.start(Part(0), key="k")
        await second.signal(Packed("ab"))
        await host.after()
        assert [each.kind for each in await second.history()] == ["started", "signal"]
        leaf = max((each.id for each in await host.workflows.list()), key=len)
        await host.bus.run(leaf).signal(Packed("a"))
        assert (await first.result(10), await second.result(10)) == (1, 2)


async def test_two_hosts_share_fan_outs_events_and_budgets_and_lose_nothing(database):
    effects = Effects()

    async def leaf(command: Part, flow: Flow, bus: Bus) -> int:
        await flow.step("a", effects.do, str(command.n))
        await flow.spend(calls=1)
        await bus.publish(Packed("t", command.n))  # It races with the wait.
        return (await flow.wait_for("packed", Packed, key=command.n)).order

    async def go(command: Go, flow: Flow):
        parts = map(Part, range(command.n, command.n + 20))
        return sum((await flow.map("parts", parts, concurrency=6)).results.values())

    def host():
        builder = database.builder(poll_interval=0.05).queue("default", concurrency=4)
        return builder.handler(go).handler(leaf).wake_on(Packed, key="order").build()

    async with host() as one, host() as two:
        runs = [await each.bus.start(Go(20 * n)) for n, each in enumerate((one, two, one))]
        assert sum([await run.result(60) for run in runs]) == sum(range(60))
        assert [await run.usage() for run in runs] == [{"calls": 20}] * 3
    assert sorted(map(int, effects.calls)) == list(range(60))
