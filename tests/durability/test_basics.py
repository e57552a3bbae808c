import asyncio
from dataclasses import dataclass

import pytest
from sqlalchemy import text
from sqlalchemy.ext.asyncio import AsyncSession, async_sessionmaker, create_async_engine

from ferrite import Attempt, Bus, Command, Event, FencingToken, Publish, Retry
from ferrite.testing import ManualClock, track


@dataclass(frozen=True)
class Write(Command[str], name="basics.write"):
    text: str


@dataclass(frozen=True)
class Written(Event, name="basics.written"):
    text: str


@dataclass(frozen=True)
class Outer(Command, name="basics.outer"):
    pass


def writer(database):
    async def write(command: Write, db: database.Connection) -> tuple[str, Publish[Written]]:
        await db.execute(f"INSERT INTO notes VALUES ('{command.text}')")
        if command.text == "bad":
            raise ValueError("bad")
        return command.text, Publish(Written(command.text))

    return write


def listener(heard):
    async def hear(event: Written) -> None:
        heard.append(event.text)

    return hear


async def test_writes_and_cascades_commit_together_or_not_at_all(database):
    heard = []
    builder = database.builder().handler(writer(database), retry=Retry(1)).handler(listener(heard))
    async with builder.build() as host:
        assert await host.bus.invoke(Write("a")) == "a"
        with pytest.raises(ValueError, match="bad"):
            await host.bus.invoke(Write("bad"))
        await host.bus.send(Write("b"))
        await host.bus.send(Write("bad"))
        await host.bus.wait_until_settled()
        [letter] = await host.dead_letters.list()
        assert (letter.message, letter.error, letter.attempts) == (Write("bad"), "bad", 1)
        await host.dead_letters.discard(letter.id)
        assert (await host.health()).ok
    assert sorted(heard) == await database.notes() == ["a", "b"]
    assert await database.query("SELECT count(*) FROM ferrite.deliveries") == [(0,)]


async def test_a_failed_nested_call_is_undone(database):
    heard = []

    async def outer(command: Outer, bus: Bus) -> None:
        for word in ("bad", "a", "bad", "b"):
            try:
                await bus.invoke(Write(word))
            except ValueError:
                continue

    builder = database.builder().handler(writer(database)).handler(outer).handler(listener(heard))
    async with builder.build() as host, track(host):
        await host.bus.send(Outer())
    assert sorted(heard) == await database.notes() == ["a", "b"]


async def test_a_producer_reaches_subscribers_that_it_does_not_know(database):
    heard = []
    async with database.builder().build() as producer:
        async with database.builder().handler(listener(heard)).build():
            pass
        for _ in range(2):
            await producer.bus.publish(Written("a"), id="once")
        async with database.builder().handler(listener(heard)).build() as consumer:
            await consumer.bus.wait_until_settled()
    assert heard == ["a"]


async def test_a_callers_transaction_decides(database):
    heard = []
    builder = database.builder(poll_interval=60).handler(writer(database)).handler(listener(heard))
    async with builder.build() as host:
        db = await database.connect()
        for ending in ("ROLLBACK", "COMMIT"):
            await db.execute("BEGIN")
            await host.bus.publish(Written(f"{ending} 1"), transaction=db)
            await host.bus.invoke(Write(f"{ending} 2"), transaction=db)
            await db.execute(ending)
        await db.close()
        await host.bus.wait_until_settled(10)
    assert heard == ["COMMIT 1", "COMMIT 2"]
    assert await database.notes() == ["COMMIT 2"]


async def test_a_sessions_commit_only_releases_a_savepoint(database):
    async def write(command: Write, session: AsyncSession) -> str:
        await session.execute(text("INSERT INTO notes VALUES (:text)"), vars(command))
        await session.commit()
        if command.text == "bad":
            raise ValueError("bad")
        return command.text

    engine = create_async_engine(database.engine_url)
    builder = database.builder(sessions=async_sessionmaker(engine)).handler(write, retry=Retry(1))
    async with builder.build() as host:
        for word in ("a", "bad"):
            await host.bus.send(Write(word))
        await host.bus.wait_until_settled()
    await engine.dispose()
    assert await database.notes() == ["a"]


async def test_keys_keep_their_order_across_hosts_and_retries(database):
    heard = []

    async def hear(event: Written, attempt: Attempt) -> None:
        if event.text.endswith("3") and attempt == 1:
            raise ValueError
        heard.append(event.text)

    first, second = (database.builder().handler(hear, retry=Retry(wait=0.01)) for _ in range(2))
    async with first.build() as one, second.build() as other:
        for n in range(30):
            await (one, other)[n % 2].bus.publish(Written(f"{n % 3} {n:02}"), key=n % 3)
        await one.bus.wait_until_settled()
    assert len(heard) == 30
    assert sorted(heard, key=lambda each: each[0]) == sorted(heard)


async def test_a_delayed_message_waits_for_the_clock(database):
    heard, clock = [], ManualClock()
    async with database.builder().clock(clock).handler(listener(heard)).build() as host:
        await host.bus.publish(Written("a"), delay=3600)
        await host.bus.publish(Written("b"), delay=60, id="b")
        assert [each.message.text for each in await host.scheduled.list()] == ["b", "a"]
        assert await host.scheduled.cancel("b")
        for expected in ([], ["a"]):
            await clock.advance(1800)
            await host.bus.wait_until_settled(10)
            assert heard == expected


async def test_an_agent_moves_to_another_host(database):
    tokens = asyncio.Queue()

    async def lead(token: FencingToken) -> None:
        tokens.put_nowait(token)
        await asyncio.Event().wait()

    first, second = (database.builder(lease=2).agent(lead).build() for _ in range(2))
    await first.start()
    assert await tokens.get() == 1
    async with second:
        await first.stop()
        assert await tokens.get() == 2
