"""Two applications with the broker between them, which test_money.py runs as processes."""

from dataclasses import dataclass

import asyncpg

from ferrite import Command, Event, Ferrite, Publish, Retry
from ferrite_amqp import AmqpTransport
from ferrite_postgres import PostgresMessageStore

TABLES = """
CREATE TABLE accounts (id int PRIMARY KEY, balance bigint NOT NULL);
CREATE TABLE withdrawals (id int, source int, position bigserial);
CREATE TABLE deposits (id int, source int, position bigserial);
"""


@dataclass(frozen=True)
class Transfer(Command, name="bank.transfer.v1"):
    id: int
    source: int
    target: int
    amount: int


@dataclass(frozen=True)
class Withdrawn(Event, name="bank.withdrawn.v1"):
    transfer: Transfer


async def withdraw(it: Transfer, db: asyncpg.Connection) -> Publish[Withdrawn]:
    await db.execute("INSERT INTO withdrawals VALUES ($1, $2)", it.id, it.source)
    await db.execute(
        "UPDATE accounts SET balance = balance - $2 WHERE id = $1", it.source, it.amount
    )
    return Publish(Withdrawn(it), key=it.source)


async def deposit(event: Withdrawn, db: asyncpg.Connection) -> None:
    it = event.transfer
    await db.execute("INSERT INTO deposits VALUES ($1, $2)", it.id, it.source)
    await db.execute(
        "UPDATE accounts SET balance = balance + $2 WHERE id = $1", it.target, it.amount
    )


def builder(database, broker, schema):
    store = PostgresMessageStore(database, schema=schema, lease=1, pool_size=8, poll_interval=0.1)
    plain = Ferrite.builder().message_store(store).transport(AmqpTransport(broker))
    return plain.retry(Retry(20, wait=0.1))


def payer(database, broker, name):
    route = builder(database, broker, "payer").handler(withdraw).publish(Withdrawn)
    return route.durably_to(f"amqp://exchange/{name}").build()


def payee(database, broker, name):
    listening = builder(database, broker, "payee").listen(f"amqp://queue/{name}")
    return listening.handler(deposit).build()
