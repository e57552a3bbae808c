"""Ferrite against itself: the other shapes of handler and message that applications use."""

from collections.abc import AsyncIterator
from dataclasses import dataclass
from secrets import token_hex
from time import perf_counter

from pydantic import BaseModel
from sqlalchemy import text
from sqlalchemy.ext.asyncio import AsyncSession, async_sessionmaker, create_async_engine

from ferrite import Bus, Command, Event, Ferrite, Publish

from ..measuring import PATIENCE, Counter, Tally, check, seconds_each
from ..workload import RATE, Workload


@dataclass(frozen=True)
class Add(Command[int]):
    amount: int


class AddModel(BaseModel, Command[int]):
    amount: int


@dataclass(frozen=True)
class Noted(Event, name="noted.v1"):
    id: int
    text: str


class NotedModel(BaseModel, Event, name="noted.model.v1"):
    id: int
    text: str


@dataclass(frozen=True)
class Fill(Command):
    cascades: tuple


@dataclass
class Made:
    counter: Counter


async def plain(command: Add | AddModel, counter: Counter) -> int:
    counter.commands += 1
    return counter.commands


async def provided(command: Add, made: Made) -> int:
    return await plain(command, made.counter)


async def with_bus(command: Add, counter: Counter, bus: Bus) -> int:
    return await plain(command, counter)


def blocking(command: Add, counter: Counter) -> int:
    counter.commands += 1
    return counter.commands


async def publishing(command: Add, counter: Counter) -> tuple[int, Publish[Noted]]:
    return await plain(command, counter), Publish(Noted(1, ""))


async def subscriber(event: Noted, counter: Counter) -> None:
    counter.events += 1


async def with_cleanup(counter: Counter) -> AsyncIterator[Made]:
    yield Made(counter)


async def microseconds(trial, handler, message=Add, provider=Made, subscribers=0):
    counter, command = Counter(), message(amount=1)
    builder = Ferrite.builder().service(counter).provider(provider).handler(handler)
    for _ in range(subscribers):
        builder.handler(subscriber)
    async with builder.build() as host:

        async def repeat(count):
            for _ in range(count):
                await host.bus.invoke(command)
            await host.bus.wait_until_settled()

        each = await seconds_each(repeat, trial.size)
    check("the calls", (counter.commands, counter.events), (trial.size, trial.size * subscribers))
    return each * 1e6


local = Workload("shapes", "one invoke, in process", "µs", 5_000, 100, rounds=3)
local.peer("dataclass, one service", microseconds, handler=plain)
local.row("pydantic message", microseconds, handler=plain, message=AddModel)
local.row("injected Bus", microseconds, handler=with_bus)
local.row("provider", microseconds, handler=provided)
local.row("provider with cleanup", microseconds, handler=provided, provider=with_cleanup)
local.row("plain def", microseconds, handler=blocking)
local.row("100 subscribers", microseconds, handler=publishing, subscribers=100)


async def fill(command: Fill):
    return command.cascades


async def per_second(trial, kind="async", event=Noted, keys=0, body=120, subscribers=1, share=1):
    """Deliveries a second, from the first send until all are settled. `share` scales the count."""
    from asyncpg import Connection

    from ferrite_postgres import PostgresMessageStore

    size, tally = max(1, int(trial.size * share)), Tally()
    engine = create_async_engine(trial.database_url.replace("://", "+asyncpg://"), pool_size=20)

    async def awaited(message: event) -> None:
        tally(message.id)

    def in_thread(message: event) -> None:
        tally(message.id)

    async def connected(message: event, connection: Connection) -> None:
        tally(await connection.fetchval("SELECT $1::int", message.id))

    async def in_session(message: event, session: AsyncSession) -> None:
        tally(await session.scalar(text("SELECT CAST(:id AS int)"), {"id": message.id}))

    handlers = {"async": awaited, "def": in_thread, "connection": connected, "session": in_session}
    sessions = async_sessionmaker(engine) if kind == "session" else None
    store = PostgresMessageStore(trial.database_url, sessions=sessions)
    builder = Ferrite.builder().message_store(store).handler(fill)
    for number in range(subscribers):
        builder.handler(handlers[kind], name=f"subscriber{number}")
    content = token_hex(body // 2)
    cascades = [
        Publish(event(id=n, text=content), key=n % keys if keys else None) for n in range(size)
    ]
    async with builder.build() as host:
        began = perf_counter()
        for start in range(0, size, step := max(1, min(500, 2_000_000 // body) // subscribers)):
            await host.bus.invoke(Fill(tuple(cascades[start : start + step])))
        await host.bus.wait_until_settled(PATIENCE)
        elapsed = perf_counter() - began
        check("dead letters", await host.dead_letters.list(), [])
    await engine.dispose()
    check("the ids handled are those sent", tally.ids == set(range(size)), True)
    return size * subscribers / elapsed


stored = Workload(
    "stored-shapes", "deliveries stored and handled", RATE, 10_000, 200, rounds=3, postgres=True
)
stored.peer("dataclass, empty handler", per_second)
stored.row("pydantic message", per_second, event=NotedModel)
stored.row("100 subscribers", per_second, subscribers=100, share=0.01)
stored.row("plain def", per_second, kind="def", share=0.3)
stored.row("asyncpg.Connection", per_second, kind="connection", share=0.3)
stored.row("AsyncSession", per_second, kind="session", share=0.1)
stored.row("100 keys", per_second, keys=100, share=0.5)
stored.row("one key", per_second, keys=1, share=0.05)
stored.row("100 KB bodies", per_second, body=100_000, share=0.05)
stored.row("1 MB bodies", per_second, body=1_000_000, share=0.005)
