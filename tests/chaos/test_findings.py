"""Races that a chaos run meets only now and then, made to happen every time."""

import asyncio

import asyncpg

from ferrite import Attempt, Bus, Flow, Retry
from ferrite.features.workflows import post
from tests.durability.conftest import database, pg
from tests.durability.kit import Outer, note, until
from tests.workflows.kit import Go, Packed, running

__all__ = ["database", "pg"]


async def test_a_connection_that_is_used_between_its_last_error_and_its_end_is_replaced(
    pg, postgres
):
    """asyncpg before 0.32 kept its place in the pool, so restarts of the server used that up."""
    errors = []

    async def write(command: Outer, db: asyncpg.Connection, attempt: Attempt) -> None:
        if attempt == 1:
            postgres.sql(f"SELECT pg_terminate_backend({db.get_server_pid()}, 5000)")
            for _ in range(2):  # The loop reads the error in these turns, and the end in the next.
                await asyncio.sleep(0)
        try:
            await note(db, f"attempt {attempt}")
        except Exception as error:
            errors.append(type(error))
            raise

    async with pg.builder(pool_size=1).handler(write, retry=Retry(2, wait=0)).build() as host:
        await host.bus.send(Outer())
        await host.bus.wait_until_settled(10)
    assert errors == [asyncpg.InternalClientError]
    assert await pg.notes() == ["attempt 2"]


async def test_a_lease_lost_on_a_signal_is_no_failure_of_the_store(database, monkeypatch, caplog):
    apply = post.apply

    async def overtaken(*arguments):
        monkeypatch.undo()
        await database.query(
            "UPDATE ferrite.deliveries SET fence = fence + 1, lease_until = 0 WHERE state = 'ready'"
        )
        return await apply(*arguments)

    async def wait(command: Go, flow: Flow) -> str:
        return (await flow.wait_for("packed", Packed)).tracking

    async def tell(command: Outer, bus: Bus) -> None:
        await bus.run("run").signal(Packed("T1"))

    async with running(database, wait, tell, poll_interval=0.05) as host:
        run = await host.bus.start(Go(), id="run")
        await host.after()
        monkeypatch.setattr(post, "apply", overtaken)
        await host.bus.invoke(Outer())
        await until(lambda: "Lost the lease" in caplog.text)
        assert (await host.health()).ok
        assert await run.result(20) == "T1"
    assert "The message store failed" not in caplog.text
