"""The application that test_crashes.py runs in processes of its own."""

import asyncio
import os
import signal
from dataclasses import dataclass

import aiosqlite
import asyncpg

from ferrite import Attempt, Command, Event, FencingToken, Ferrite, Publish, Retry
from ferrite.sqlite import SqliteMessageStore
from ferrite_postgres import PostgresMessageStore
from tests.durability.kit import Outer, Written, forever, note


@dataclass(frozen=True)
class Transfer(Command, name="bank.transfer"):
    id: int
    source: int
    target: int
    amount: int


@dataclass(frozen=True)
class Withdrawn(Event, name="bank.withdrawn"):
    id: int
    target: int
    amount: int


def _builder(url, lease):
    on_postgres = url.startswith("postgres")
    store = PostgresMessageStore if on_postgres else SqliteMessageStore
    builder = Ferrite.builder().message_store(store(url, lease=lease, poll_interval=0.05))
    return builder, asyncpg.Connection if on_postgres else aiosqlite.Connection


def bank(url):
    """Neither handler is safe to repeat, and the deposit depends on a cascade."""
    builder, Connection = _builder(url, lease=1)

    async def book(db, id, account, amount):
        await db.execute(f"INSERT INTO ledger VALUES ({id}, {amount})")
        await asyncio.sleep(pause)
        await db.execute(f"UPDATE accounts SET balance = balance + {amount} WHERE id = {account}")

    async def withdraw(it: Transfer, db: Connection) -> Publish[Withdrawn]:
        await book(db, it.id, it.source, -it.amount)
        return Publish(Withdrawn(it.id, it.target, it.amount))

    async def deposit(it: Withdrawn, db: Connection) -> None:
        await book(db, it.id, it.target, it.amount)

    pause = 0.05 if Connection is asyncpg.Connection else 0.002
    builder.queue("default", concurrency=3).retry(Retry(10, wait=0.05))
    return builder.handler(withdraw).handler(deposit).build()


def clerk(url, name, delay=0.0, lease=0.5, pauses=False):
    """Writes a note with its name, and then takes `delay` seconds, or stops until resumed."""
    builder, Connection = _builder(url, lease)

    async def write(command: Outer, db: Connection, attempt: Attempt) -> Publish[Written]:
        await note(db, f"{name}, attempt {attempt}")
        print("written")
        if pauses:
            os.kill(os.getpid(), signal.SIGSTOP)
        await asyncio.sleep(delay)
        return Publish(Written(name))

    async def record(event: Written, db: Connection) -> None:
        await note(db, f"cascade of {event.text}")

    return builder.handler(write, retry=Retry(1, on=BaseException)).handler(record).build()


def fragile(url):
    """Dies of the message "poison", while others are under way."""
    builder, _ = _builder(url, lease=0.3)

    async def hear(event: Written) -> None:
        await asyncio.sleep(0.02)
        if event.text == "poison":
            os.kill(os.getpid(), signal.SIGKILL)
        await asyncio.sleep(0.05)
        print("heard", event.text)

    return builder.handler(hear, retry=Retry(1)).build()


def leader(url):
    async def lead(token: FencingToken) -> None:
        print("leading with", token)
        await forever()

    return _builder(url, lease=1)[0].agent(lead).build()


def forking(url):
    """Built once, and then started by a parent and its child, which send a message each."""
    host = clerk(url, "forked")

    async def send():
        await host.start(consume=False)
        await host.bus.send(Outer())
        await host.stop()

    child = os.fork()
    asyncio.run(send())
    if child:
        os.waitpid(child, 0)
