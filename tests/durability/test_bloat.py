"""The work of a claim does not grow with what waits. It is counted here, not timed."""

from ferrite.contracts.store import Want
from ferrite.contracts.writes import NewDelivery, Parcel, Settlement
from ferrite.testing import ManualClock
from tests.durability.conftest import Sqlite
from tests.durability.kit import until

WAITING = 5_000


async def fill(store, clock, count):
    """Ready deliveries, future ones, and a line behind a key whose holder nobody claims."""
    for key, address, due_at in ((None, "a", None), (None, "a", 2**40), ("k", "stuck", None)):
        delivery = NewDelivery(Parcel("id", "type", "{}", b"{}", key), address, "to", "q", due_at)
        await store.write([delivery] * count)
    while (await store.advance()).next_due <= clock.time():
        pass


async def work(store):
    for _ in range(5):
        parcel = Parcel("id", "type", "{}", b"{}", "k")
        await store.write([NewDelivery(parcel, "stuck", "to", "q")])
        await store.advance()
        rows = await store.claim([Want("a", 0, 10, False)], 0, [])
        assert len(rows) == 10
        await store.renew([row[:2] for row in rows])
        await store.write([Settlement(row[0], row[1], "done") for row in rows])


async def test_postgres_reads_few_rows_however_many_wait(pg):
    clock, store = ManualClock(), pg.store()

    async def rows_read():
        async def all_have_left():  # A backend reports its statistics as it ends.
            return await pg.count("pg_stat_activity WHERE datname = current_database()") == 1

        await until(all_have_left)
        [(read,)] = await pg.query(
            "SELECT seq_tup_read + idx_tup_fetch FROM pg_stat_user_tables "
            "WHERE relname = 'deliveries'"
        )
        return read

    await store.open(clock, None)
    await fill(store, clock, WAITING)
    await store.close()
    before = await rows_read()
    await store.open(clock, None)
    await work(store)
    await store.close()
    assert 0 < await rows_read() - before < WAITING / 5


async def test_sqlite_takes_as_many_steps_however_many_wait(tmp_path):
    clock, store, costs = ManualClock(), Sqlite(tmp_path / "app.db").store(), []
    await store.open(clock, None)
    for count in (100, WAITING):
        await fill(store, clock, count)
        steps = []
        await store._writer.set_progress_handler(lambda steps=steps: steps.append(1), 10)
        await work(store)
        costs.append(len(steps))
    await store.close()
    assert 0 < costs[1] < costs[0] * 1.5
