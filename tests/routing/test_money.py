"""Transfers cross the broker while everything is killed. FERRITE_TRANSFERS sets how many."""

import asyncio
import os
import random
from collections import Counter

import asyncpg
import pytest

from tests.servers.workers import Workers

from . import bank
from .kit import until

SIZE = int(os.environ.get("FERRITE_TRANSFERS", "1000"))
ACCOUNTS = 50
PATIENCE = 60 + SIZE / 50


async def query(url, sql):
    connection = await asyncpg.connect(url)
    try:
        return [tuple(row) for row in await connection.fetch(sql)]
    finally:
        await connection.close()


@pytest.mark.timeout(4 * PATIENCE)
async def test_no_transfer_is_lost_repeated_or_reordered(amqp, postgres, postgres_url):
    chance, balances = random.Random(1), Counter()
    transfers = [
        bank.Transfer(id, *chance.sample(range(ACCOUNTS), 2), chance.randint(1, 99))
        for id in range(SIZE)
    ]
    for it in transfers:
        balances.update({it.source: -it.amount, it.target: it.amount})
    accounts = f"INSERT INTO accounts SELECT generate_series(0, {ACCOUNTS - 1}), 0"
    postgres.sql(bank.TABLES + accounts, postgres_url)
    where = {"database": postgres_url, "broker": amqp.url, "name": amqp.name}
    api = bank.payer(**where)

    async def send(part):
        async def send_from(source):
            for it in part:
                if it.source == source:
                    await api.bus.send(it, key=source)

        await asyncio.gather(*map(send_from, range(ACCOUNTS)))

    async def deposited(count):
        async def reached():
            await asyncio.sleep(0.02)
            return (await query(postgres_url, "SELECT count(*) FROM deposits"))[0][0] >= count

        await until(reached, PATIENCE)

    def replace(build):
        async def fault():
            running[build].pop(0).kill()
            running[build].append(workers.spawn(build, **where))

        return fault

    async def crash_broker():
        amqp.server.kill()
        await asyncio.to_thread(amqp.server.start)

    async def crash_database():
        postgres.kill()
        await asyncio.to_thread(postgres.start)

    with Workers() as workers:
        running = {
            build: await asyncio.gather(*(workers.start(build, **where) for _ in range(2)))
            for build in (bank.payee, bank.payer)
        }
        await asyncio.sleep(1)  # RabbitMQ 3.10 cannot recover a queue that is any younger.
        kills = [replace(bank.payer), replace(bank.payee)]
        faults = [*kills, crash_broker, *kills, crash_database, *kills]
        step = -(-SIZE // len(faults))
        for number, fault in enumerate(faults):
            await api.start(consume=False)
            await send(transfers[number * step : (number + 1) * step])
            await api.stop()
            await deposited(number * step + step // 4)  # So that each fault meets work under way.
            await fault()
        await deposited(SIZE)

        async def idle():
            tables = "(TABLE payer.deliveries UNION ALL TABLE payee.deliveries) AS work"
            return not await query(postgres_url, f"SELECT 1 FROM {tables} LIMIT 1")

        await until(idle)

    in_order = sorted((it.source, it.id) for it in transfers)
    for table in ("withdrawals", "deposits"):
        sql = f"SELECT source, id FROM {table} ORDER BY source, position"
        assert await query(postgres_url, sql) == in_order
    found = dict(await query(postgres_url, "TABLE accounts"))
    assert found == {id: balances[id] for id in range(ACCOUNTS)}
