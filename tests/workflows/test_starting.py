"""A start that returns has made its run, and a run always comes to an end."""

import asyncio

import pytest

from ferrite import Flow, StoreError
from ferrite.workflows import RunCancelledError
from tests.durability.conftest import Postgres

from .kit import Go, running


async def go(command: Go, flow: Flow):
    return command.n


async def test_a_start_that_loses_a_deadlock_is_not_taken_for_a_repeat(postgres_url):
    pg = Postgres(postgres_url)

    async def finish(connection, id):
        try:
            await host.bus.start(Go(), id=id, transaction=connection)
        finally:
            await connection.close()

    async with running(pg, go) as host:
        one, other = await pg.connect(), await pg.connect()
        for connection, id in (one, "a"), (other, "b"):
            await connection.execute("BEGIN")
            await host.bus.start(Go(), id=id, transaction=connection)
        ends = await asyncio.gather(finish(one, "b"), finish(other, "a"), return_exceptions=True)
    assert sorted(isinstance(each, StoreError) for each in ends) == [False, True]


async def test_one_transaction_may_start_a_run_twice(database):
    async with running(database, go) as host:
        connection = await database.connect()
        try:
            await connection.execute("BEGIN")
            for n in 1, 2:
                run = await host.bus.start(Go(n), id="same", transaction=connection)
            await connection.execute("COMMIT")
        finally:
            await connection.close()
        assert await run.result(20) == 1


async def test_cancelling_the_scheduled_message_of_a_run_cancels_the_run(database):
    async with running(database, go) as host:
        run = await host.bus.start(Go(), delay=60)
        assert await host.scheduled.cancel(run.id)
        await host.after(60)
        assert await run.status() == "cancelled"
        with pytest.raises(RunCancelledError):
            await run.result(20)
        assert not await host.scheduled.cancel(run.id)
