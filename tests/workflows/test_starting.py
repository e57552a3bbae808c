"""A start that returns has made its run, and a run always comes to an end."""

import asyncio

import pytest

from ferrite import Flow, StoreError
from ferrite.workflows import RunCancelledError, RunFailedError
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


async def test_a_run_whose_handler_is_retired_is_failed_and_can_be_retried(database):
    async def rest(command: Go, flow: Flow):
        await flow.sleep("rest", 10)
        return "rested"

    async with running(database, rest) as host:
        await host.bus.start(Go(), id="run")
        await host.after()
    async with running(database) as host:
        await host.subscriptions.retire("workflows.go")
        with pytest.raises(RunFailedError, match="retired"):
            await host.bus.run("run").result(5)
    async with running(database, rest) as host:
        await host.bus.run("run").retry()
        await host.after(10)
        assert await host.bus.run("run").result(20) == "rested"


async def test_a_run_that_reaches_a_plain_handler_fails_and_can_be_retried(database):
    calls = []

    async def plain(command: Go):
        calls.append(command.n)

    async with running(database, plain) as worker, running(database) as api:
        run = await api.bus.start(Go(1), id="run", headers={"tenant": "t"})
        with pytest.raises(RunFailedError, match=r"plain.*is not a workflow"):
            await run.result(5)
        await api.bus.send(Go(2), headers={"run": "only a header"})
        await worker.after()
        [letter] = await worker.dead_letters.list()
    assert (calls, letter.message, letter.headers) == ([2], Go(1), {"tenant": "t"})
    async with running(database, go) as host:
        await host.bus.run("run").retry()
        assert await host.bus.run("run").result(5) == 1


async def test_a_sent_run_fails_if_a_deploy_takes_its_flow_away(database):
    async def rest(command: Go, flow: Flow):
        await flow.wait_for("never", str)

    async def plain(command: Go): ...

    async with running(database, rest) as host:
        await host.bus.send(Go(), id="run")
        await host.after()
    async with running(database, plain) as host:
        await host.bus.run("run").signal("wake")
        with pytest.raises(RunFailedError, match="is not a workflow"):
            await host.bus.run("run").result(5)
