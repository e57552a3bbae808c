"""Handlers that wait for a PostgreSQL connection, and get one that another has just used."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass

import asyncpg
import pytest

from ferrite import Command, Ferrite, StoreError
from ferrite_postgres import PostgresMessageStore
from tests.durability.kit import Outer, forever, note, until
from tests.servers import PgBouncer


@dataclass(frozen=True)
class Call(Command[object]):
    body: Callable


async def call(command: Call, db: asyncpg.Connection) -> object:
    return await command.body(db)


def start(host, body):
    return asyncio.create_task(host.bus.invoke(Call(body)))


def in_turn(host, *bodies):
    return asyncio.gather(*(start(host, body) for body in bodies), return_exceptions=True)


def pid(db):
    return db.fetchval("SELECT pg_backend_pid()")


def tenant(db):
    return db.fetchval("SELECT coalesce(current_setting('app.tenant', true), '')")


@pytest.fixture
async def host(pg):
    async with pg.builder(pool_size=1).handler(call).build() as host:
        yield host


async def test_a_waiters_begin_travels_with_the_commit_before_it(host, pg):
    async def last_statement(db):
        sql = f"SELECT query FROM pg_stat_activity WHERE pid = {db.get_server_pid()}"
        return (await pg.query(sql))[0][0]

    first, second = await in_turn(host, last_statement, last_statement)
    assert first == "BEGIN"
    assert second.endswith("COMMIT; BEGIN")


async def test_settings_stay_undone_when_the_next_handler_rolls_back(host):
    def enter(db):
        return db.execute("SET app.tenant = 'acme'; SET default_transaction_read_only = on")

    async def write_and_fail(db):
        await note(db, "never")
        raise ValueError(await tenant(db))

    _, failure, seen = await in_turn(host, enter, write_and_fail, tenant)
    assert (repr(failure), seen) == ("ValueError('')", "")


async def test_settings_that_a_handler_commits_by_itself_reach_nobody(host):
    failure, seen = await in_turn(
        host, lambda db: db.execute("SET app.tenant = 'a'; COMMIT"), tenant
    )
    assert isinstance(failure, StoreError)
    assert seen == ""


async def test_a_transaction_never_begins_before_its_call(host, pg):
    await in_turn(host, pid, pid)
    [(before,)] = await pg.query("SELECT clock_timestamp()")
    assert await host.bus.invoke(Call(lambda db: db.fetchval("SELECT now()"))) > before


async def test_a_connection_kept_from_an_ended_handler_cannot_write_in_the_next(host, pg):
    kept = []

    async def keep(db):
        kept.append(db)

    async def misuse(db):
        with pytest.raises(asyncpg.InterfaceError, match="released"):
            await note(kept[0], "stale")
        async with db.transaction():
            await note(db, "own")

    assert await in_turn(host, keep, misuse) == [None, None]
    assert await pg.notes() == ["own"]


async def test_a_commit_that_fails_leaves_the_waiter_a_clean_transaction(host, pg):
    await pg.query("ALTER TABLE notes ADD UNIQUE (text) DEFERRABLE INITIALLY DEFERRED")
    twice = "INSERT INTO notes VALUES ('a'), ('a')"
    failure, _ = await in_turn(host, lambda db: db.execute(twice), lambda db: note(db, "b"))
    assert isinstance(failure, StoreError)
    assert await pg.notes() == ["b"]


@pytest.mark.parametrize("turns", range(8))
async def test_a_waiter_cancelled_around_its_turn_loses_no_connection(host, pg, turns):
    async def cancel_the_waiter(db):
        await note(db, "a")
        cancelling.append(asyncio.create_task(cancel_soon()))

    async def cancel_soon():
        for _ in range(turns):
            await asyncio.sleep(0.0002)
        waiter.cancel()

    cancelling = []
    first, waiter = start(host, cancel_the_waiter), start(host, lambda db: forever())
    await first
    await asyncio.wait([waiter, *cancelling])
    await host.bus.invoke(Call(lambda db: note(db, "b")))
    assert await pg.notes() == ["a", "b"]
    assert not await pg.count(
        "pg_stat_activity WHERE state LIKE 'idle in%' AND datname = current_database()"
    )


async def test_a_commit_that_waits_for_a_lock_holds_up_no_waiter(pg):
    await pg.query("ALTER TABLE notes ADD UNIQUE (text) DEFERRABLE INITIALLY DEFERRED")
    rival, go = await pg.connect(), asyncio.Event()
    await rival.execute("BEGIN; INSERT INTO notes VALUES ('a')")
    waits = "pg_stat_activity WHERE wait_event_type = 'Lock' AND datname = current_database()"
    async with pg.builder(pool_size=2).handler(call).build() as host:
        blocked = start(host, lambda db: note(db, "a"))
        other, waiter = start(host, lambda db: go.wait()), start(host, lambda db: note(db, "b"))
        await until(lambda: pg.count(waits))
        go.set()
        await asyncio.wait_for(asyncio.gather(other, waiter), 20)
        await rival.close()
        await blocked
    assert await pg.notes() == ["a", "b"]


async def test_background_work_that_never_ends_leaves_callers_their_turns(pg):
    going, calls = True, 0

    async def keep_calling(command: Outer) -> None:
        nonlocal calls
        while going:
            calls += bool(await host.bus.invoke(Call(pid)))

    async with pg.builder(pool_size=1).handler(call).handler(keep_calling).build() as host:
        for _ in range(4):
            await host.bus.send(Outer())
        await until(lambda: calls > 20)
        try:
            assert await asyncio.wait_for(host.bus.invoke(Call(pid)), 20)
        finally:
            going = False


async def test_a_quick_handler_that_gets_stuck_leaves_invoke_its_connections(pg):
    stuck, running = False, []

    async def work(command: Outer, db: asyncpg.Connection) -> None:
        if stuck:
            running.append(command)
            await forever()

    host = pg.builder(pool_size=5).handler(call).handler(work).build()
    await host.start()
    await asyncio.gather(*(host.bus.send(Outer()) for _ in range(300)))
    await host.bus.wait_until_settled()
    stuck = True  # With the pace that it has shown, the host keeps more than it can run.
    await asyncio.gather(*(host.bus.send(Outer()) for _ in range(30)))
    await until(lambda: len(running) >= 4)
    assert await asyncio.wait_for(host.bus.invoke(Call(pid)), 20)
    assert len(running) == 4
    await host.stop(0)
    assert await pg.count("ferrite.deliveries WHERE attempts = 0 AND lease_until IS NULL") == 30


async def test_busy_handlers_leave_others_a_turn_at_a_poolers_connections(pg, postgres):
    going, calls = True, 0

    async def keep_calling():
        nonlocal calls
        while going:
            calls += bool(await host.bus.invoke(Call(pid)))

    with PgBouncer(postgres, default_pool_size=1) as pooler:
        store = PostgresMessageStore(pooler.url_for(pg.url), pool_size=1)
        async with Ferrite.builder().message_store(store).handler(call).build() as host:
            callers = asyncio.gather(*(keep_calling() for _ in range(4)))
            try:
                await until(lambda: calls > 20)
                assert await store.fetch("SELECT 1")  # As a lease's renewal is made.
            finally:
                going = False
                await callers


async def test_a_call_that_outlives_a_stop_costs_the_next_start_no_connection(host):
    inside = asyncio.Event()

    async def stay(db):
        inside.set()
        await forever()

    stuck = start(host, stay)
    await inside.wait()
    await host.stop(0)
    await host.start()
    try:
        assert await asyncio.wait_for(host.bus.invoke(Call(pid)), 5)
    finally:
        stuck.cancel()
        await asyncio.wait([stuck])
