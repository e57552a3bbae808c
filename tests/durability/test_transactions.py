"""A handler's writes, its cascades and its completion commit together."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import suppress
from dataclasses import dataclass
from typing import NewType

import asyncpg
import pytest

from ferrite import (
    Bus,
    Command,
    Envelope,
    Ferrite,
    HostStateError,
    Next,
    Publish,
    Retry,
    StoreError,
    StreamQuery,
    WiringError,
)
from ferrite_postgres import PostgresMessageStore
from tests.durability.kit import ONCE, Outer, Write, Written, listener, note, until, writer

only_sqlite = pytest.mark.parametrize("database", ["sqlite"], indirect=True)


@dataclass(frozen=True)
class Middle(Command):
    text: str


def app(database, heard, **options):
    builder = database.builder(**options).retry(ONCE)
    return builder.handler(writer(database)).handler(listener(heard))


async def test_writes_and_cascades_commit_together_or_not_at_all(database):
    heard = []
    async with app(database, heard).build() as host:
        assert await host.bus.invoke(Write("a")) == "a"
        with pytest.raises(ValueError, match="bad"):
            await host.bus.invoke(Write("bad"))
        await host.bus.send(Write("b"))
        await host.bus.send(Write("bad"))
        await host.bus.wait_until_settled()
        assert await host.dead_letters.discard_all() == 1
    assert sorted(heard) == await database.notes() == ["a", "b"]
    assert await database.count() == 0


async def test_invoke_has_stored_its_cascades_when_it_returns(database):
    host = app(database, []).build()
    await host.start(consume=False)
    await host.bus.invoke(Write("a"))
    assert await database.query("SELECT type FROM ferrite.deliveries") == [("kit.written",)]
    await host.stop()


async def test_a_provider_and_middleware_share_the_transaction(database):
    Notes = NewType("Notes", object)

    async def notes(db: database.Connection) -> AsyncIterator[Notes]:
        yield db
        await note(db, "cleanup")

    async def audit(envelope: Envelope, call_next: Next, db: database.Connection):
        await note(db, "audit")
        reply = await call_next(envelope)
        if envelope.message.text == "vetoed":
            raise PermissionError
        return reply

    async def outer(command: Outer, notes: Notes) -> None:
        await note(notes, command.text)

    builder = database.builder().provider(notes).middleware(audit).handler(outer, retry=ONCE)
    async with builder.build() as host:
        for text in ("vetoed", "kept"):
            await host.bus.send(Outer(text))
        await host.bus.wait_until_settled()
    assert await database.notes() == ["audit", "cleanup", "kept"]


async def test_middleware_that_catches_the_error_commits_nothing_of_the_handler(database):
    async def fallback(envelope: Envelope, call_next: Next):
        with suppress(ValueError):
            return await call_next(envelope)
        return "fallback"

    async with app(database, []).middleware(fallback).build() as host:
        assert await host.bus.invoke(Write("bad")) == "fallback"
    assert await database.notes() == []


async def test_a_failed_nested_call_is_undone(database):
    heard = []

    async def outer(command: Outer, bus: Bus) -> None:
        for word in ("bad", "a", "bad", "b"):
            with suppress(ValueError):
                await bus.invoke(Write(word))

    async with app(database, heard).handler(outer).build() as host:
        await host.bus.send(Outer())
        await host.bus.wait_until_settled()
    assert sorted(heard) == await database.notes() == ["a", "b"]


async def test_a_failing_call_does_not_undo_the_one_beside_it(database):
    heard, written = [], asyncio.Event()

    async def fail_later(command: Middle) -> None:
        await written.wait()
        raise ValueError

    async def outer(command: Outer, bus: Bus) -> None:
        async def write():
            await bus.invoke(Write("a"))
            written.set()

        await asyncio.gather(bus.invoke(Middle("")), write(), return_exceptions=True)

    async with app(database, heard).handler(outer).handler(fail_later).build() as host:
        await host.bus.invoke(Outer())
        await host.bus.wait_until_settled()
    assert heard == await database.notes() == ["a"]


async def test_calls_side_by_side_share_one_transaction_at_any_depth(database):
    heard = []

    async def middle(command: Middle, bus: Bus) -> None:
        await bus.invoke(Write(command.text))

    async def outer(command: Outer, bus: Bus) -> None:
        calls = (bus.invoke(Middle(text)) for text in ("a", "bad", "b"))
        await asyncio.gather(*calls, return_exceptions=True)

    async with app(database, heard).handler(outer).handler(middle).build() as host:
        await asyncio.wait_for(host.bus.invoke(Outer()), 10)
        await host.bus.wait_until_settled()
    assert sorted(heard) == await database.notes() == ["a", "b"]


async def test_a_stream_gives_its_connection_back_however_it_ends(database):
    @dataclass
    class Count(StreamQuery[int]):
        pass

    async def count(query: Count, db: database.Connection) -> AsyncIterator[int]:
        for n in range(3):
            await db.execute("SELECT 1")
            yield n

    options = {} if database.Connection is not asyncpg.Connection else {"pool_size": 1}
    async with app(database, [], **options).handler(count).build() as host, asyncio.timeout(10):
        assert [n async for n in host.bus.stream(Count())] == [0, 1, 2]
        stream = host.bus.stream(Count())
        await anext(stream)
        await stream.aclose()
        assert await host.bus.invoke(Write("a")) == "a"


async def test_a_cancelled_invoke_rolls_back_and_frees_its_connection(database):
    inside = asyncio.Event()

    async def outer(command: Outer, db: database.Connection) -> None:
        await note(db, "cancelled")
        inside.set()
        await asyncio.Event().wait()

    async with app(database, []).handler(outer).build() as host:
        call = asyncio.create_task(host.bus.invoke(Outer()))
        await inside.wait()
        call.cancel()
        await asyncio.wait([call])
        await host.bus.invoke(Write("a"))
    assert await database.notes() == ["a"]


async def test_a_callers_transaction_decides_and_its_commit_wakes_a_worker(database, connection):
    heard = []
    async with app(database, heard, poll_interval=600).build() as host:
        for ending in ("ROLLBACK", "COMMIT"):
            await connection.execute("BEGIN")
            await host.bus.publish(Written(f"{ending} 1"), transaction=connection)
            await host.bus.invoke(Write(f"{ending} 2"), transaction=connection)
            await host.bus.publish(Written(f"{ending} 3"), transaction=connection, key="k")
            with pytest.raises(ValueError, match="bad"):
                await host.bus.invoke(Write("bad"), transaction=connection)
            await connection.execute(ending)
        await host.bus.wait_until_settled(10)
    assert sorted(heard) == ["COMMIT 1", "COMMIT 2", "COMMIT 3"]
    assert await database.notes() == ["COMMIT 2"]


async def test_what_could_not_be_rolled_back_is_refused(database, connection):
    builder = database.builder().queue("default", durable=False).handler(listener([]))
    async with builder.build() as host:
        with pytest.raises(StoreError, match="no open transaction"):
            await host.bus.publish(Written("a"), transaction=connection)
        with pytest.raises(TypeError, match="not a str"):
            await host.bus.publish(Written("a"), transaction="mine")
        await connection.execute("BEGIN")
        with pytest.raises(WiringError, match="durable=False"):
            await host.bus.publish(Written("a"), transaction=connection)
        await connection.execute("ROLLBACK")


async def test_a_transaction_that_commits_late_is_not_missed(pg):
    heard, late = [], await pg.connect()
    async with app(pg, heard).build() as host:
        async with late.transaction():
            await host.bus.publish(Written("late"), transaction=late)
            await host.bus.publish(Written("late key"), transaction=late, key="k")
            await host.bus.publish(Written("early"), key="k")
            await until(lambda: heard)
        await host.bus.wait_until_settled()
    await late.close()
    assert sorted(heard) == ["early", "late", "late key"]


async def test_a_swallowed_sql_error_is_a_failure(pg):
    async def outer(command: Outer, db: asyncpg.Connection) -> None:
        await note(db, "lost")
        with suppress(asyncpg.PostgresError):
            await db.execute("SELECT 1 / 0")

    async with app(pg, []).handler(outer).build() as host:
        with pytest.raises(StoreError, match="its error was caught"):
            await host.bus.invoke(Outer())
        await host.bus.send(Outer())
        await host.bus.wait_until_settled()
        [letter] = await host.dead_letters.list()
    assert "its error was caught" in letter.error
    assert await pg.notes() == []


async def test_a_handlers_own_transaction_block_is_a_savepoint(pg):
    async def outer(command: Outer, db: asyncpg.Connection) -> None:
        async with db.transaction():
            await note(db, command.text)
        with suppress(asyncpg.PostgresError):
            async with db.transaction():
                await db.execute("SELECT 1 / 0")
        if command.text == "bad":
            raise ValueError

    async with app(pg, []).handler(outer).build() as host:
        for text in ("bad", "a"):
            await host.bus.send(Outer(text))
        await host.bus.wait_until_settled()
    assert await pg.notes() == ["a"]


async def test_invoke_does_not_retry_a_commit_that_failed(pg):
    calls = []
    await pg.query("ALTER TABLE notes ADD UNIQUE (text) DEFERRABLE INITIALLY DEFERRED")

    async def outer(command: Outer, db: asyncpg.Connection) -> Publish[Written]:
        calls.append(await db.execute("INSERT INTO notes VALUES ('a'), ('a')"))
        return Publish(Written("a"))

    async with app(pg, calls).handler(outer, retry=Retry(3, wait=0)).build() as host:
        with pytest.raises(StoreError, match="duplicate key"):
            await host.bus.invoke(Outer())
        await host.bus.wait_until_settled()
    assert len(calls) == 1


async def test_the_applications_pool_of_one_serves_nested_calls_and_stays_open(pg):
    heard = []

    async def outer(command: Outer, db: asyncpg.Connection, bus: Bus) -> None:
        await bus.invoke(Write(command.text))

    async with asyncpg.create_pool(pg.url, min_size=1, max_size=1) as pool:
        builder = Ferrite.builder().message_store(PostgresMessageStore(pool)).handler(outer)
        async with builder.handler(writer(pg)).handler(listener(heard)).build() as host:
            async with pool.acquire() as db, db.transaction():
                for text in "abc":
                    await host.bus.send(Outer(text), transaction=db)
            await host.bus.invoke(Outer("d"))
            await host.bus.wait_until_settled(10)
        assert await pool.fetchval("SELECT count(*) FROM notes") == 4
    assert sorted(heard) == list("abcd")


async def test_a_second_transaction_inside_a_handler_fails_at_once(database):
    async def outer(command: Outer, db: database.Connection) -> None:
        await host.bus.invoke(Write("a"))

    async with app(database, []).handler(outer).build() as host:
        with pytest.raises(HostStateError, match="bus: Bus"):
            await host.bus.invoke(Outer())


@only_sqlite
@pytest.mark.parametrize("lent", [False, True])
async def test_sqlite_refuses_to_wait_for_its_own_writer(database, connection, lent):
    async def outer(command: Outer, db: database.Connection) -> None:
        for call in (host.bus.send(Write("a")), host.dead_letters.discard_all()):
            with pytest.raises(HostStateError, match="only writer"):
                await call
        assert await host.dead_letters.list() == []
        await note(db, "went on")

    async with app(database, []).handler(outer).build() as host:
        await connection.execute("BEGIN")
        await host.bus.invoke(Outer(), transaction=connection if lent else None)
        await connection.execute("COMMIT")
    assert await database.notes() == ["went on"]


@only_sqlite
async def test_any_handler_in_a_callers_sqlite_transaction_is_refused_too(database, connection):
    async def outer(command: Outer) -> None:
        await host.bus.send(Write("a"))

    async with app(database, []).handler(outer).build() as host:
        await connection.execute("BEGIN")
        with pytest.raises(HostStateError, match="only writer"):
            await host.bus.invoke(Outer(), transaction=connection)
        await connection.execute("ROLLBACK")
        await host.bus.send(Write("a"))


async def roll_back_by_conflict(db):
    with suppress(Exception):
        await db.execute("INSERT OR ROLLBACK INTO notes (rowid) VALUES (1)")


@only_sqlite
@pytest.mark.parametrize(
    "escape",
    [
        lambda db: db.commit(),
        lambda db: db.rollback(),
        lambda db: db.close(),
        lambda db: db.execute("COMMIT"),
        lambda db: db.executescript("SELECT 1"),
        roll_back_by_conflict,
    ],
)
async def test_a_sqlite_handler_cannot_commit_by_itself(database, escape):
    async def outer(command: Outer, db: database.Connection) -> None:
        await note(db, "before")
        with suppress(Exception):
            await escape(db)
        with suppress(Exception):
            await note(db, "after")
        raise ValueError("late")

    async with app(database, []).handler(outer).build() as host:
        with pytest.raises(ValueError, match="late"):
            await host.bus.invoke(Outer())
        await host.bus.invoke(Write("a"))
    assert await database.notes() == ["a"]


@only_sqlite
async def test_an_unread_sqlite_cursor_does_not_stop_the_commit(database):
    async def outer(command: Outer, db: database.Connection) -> None:
        cursors.append(await db.execute("INSERT INTO notes VALUES ('a'), ('b') RETURNING text"))
        cursors.append(await db.execute("SELECT text FROM notes"))

    cursors = []
    async with app(database, []).handler(outer).build() as host:
        await host.bus.invoke(Outer())
        await database.query("INSERT INTO notes VALUES ('c')")
        await host.bus.invoke(Write("d"))
    assert await database.notes() == list("abcd")


async def test_a_serializable_handler_commits_though_its_lease_is_renewed_meanwhile(pg):
    runs = []

    async def outer(command: Outer, db: asyncpg.Connection) -> None:
        runs.append(await db.execute("SET TRANSACTION ISOLATION LEVEL SERIALIZABLE"))
        await note(db, "a")
        await asyncio.sleep(0.5)

    async with pg.builder(lease=0.4).handler(outer).build() as host:
        await host.bus.send(Outer())
        await host.bus.wait_until_settled(5)
    assert (len(runs), await pg.notes()) == (1, ["a"])
