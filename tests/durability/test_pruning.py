"""What has expired is deleted, however much there is, and the rest stays."""

import asyncio

from ferrite.testing import ManualClock
from tests.durability.kit import Written, listener, until

MANY = "WITH RECURSIVE many (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM many WHERE n < 5000)"


async def test_many_rows_are_pruned_in_one_round(database):
    clock = ManualClock()
    async with database.builder().clock(clock).build():
        pass
    blob = "BLOB" if database.url.endswith(".db") else "bytea"
    body, time = f"CAST(CAST(n AS text) AS {blob})", f"CASE WHEN n > 7 THEN 0 ELSE {2**40} END"
    for table, columns in {
        "inbox": f"{body}, {time}",
        "records": f"'old', n, 1, '', {body}, 0, {time}",
        "entries": f"'old', n, 1, 'first', {body}, 0",
        "renewals": f"n, 1, {time}",
    }.items():
        await database.query(f"{MANY} INSERT INTO ferrite.{table} SELECT {columns} FROM many")

    async def pruned():
        tables = ("inbox", "records WHERE kind = 'old'", "entries", "renewals")
        return [await database.count(f"ferrite.{each}") for each in tables] == [7] * 4

    async with database.builder().clock(clock).build():
        await until(pruned)


async def test_a_host_that_cannot_prune_still_declares_its_subscriptions(database):
    clock = ManualClock()
    async with database.builder().clock(clock).handler(listener([])).build() as host:
        await database.query("DROP TABLE ferrite.inbox")

        async def declared_since(time):
            await clock.advance(30)
            await asyncio.sleep(0.05)
            return (await host.subscriptions.list())[0].seen_at > time

        later = clock.time() + 120
        await until(lambda: declared_since(later), timeout=10)


async def test_the_schema_of_database_queues_is_pruned_too(pg):
    def host():
        return pg.builder().publish(Written).to("queue://post").build()

    async def pruned():
        return await pg.count("ferrite_queues.renewals") == 0

    async with host():
        await pg.query("INSERT INTO ferrite_queues.renewals VALUES (1, 1, 0)")
    async with host():
        await until(pruned, timeout=10)
