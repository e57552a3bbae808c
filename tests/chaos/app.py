"""Two applications, `near` and `far`, none of whose handlers is safe to repeat.

Each effect is a row in a table with no unique key, so a repeat shows as a second row.
"""

import asyncio
import time
from dataclasses import dataclass

from asyncpg import Connection

from ferrite import Attempt, Bus, Command, Event, FencingToken, Ferrite, Publish, Retry, Saga, Send
from ferrite.workflows import Flow
from ferrite_amqp import AmqpTransport
from ferrite_postgres import PostgresMessageStore

from . import sabotage

TABLE = """
CREATE TABLE effects (
    position bigserial, what text, n int, key int, at float8 DEFAULT date_part('epoch', now())
)
"""
PARTS = 3
BEAT = 0.05


@dataclass(frozen=True)
class Plain(Command, name="chaos.plain"):
    n: int


@dataclass(frozen=True)
class Keyed(Command, name="chaos.keyed"):
    n: int
    key: int


@dataclass(frozen=True)
class Delayed(Command, name="chaos.delayed"):
    n: int


@dataclass(frozen=True)
class Slow(Command, name="chaos.slow"):
    n: int


@dataclass(frozen=True)
class Forward(Command, name="chaos.forward"):
    n: int


@dataclass(frozen=True)
class Crossed(Event, name="chaos.crossed"):
    n: int
    key: int | None = None


@dataclass(frozen=True)
class Order(Command, name="chaos.order"):
    n: int


@dataclass(frozen=True)
class Part(Command, name="chaos.part"):
    n: int


@dataclass(frozen=True)
class Overdue(Command, name="chaos.overdue"):
    n: int


@dataclass
class Tally:
    parts: int = 0


@dataclass(frozen=True)
class Fulfil(Command[int], name="chaos.fulfil"):
    n: int


@dataclass(frozen=True)
class Pack(Command[int], name="chaos.pack"):
    n: int


@dataclass(frozen=True)
class Shipped(Event, name="chaos.shipped"):
    n: int


async def record(db: Connection, what: str, n: int, key: int | None = None) -> int:
    await db.execute("INSERT INTO effects (what, n, key) VALUES ($1, $2, $3)", what, n, key)
    return n


class Hiccup(Exception):
    pass


def hiccup(n, attempt):
    """Some first attempts fail after their write, so retries have to roll back and hold keys."""
    if n % 97 == 0 and attempt == 1:
        raise Hiccup


async def plain(it: Plain, db: Connection, attempt: Attempt) -> None:
    await record(db, "plain", it.n)
    hiccup(it.n, attempt)


async def keyed(it: Keyed, db: Connection, attempt: Attempt) -> Publish[Crossed]:
    await record(db, "keyed", it.n, it.key)
    hiccup(it.n, attempt)
    return Publish(Crossed(it.n, it.key), key=it.key)


async def delayed(it: Delayed, db: Connection) -> None:
    await record(db, "delayed", it.n)


async def slow(it: Slow, db: Connection) -> None:
    """Tells which process to pause, and stays in its transaction until that has happened."""
    await record(db, "slow", it.n)
    print(f"holding {it.n}.")
    await asyncio.sleep(0.5)


async def forward(it: Forward) -> Publish[Crossed]:
    """It has no transaction and so may run twice, but its cascade must leave once."""
    return Publish(Crossed(it.n))


async def crossed(it: Crossed, db: Connection, attempt: Attempt) -> None:
    await record(db, "crossed", it.n, it.key)
    hiccup(it.n, attempt)


async def order(it: Order, saga: Saga[Tally]) -> tuple[Send[Part], Send[Overdue]]:
    return Send(*[Part(it.n)] * PARTS), Send(Overdue(it.n), delay=1)


async def part(it: Part, saga: Saga[Tally], db: Connection) -> None:
    """The parts race. A lost update would record one number twice."""
    saga.state.parts += 1
    await record(db, f"part {saga.state.parts}", it.n)
    if saga.state.parts == PARTS:
        saga.complete()


async def overdue(it: Overdue, saga: Saga[Tally], db: Connection) -> None:
    if saga.state.parts == PARTS:
        await record(db, "came back to life", it.n)


async def refund(db: Connection, n: int) -> None:
    await record(db, "refund", n)


def is_refused(n):
    return n % 5 == 0


async def fulfil(it: Fulfil, flow: Flow, bus: Bus) -> int:
    await flow.transaction("charge", record, "charge", it.n, undo=refund)
    await flow.sleep("cool off", 0.1)
    if is_refused(it.n):
        raise PermissionError(it.n)
    packed = await flow.child("pack", Pack(it.n))
    await bus.run(flow.id).signal(Shipped(packed))
    shipped = await flow.wait_for("shipped", Shipped)
    return await flow.transaction("close", record, "close", shipped.n)


async def pack(it: Pack, flow: Flow) -> int:
    return await flow.transaction("pack", record, "pack", it.n)


async def lead(token: FencingToken) -> None:
    """Its history goes to the process's output, which no fault of the database can hide."""
    while True:
        print(f"leading {token} {time.monotonic()}")
        await asyncio.sleep(BEAT)


def _builder(database, schema, lease, retention, broken):
    sabotage.patch(broken)
    store = PostgresMessageStore(database, schema=schema, lease=lease, inbox_retention=retention)
    rules = Retry(1, on=PermissionError), Retry(50, wait=0.1)
    return Ferrite.builder().message_store(store).retry(*rules)


def near(database, broker=None, exchange=None, lease=30, retention=86400, broken=None):
    """Without a broker, it also does the work of `far`."""
    builder = _builder(database, "near", lease, retention, broken)
    for handler in plain, keyed, delayed, slow, forward, order, part, overdue, fulfil, pack:
        builder.handler(handler)
    builder.saga(Tally, name="chaos.tally", key="n", started_by=Order, retention=retention)
    builder.workflows(retention=retention).agent(lead)
    if broker is None:
        return builder.queue("far").handler(crossed, queue="far").build()
    builder.transport(AmqpTransport(broker))
    return builder.publish(Crossed).durably_to(f"amqp://exchange/{exchange}").build()


def far(database, broker, exchange, lease=30, retention=86400, broken=None):
    builder = _builder(database, "far", lease, retention, broken).transport(AmqpTransport(broker))
    return builder.listen(f"amqp://queue/{exchange}").handler(crossed).build()
